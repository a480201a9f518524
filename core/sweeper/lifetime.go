package sweeper

import (
	"context"
	"time"

	"github.com/outfuse/outfuse/core/internal/waits"
)

const (
	// storeTimeout bounds one call to the store, so that a dead connection can't stop a topic for good.
	storeTimeout = 30 * time.Second
	// settleTime is how long after the grace period results may still be written down.
	settleTime = 5 * time.Second
)

// lifetime shuts work down in stages, so that stopping causes no duplicates.
type lifetime struct {
	// work ends with the caller's context: nothing new starts.
	work context.Context
	// send ends a grace period later: sends in flight are cancelled.
	send context.Context
	// settle ends last: what was confirmed has been acknowledged by then.
	settle context.Context
}

func newLifetime(ctx context.Context, grace time.Duration) (lifetime, context.CancelFunc) {
	send, endSend := waits.Outlive(ctx, grace)
	settle, endSettle := waits.Outlive(ctx, grace+settleTime)
	return lifetime{work: ctx, send: send, settle: settle}, func() { endSend(); endSettle() }
}

// bounded makes one call to the store. Each has a timeout of its own, since on a busy pool each may wait for long.
func bounded(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return call(ctx)
}

// ask is [bounded] for a call that takes a request and has an answer.
func ask[Q, A any](ctx context.Context, call func(context.Context, Q) (A, error), q Q) (A, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return call(ctx, q)
}
