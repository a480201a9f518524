package storekit

import (
	"context"
	"sync"

	"github.com/outfuse/outfuse/core/outbox"
)

// Hints is an [outbox.Watcher] within one process, for stores to build on. Its zero value is ready for use.
type Hints struct {
	mu       sync.RWMutex
	watchers map[*func(string)]struct{}
}

// Watch implements [outbox.Watcher].
func (h *Hints) Watch(ctx context.Context, hint func(topic string)) {
	h.mu.Lock()
	if h.watchers == nil {
		h.watchers = make(map[*func(string)]struct{})
	}
	h.watchers[&hint] = struct{}{}
	h.mu.Unlock()

	<-ctx.Done()

	h.mu.Lock()
	delete(h.watchers, &hint)
	h.mu.Unlock()
}

// Hint tells the watchers about the topics of refs.
func (h *Hints) Hint(refs []outbox.Ref) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for hint := range h.watchers {
		for i, ref := range refs {
			if i == 0 || ref.Topic != refs[i-1].Topic {
				(*hint)(ref.Topic)
			}
		}
	}
}
