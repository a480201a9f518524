package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

type slowToConfirm struct{ outbox.Publisher }

func (p slowToConfirm) Publish(ctx context.Context, b outbox.Batch) []outbox.Result {
	defer time.Sleep(callTime)
	return p.Publisher.Publish(ctx, b)
}

func TestAFailureIsChargedThoughItsLetterReturnsBeforeTheBrokerHasConfirmedIt(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(1, 0, poison)
		r.start(consumer.Config{
			Handlers:    r.failing(errBad),
			DeadLetters: &consumer.DeadLetters{Publisher: slowToConfirm{r.broker}, Topic: "retries", Source: r.broker.Source("retries", "shop"), Quarantine: "review"},
		})
		time.Sleep(time.Minute)
		if review, tries := r.broker.Messages("review"), r.triesOfFirst(); len(review) != 1 || len(tries) != 3 {
			t.Errorf("%d quarantined, after %d tries", len(review), len(tries))
		}
	})
}
