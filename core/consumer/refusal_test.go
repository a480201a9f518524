package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// fickle fails some writes of a waiting message and nothing else, which looks as if that were too large.
type fickle struct {
	*store
	toFail   int64
	failures atomic.Int64
}

func (f *fickle) PutShelved(ctx context.Context, m outbox.Shelved) error {
	if m.State == outbox.Waiting && f.failures.Add(1) <= f.toFail {
		return errDown
	}
	return f.store.PutShelved(ctx, m)
}

func TestAMessageThatTheStoreSeemedToRefuseIsParkedAfterAll(t *testing.T) {
	for toFail, within := range map[int64]time.Duration{3: time.Second, 4: time.Minute} {
		virtually(t, func(_ *testing.T, r *rig) {
			// The blocked key fills the window, so the others can come only once it is parked.
			r.send(1, 1, poison)
			r.send(8, 1)
			r.send(5, 0)
			r.startOn(&fickle{store: r.store, toFail: toFail}, consumer.Config{Window: 4, Handlers: r.failing(consumer.Permanent(errBad))})
			time.Sleep(within)
			r.wantHandled(5)
			r.wantShelf(8, 1)
		})
	}
}
