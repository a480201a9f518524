package suite

import (
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
)

// TakingHoldsNobodyUp works on a topic from inside a handler that is taking the topic's last message.
// If a read, a writer or another handler waited for that handler, it would never end.
func TakingHoldsNobodyUp(t *testing.T, b storetest.Backend) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	m := outbox.Message{Topic: "orders", Key: "k"}
	head := func() []outbox.Entry {
		page, err := b.Store.Head(ctx, outbox.HeadQuery{Topic: m.Topic, Limit: 10, MaxBytes: 1 << 20})
		Check(t, err)
		return page.Entries
	}
	take := func(e outbox.Entry, effect func(context.Context, storetest.Adder) error) {
		entry := Entry(e.ID)
		entry.Pending = &outbox.Pending{Topic: e.Topic, Handle: e.Handle()}
		if committed, err := b.Inbox.Once(ctx, entry, effect); !committed || err != nil {
			t.Fatalf("taking position %d: got %t and error %v, want a commit", e.Position, committed, err)
		}
	}

	Add(t, b, m, m)
	take(head()[1], func(context.Context, storetest.Adder) error {
		tx, err := b.Begin(ctx)
		Check(t, err)
		_, err = tx.Add(ctx, m)
		Check(t, err)
		Check(t, tx.Commit(ctx))
		pending := head()
		if len(pending) != 3 {
			t.Fatalf("%d messages are pending, want 3 until the handler commits", len(pending))
		}
		take(pending[0], Nothing)
		take(pending[2], Nothing)
		return nil
	})
}
