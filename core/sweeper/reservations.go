package sweeper

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/outbox"
)

// reservations is the topics that consumers read straight from the store, as last read.
// A sweeper sends nothing of them, even if its publisher takes every topic.
type reservations struct {
	store   outbox.Records
	byTopic atomic.Pointer[map[string]string]

	turn chan struct{} // held during a read, and guards readAt
	// readAt is when the last read that worked began.
	readAt time.Time
}

func (r *reservations) refresh(ctx context.Context) error { return r.refreshSince(ctx, time.Now()) }

// refreshSince reads them unless a read has begun after a time. So many topics that start together share one.
func (r *reservations) refreshSince(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.readAt.After(since) {
		return nil
	}
	began := time.Now()
	byTopic, err := reserved.List(ctx, r.store)
	if err == nil {
		r.byTopic.Store(&byTopic)
		r.readAt = began
	}
	return err
}

func (r *reservations) has(topic string) (found bool) {
	if byTopic := r.byTopic.Load(); byTopic != nil {
		_, found = (*byTopic)[topic]
	}
	return found
}
