package stored_test

import (
	"context"
	"sync"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// receiver keeps what a sweeper or a consumer gives it.
type receiver struct {
	mu       sync.Mutex
	messages []outbox.Message
}

func (r *receiver) handle(_ context.Context, m outbox.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = append(r.messages, m)
	return nil
}

// drain returns what a new sweeper sends. With nil, its breakers are in the store.
func drain(t *testing.T, store outbox.Store, breakers breaker.Store) []outbox.Message {
	var r receiver
	s, err := sweeper.New(store, outbox.PublisherFunc(func(ctx context.Context, e outbox.Entry) outbox.Result {
		return outbox.Result{Outcome: outbox.Confirmed, Err: r.handle(ctx, e.Message)}
	}), sweeper.Config{Breaker: breaker.Config{Store: breakers}, Logger: logger(t)})
	suite.Check(t, err)
	suite.Check(t, s.Drain(t.Context()))
	return r.messages
}
