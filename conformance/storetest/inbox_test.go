package storetest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

type (
	inbox  = outbox.Inbox[Adder]
	effect = func(context.Context, Adder) error
)

// brokenInbox has another Once, and may alter what is asked of ExpireInbox.
type brokenInbox struct {
	inbox
	once   func(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error)
	expire func(*outbox.ExpireRequest)
}

func (b brokenInbox) Once(ctx context.Context, e outbox.InboxEntry, f effect) (bool, error) {
	if b.once == nil {
		return b.inbox.Once(ctx, e, f)
	}
	return b.once(ctx, b.inbox, e, f)
}

func (b brokenInbox) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (int, error) {
	if b.expire != nil {
		b.expire(&r)
	}
	return b.inbox.ExpireInbox(ctx, r)
}

func rekeys(change func(*outbox.InboxEntry)) brokenInbox {
	return brokenInbox{once: func(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error) {
		change(&e)
		return sound.Once(ctx, e, f)
	}}
}

func recordsApart(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error) {
	if fresh, err := sound.Once(ctx, e, func(context.Context, Adder) error { return nil }); !fresh {
		return false, err
	}
	e.ID = outbox.NewID()
	return sound.Once(ctx, e, f)
}

func checksThenRecords() brokenInbox {
	var seen sync.Map
	return brokenInbox{once: func(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error) {
		if _, ok := seen.Load(e.ID); ok {
			return false, nil
		}
		time.Sleep(time.Millisecond)
		seen.Store(e.ID, true)
		e.ID = outbox.NewID()
		return sound.Once(ctx, e, f)
	}}
}

func takesBusyForDone() brokenInbox {
	var busy sync.Map
	return brokenInbox{once: func(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error) {
		if _, taken := busy.LoadOrStore(e.ID, true); taken {
			return false, nil
		}
		defer busy.Delete(e.ID)
		return sound.Once(ctx, e, f)
	}}
}

func ignoresContext(ctx context.Context, sound inbox, e outbox.InboxEntry, f effect) (bool, error) {
	return sound.Once(context.WithoutCancel(ctx), e, f)
}

func TestBrokenInboxesAreCaught(t *testing.T) {
	for _, tc := range []struct {
		mistake  string
		broken   brokenInbox
		by, rule string
	}{
		{"remembers nothing", rekeys(func(e *outbox.InboxEntry) { e.ID = outbox.NewID() }), "an effect commits once", "the effect ran"},
		{"cuts long ids short", rekeys(func(e *outbox.InboxEntry) { e.ID = e.ID[:min(len(e.ID), 200)] }), "an effect commits once", "refuses an invalid entry"},
		{"records in a transaction of its own", brokenInbox{once: recordsApart}, "a failed effect leaves nothing", "no entry is recorded after an error"},
		{"ignores its context", brokenInbox{once: ignoresContext}, "a failed effect leaves nothing", "an ended context"},
		{"pads ids", rekeys(func(e *outbox.InboxEntry) { e.ID = strings.TrimRight(e.ID, " ") }), "consumers and ids compare as bytes", `"a "`},
		{"ignores the consumer", rekeys(func(e *outbox.InboxEntry) { e.Subscription = "any" }), "consumers and ids compare as bytes", "exact consumer and id"},
		{"checks and then records", checksThenRecords(), "one of many duplicates commits", "only one commits"},
		{"takes an open entry for a recorded one", takesBusyForDone(), "a duplicate takes over from one that fails", "one of its duplicates commits"},
		{"expires early", brokenInbox{expire: func(r *outbox.ExpireRequest) { r.By = r.By.Add(time.Second) }}, "expiry forgets only what has expired", "kept until it expires"},
		{"expires without a limit", brokenInbox{expire: func(r *outbox.ExpireRequest) { r.Limit = 1000 }}, "expiry forgets only what has expired", "up to its limit"},
	} {
		t.Run(tc.mistake, func(t *testing.T) {
			cases := inboxCases()
			c := cases[slices.IndexFunc(cases, func(c testCase) bool { return c.name == "Inbox/"+tc.by })]
			err := verdict(t, c, func() Backend {
				b := memoryBackend(memory.NewStore(memory.Config{}))
				tc.broken.inbox = b.Inbox
				b.Inbox = tc.broken
				return b
			})
			if err == nil || !strings.Contains(err.Error(), tc.rule) {
				t.Errorf("%s: got %v, want a failure about %q", c.name, err, tc.rule)
			}
		})
	}
}
