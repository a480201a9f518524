package telemetrykit

import (
	"context"
	"iter"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// Recorder is what an exporter does with each event, given the line that the event belongs to.
// All of its functions are required.
type Recorder[Line any] struct {
	Sent           func(context.Context, Line, observe.Send, Outcomes)
	Handled        func(context.Context, Line, observe.Handling)
	Called, Probed func(context.Context, Line, observe.Outcome)
	// SetAside gets the line of the subscription or, if a sweeper did it, of the topic.
	SetAside func(context.Context, Line, observe.SetAside)
	// Transitioned hears only of this process's transitions, so that sums are right.
	Transitioned func(context.Context, Line, breaker.State)
	// Tripped hears of those that start an outage, as a failed trial doesn't.
	Tripped func(context.Context, Line)
}

// Outcomes is how many messages of a send came to each [outbox.Outcome].
type Outcomes struct{ counts [outbox.Unsendable + 1]int }

// All yields every outcome in order, those of no message too.
func (o Outcomes) All() iter.Seq2[outbox.Outcome, int] {
	return func(yield func(outbox.Outcome, int) bool) {
		for outcome, n := range o.counts {
			if !yield(outbox.Outcome(outcome), n) {
				return
			}
		}
	}
}

// Observer passes events on to r. A name gets its own line or, if there is no room for it, that
// of "(other)". Failing names have as much room again as healthy ones.
func (k *Kit[Line]) Observer(r Recorder[Line]) observe.Observer {
	line := k.roster.line
	return observe.Observer{
		Sent: func(ctx context.Context, e observe.Send) {
			var o Outcomes
			for _, result := range e.Results {
				o.counts[result.Outcome]++
			}
			failing := o.counts[outbox.Confirmed]+o.counts[outbox.NotAttempted] < len(e.Results)
			r.Sent(ctx, line(breaker.Topic(e.Topic), failing), e, o)
		},
		Handled: func(ctx context.Context, e observe.Handling) {
			r.Handled(ctx, line(breaker.Subscription(e.Subscription), e.Outcome == observe.Failed), e)
		},
		Called: func(ctx context.Context, e observe.Call) {
			r.Called(ctx, line(breaker.Dependency(e.Dependency), e.Err != nil), outcomeOf(e.Err))
		},
		Probed: func(ctx context.Context, e observe.Probe) {
			r.Probed(ctx, line(e.Name, e.Err != nil), outcomeOf(e.Err))
		},
		SetAside: func(ctx context.Context, e observe.SetAside) {
			name := breaker.Topic(e.Topic)
			if e.Subscription != "" {
				name = breaker.Subscription(e.Subscription)
			}
			r.SetAside(ctx, line(name, true), e)
		},
		Transitioned: func(ctx context.Context, e breaker.Transition) {
			if e.Observed {
				return
			}
			l := line(e.To.Name, true)
			r.Transitioned(ctx, l, e.To.State)
			if e.From == breaker.Closed && e.To.State != breaker.Closed {
				r.Tripped(ctx, l)
			}
		},
	}
}

func outcomeOf(err error) observe.Outcome {
	if err != nil {
		return observe.Failed
	}
	return observe.Succeeded
}
