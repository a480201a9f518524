package otel

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

// operation is both messaging.operation.name and messaging.operation.type.
type operation string

const (
	create  operation = "create"
	send    operation = "send"
	process operation = "process"
)

func (o operation) attributes(more ...attribute.KeyValue) []attribute.KeyValue {
	return append(more, semconv.MessagingOperationName(string(o)), semconv.MessagingOperationTypeKey.String(string(o)))
}

func (o operation) spanName(topic string) string {
	if topic == "" {
		return string(o)
	}
	return string(o) + " " + telemetrykit.Label(topic)
}

type spans struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	system     attribute.KeyValue
}

func (s *spans) describe(o operation, topic string) trace.SpanStartOption {
	if topic == "" {
		return trace.WithAttributes(o.attributes(s.system)...)
	}
	return trace.WithAttributes(o.attributes(s.system, semconv.MessagingDestinationName(telemetrykit.Label(topic)))...)
}

// creation is invalid if the message is in no trace.
func (s *spans) creation(m *outbox.Message) trace.SpanContext {
	if len(m.Headers) == 0 {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(s.propagator.Extract(context.Background(), headers(m.Headers)))
}

func (s *spans) create(ctx context.Context, m *outbox.Message) {
	if s.creation(m).IsValid() {
		return
	}
	ctx, span := s.tracer.Start(ctx, create.spanName(m.Topic), trace.WithSpanKind(trace.SpanKindProducer),
		s.describe(create, m.Topic), trace.WithAttributes(semconv.MessagingMessageID(m.ID)))
	defer span.End()
	s.propagator.Inject(ctx, headers(m.Headers))
}

// spansKey holds the spans that its owner started, since a later observer may put its own on top.
type spansKey struct{ owner *spans }

// sending is the spans of a send. A span has one parent, so each message that is in a trace needs
// its own. The others share one.
type sending struct {
	own    []trace.Span
	shared trace.Span
}

func (s *spans) startSend(ctx context.Context, e observe.Send) context.Context {
	name, kind, described := send.spanName(e.Topic), trace.WithSpanKind(trace.SpanKindClient), s.describe(send, e.Topic)
	started, untraced := sending{own: make([]trace.Span, len(e.Entries))}, 0
	latest := ctx
	for i := range e.Entries {
		m := &e.Entries[i].Message
		creation := s.creation(m)
		if !creation.IsValid() {
			untraced++
			continue
		}
		// Even a span that is dropped costs microseconds, which a busy sweeper can't spare.
		if latest = trace.ContextWithSpanContext(ctx, creation); creation.IsSampled() {
			latest, _ = s.tracer.Start(latest, name, kind, described,
				trace.WithAttributes(semconv.MessagingMessageID(m.ID)), trace.WithLinks(trace.Link{SpanContext: creation}))
		}
		started.own[i] = trace.SpanFromContext(latest)
	}
	if untraced > 0 {
		latest, started.shared = s.tracer.Start(ctx, name, kind, described,
			trace.WithNewRoot(), trace.WithAttributes(semconv.MessagingBatchMessageCount(untraced)))
	}
	// With several spans, what the publisher does belongs under none of them.
	if len(e.Entries) == 1 || untraced == len(e.Entries) {
		ctx = latest
	}
	return context.WithValue(ctx, spansKey{s}, started)
}

func (s *spans) endSend(ctx context.Context, e observe.Send) {
	started, _ := ctx.Value(spansKey{s}).(sending)
	shared := outbox.Result{Outcome: outbox.Confirmed}
	for i, span := range started.own {
		if span != nil {
			endWith(span, e.Results[i])
		} else if shared.Outcome == outbox.Confirmed {
			shared = e.Results[i]
		}
	}
	if started.shared != nil {
		endWith(started.shared, shared)
	}
}

func endWith(span trace.Span, r outbox.Result) {
	if r.Outcome != outbox.Confirmed {
		fail(span, telemetrykit.OutcomeLabel(r.Outcome), r.Err)
	}
	span.End()
}

func (s *spans) startProcess(ctx context.Context, e observe.Handling) context.Context {
	// A span around the consumer's Run must not gather every message into one trace.
	ambient := trace.SpanContextFromContext(ctx)
	ctx = s.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), headers(e.Message.Headers))
	var links []trace.Link
	for _, linked := range []trace.SpanContext{trace.SpanContextFromContext(ctx), ambient} {
		if linked.IsValid() {
			links = append(links, trace.Link{SpanContext: linked})
		}
	}
	ctx, span := s.tracer.Start(ctx, process.spanName(e.Message.Topic), trace.WithSpanKind(trace.SpanKindConsumer),
		s.describe(process, e.Message.Topic), trace.WithLinks(links...),
		trace.WithAttributes(semconv.MessagingMessageID(e.Message.ID), semconv.MessagingDestinationSubscriptionName(telemetrykit.Label(e.Subscription))))
	return context.WithValue(ctx, spansKey{s}, span)
}

func (s *spans) endProcess(ctx context.Context, e observe.Handling) {
	span, ok := ctx.Value(spansKey{s}).(trace.Span)
	if !ok {
		return
	}
	if e.Outcome != observe.Succeeded {
		fail(span, string(e.Outcome), e.Err)
	}
	span.End()
}

func fail(span trace.Span, outcome string, err error) {
	if !span.IsRecording() {
		return
	}
	description := ""
	if err != nil {
		description = telemetrykit.ErrorText(err)
	}
	span.SetAttributes(semconv.ErrorTypeKey.String(outcome))
	span.SetStatus(codes.Error, description)
}
