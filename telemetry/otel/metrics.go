package otel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

type metrics struct {
	*instruments
	kit    *telemetrykit.Kit[*line]
	system attribute.KeyValue
}

func newMetrics(cfg Config, system attribute.KeyValue) (m *metrics, err error) {
	m = &metrics{system: system}
	// No line is retired, because the SDK has no way to forget a series.
	m.kit, err = telemetrykit.New(telemetrykit.Config[*line]{MaxNames: cfg.MaxNames, Timeout: cfg.Timeout, Logger: cfg.Logger, Open: m.open})
	if err != nil {
		return nil, err
	}
	meter := cfg.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	if m.instruments, err = newInstruments(meter); err != nil {
		return nil, err
	}
	return m, registerGauges(meter, m.kit.Read)
}

func (m *metrics) observer() observe.Observer {
	return m.kit.Observer(telemetrykit.Recorder[*line]{
		Sent: m.sent, Handled: m.handled, SetAside: m.setAside,
		Called: func(ctx context.Context, l *line, o observe.Outcome) {
			m.calls.Add(ctx, 1, l.own.with("outcome", string(o)))
		},
		Probed: func(ctx context.Context, l *line, o observe.Outcome) {
			m.probes.Add(ctx, 1, l.breaker.with("outcome", string(o)))
		},
		Transitioned: func(ctx context.Context, l *line, to breaker.State) {
			m.transitions.Add(ctx, 1, l.breaker.with("state", string(to)))
		},
		Tripped: func(ctx context.Context, l *line) { m.trips.Add(ctx, 1, l.breaker.set) },
	})
}

func (m *metrics) sent(ctx context.Context, l *line, e observe.Send, counts telemetrykit.Outcomes) {
	ofBatch := l.messaging.set
	for outcome, n := range counts.All() {
		ofMessages := l.messaging.set
		if n == 0 {
			continue
		}
		if outcome != outbox.Confirmed {
			ofMessages = l.messaging.with(semconv.ErrorTypeKey, telemetrykit.OutcomeLabel(outcome))
			ofBatch = ofMessages
		}
		if outcome != outbox.NotAttempted {
			m.sentMessages.Add(ctx, int64(n), ofMessages)
		}
	}
	m.sendDuration.Record(ctx, e.Took.Seconds(), ofBatch)
	m.publishRetries.Add(ctx, int64(e.Retries), l.own.set)

	ofTopic := []metric.RecordOption{l.own.set}
	for lag := range telemetrykit.Lags(e) {
		m.lag.Record(ctx, lag, ofTopic...)
	}
}

func (m *metrics) handled(ctx context.Context, l *line, e observe.Handling) {
	ofRun := l.messaging.set
	if e.Outcome != observe.Succeeded {
		ofRun = l.messaging.with(semconv.ErrorTypeKey, string(e.Outcome))
	}
	m.processDuration.Record(ctx, e.Took.Seconds(), ofRun)
	if e.Retry {
		m.handlerRetries.Add(ctx, 1, l.own.set)
	} else {
		m.consumedMessages.Add(ctx, 1, ofRun)
	}
}

func (m *metrics) setAside(ctx context.Context, l *line, e observe.SetAside) {
	if e.Subscription == "" {
		m.deadLetters.Add(ctx, 1, l.own.set)
	} else {
		m.setAsideMessages.Add(ctx, 1, l.own.with("state", string(e.State)))
	}
}
