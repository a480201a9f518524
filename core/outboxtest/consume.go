package outboxtest

import (
	"context"
	"testing"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// Source returns a topic of the store, for a consumer that [Outbox.Consume] is to run. Give it to
// the application in place of its broker's source. It is the same as [consumer.FromStore].
func (o *Outbox) Source(topic string) outbox.Source { return consumer.FromStore(o.store, topic) }

// Consume runs the consumers' handlers on all that is pending or due on their topics, and on what
// those add meanwhile, and returns the messages that were handled, in that order. Each consumer's
// source must be from [Outbox.Source] or [consumer.FromStore], and none may be running.
//
// It waits for no backoff or cooldown, and opens no breaker. A message that fails is tried once, and
// is parked with its key behind it, as in production. Each later call is its next retry, until it is
// quarantined. Failures are logged, and an error of the store ends the test.
func (o *Outbox) Consume(tb testing.TB, consumers ...*consumer.Consumer) (handled []outbox.Message) {
	tb.Helper()
	for round := range maxRounds {
		tried := 0
		for _, c := range consumers {
			drained, err := c.Drain(context.Background(), consumer.DrainOptions{Filter: o.filter, OnlyNew: round > 0})
			if err != nil {
				tb.Fatalf("outboxtest: consume: %v", err)
			}
			for _, d := range drained {
				if !d.Parked {
					o.destination.consumed(d.Entry)
				}
				switch {
				case d.Skipped:
				case d.Label.State == "":
					handled = append(handled, d.Message)
				default:
					tb.Logf("outboxtest: %s: message %q is %s (%s): %s", c.Name(), d.ID, d.Label.State, d.Label.Reason, d.Label.LastError)
				}
			}
			tried += len(drained)
		}
		if tried == 0 {
			return handled
		}
	}
	tb.Fatalf("outboxtest: consume: messages are still being added after %d rounds", maxRounds)
	return nil
}
