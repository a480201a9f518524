// Package otel gives an outbox OpenTelemetry traces and metrics, by version 1.44.0 of the
// messaging conventions.
//
// Adding a message makes a "create" span, whose context travels in the message's headers. Each "send"
// by a sweeper and each "process" by a handler is a child of that span and also links to it, so
// one trace runs from the application's transaction to the handler.
package otel

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

const scope = "github.com/outfuse/outfuse/telemetry/otel"

// Config configures [Telemetry]. Its zero value is ready for production.
type Config struct {
	// TracerProvider and MeterProvider default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator writes and reads messages' headers. It defaults to W3C Trace Context, and not to the
	// global one, whose baggage would reach every receiver.
	Propagator propagation.TextMapPropagator
	// System is the attribute messaging.system, such as "rabbitmq". It defaults to "outfuse".
	System string

	// MaxNames is how many healthy topics have metrics of their own, and likewise subscriptions and
	// dependencies. Failing ones have room besides. The rest share the name "(other)".
	// It defaults to 100.
	MaxNames int
	// Timeout is how long a collection waits for the store before it shows it as down.
	// It defaults to 5 seconds.
	Timeout time.Duration
	// Logger hears why the store is shown as down. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Telemetry traces and measures one outbox. It is safe for concurrent use.
type Telemetry struct {
	spans   spans
	metrics *metrics
}

// New creates the instruments, which last as long as their provider.
func New(cfg Config) (*Telemetry, error) {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	if cfg.Propagator == nil {
		cfg.Propagator = propagation.TraceContext{}
	}
	system := semconv.MessagingSystemKey.String(cmp.Or(cfg.System, "outfuse"))
	metrics, err := newMetrics(cfg, system)
	if err != nil {
		return nil, fmt.Errorf("otel: %w", err)
	}
	tracer := cfg.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
	return &Telemetry{spans: spans{tracer: tracer, propagator: cfg.Propagator, system: system}, metrics: metrics}, nil
}

// AddHook is an [outbox.AddHook] for a store's Config. It puts the message in the trace of ctx,
// unless its headers already name one.
func (t *Telemetry) AddHook(ctx context.Context, m *outbox.Message) { t.spans.create(ctx, m) }

// Observer makes the other spans, and feeds the counters and histograms. Give it to every sweeper,
// consumer and guard.
func (t *Telemetry) Observer() observe.Observer {
	measured := t.metrics.observer()
	o := measured
	o.StartSend, o.StartHandle = t.spans.startSend, t.spans.startProcess
	o.Sent = func(ctx context.Context, e observe.Send) {
		t.spans.endSend(ctx, e)
		measured.Sent(ctx, e)
	}
	o.Handled = func(ctx context.Context, e observe.Handling) {
		t.spans.endProcess(ctx, e)
		measured.Handled(ctx, e)
	}
	return o
}

// Watch adds the gauges, which each collection then reads from [admin.Admin.Status].
// Before closing the store, take them away again with nil.
func (t *Telemetry) Watch(a *admin.Admin) { t.metrics.kit.Watch(a) }
