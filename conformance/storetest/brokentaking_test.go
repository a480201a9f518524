package storetest

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// takesApart deletes a pending message outside the inbox's transaction. Its steps say when.
type takesApart struct {
	inbox
	store *memory.Store
	steps func(pending func() bool, remove func(), once func() (bool, error)) (bool, error)
}

func (b takesApart) Once(ctx context.Context, e outbox.InboxEntry, f effect) (bool, error) {
	p := e.Pending
	e.Pending = nil
	if p == nil {
		return b.inbox.Once(ctx, e, f)
	}
	return b.steps(
		func() bool { return slices.Contains(handles(everything(ctx, b.store, p.Topic)), p.Handle) },
		func() { _ = b.store.Ack(ctx, outbox.AckRequest{Topic: p.Topic, Handles: []outbox.Handle{p.Handle}}) },
		func() (bool, error) { return b.inbox.Once(ctx, e, f) },
	)
}

func TestBrokenTakingIsCaught(t *testing.T) {
	type once = func() (bool, error)
	neverRemoves := func(_ func() bool, _ func(), once once) (bool, error) { return once() }
	removesFirst := func(_ func() bool, remove func(), once once) (bool, error) {
		remove()
		return once()
	}
	recordsFirst := func(pending func() bool, _ func(), once once) (bool, error) {
		committed, err := once()
		return committed && pending(), err
	}
	looksFirst := func(pending func() bool, remove func(), once once) (bool, error) {
		if !pending() {
			return false, nil
		}
		gap()
		defer remove()
		return once()
	}
	for _, tc := range []struct {
		mistake  string
		steps    func(func() bool, func(), once) (bool, error)
		by, rule string
	}{
		{"leaves the message", neverRemoves, "a commit takes the message off the queue", "takes its own message off the queue"},
		{"deletes before the transaction", removesFirst, "a failed effect leaves the message in the queue", "keeps its place"},
		{"doesn't count what it deleted", removesFirst, "nothing commits for a message that has gone", "Once returns false unless"},
		{"commits before it looks", recordsFirst, "nothing commits for a message that has gone", "no effect commits"},
		{"deletes a duplicate", removesFirst, "a recorded id leaves the message in the queue", "stays in the queue"},
		{"two takers both find the message", looksFirst, "one of many takers commits", "only one commits"},
		{"a taker and a mover both find the message", looksFirst, "either a taker or a mover gets the message", "never both"},
	} {
		t.Run(tc.mistake, func(t *testing.T) {
			cases := takingCases()
			c := cases[slices.IndexFunc(cases, func(c testCase) bool { return c.name == "Inbox/"+tc.by })]
			err := verdict(t, c, func() Backend {
				store := memory.NewStore(memory.Config{})
				b := memoryBackend(store)
				b.Inbox = takesApart{b.Inbox, store, tc.steps}
				return b
			})
			if err == nil || !strings.Contains(err.Error(), tc.rule) {
				t.Errorf("%s: got %v, want a failure about %q", c.name, err, tc.rule)
			}
		})
	}
}
