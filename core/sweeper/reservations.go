package sweeper

import (
	"context"
	"sync/atomic"

	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/outbox"
)

// reservations is the topics that consumers read straight from the store, as last read.
// A sweeper sends nothing of them, even if its publisher takes every topic.
type reservations struct {
	store   outbox.Records
	byTopic atomic.Pointer[map[string]string]
}

func (r *reservations) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	byTopic, err := reserved.List(ctx, r.store)
	if err == nil {
		r.byTopic.Store(&byTopic)
	}
	return err
}

func (r *reservations) has(topic string) (found bool) {
	if byTopic := r.byTopic.Load(); byTopic != nil {
		_, found = (*byTopic)[topic]
	}
	return found
}
