package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// The only effect that every store can have is to add a message, so these cases count those.
func inboxCases() []testCase {
	return []testCase{
		{"Inbox/an effect commits once", effectCommitsOnce},
		{"Inbox/a failed effect leaves nothing", failedEffectLeavesNothing},
		{"Inbox/consumers and ids compare as bytes", entriesCompareAsBytes},
		{"Inbox/one of many duplicates commits", oneDuplicateCommits},
		{"Inbox/a duplicate takes over from one that fails", duplicateTakesOver},
		{"Inbox/expiry forgets only what has expired", expiryForgetsTheExpired},
	}
}

func entry(id string) outbox.InboxEntry {
	return outbox.InboxEntry{Subscription: "billing", ID: id, Expires: time.Now().Add(24 * time.Hour)}
}

// adding is an effect that adds m, and then returns what then does.
func adding(m outbox.Message, then func() error) func(context.Context, Adder) error {
	return func(ctx context.Context, tx Adder) error {
		if _, err := tx.Add(ctx, m); err != nil {
			return err
		}
		return then()
	}
}

func succeed() error { return nil }

// once handles an entry by adding m.
func (r *rig) once(e outbox.InboxEntry, m outbox.Message) (committed bool) {
	committed, err := r.Inbox.Once(r.ctx, e, adding(m, succeed))
	r.ok("Once", err)
	return committed
}

// known reports whether an entry is recorded, and records it if not.
func (r *rig) known(e outbox.InboxEntry) bool {
	committed, err := r.Inbox.Once(r.ctx, e, func(context.Context, Adder) error { return nil })
	r.ok("Once", err)
	return !committed
}

func (r *rig) expire(by time.Time, limit int) int {
	forgotten, err := r.Inbox.ExpireInbox(r.ctx, outbox.ExpireRequest{By: by, Limit: limit})
	r.ok("ExpireInbox", err)
	return forgotten
}

// hold starts a call to Once, whose effect adds m and stays open until end has it return result.
func (r *rig) hold(e outbox.InboxEntry, m outbox.Message, result error) (end func()) {
	inside, release := make(chan struct{}), make(chan struct{})
	entered := sync.OnceFunc(func() { close(inside) })
	done := r.start(func() {
		_, err := r.Inbox.Once(r.ctx, e, adding(m, func() error {
			entered()
			select {
			case <-release:
			case <-r.ctx.Done():
			}
			return result
		}))
		if !errors.Is(err, result) {
			r.failf("Once returns its effect's error: got %v, want %v", err, result)
		}
	})
	r.join(inside)
	return func() {
		close(release)
		r.join(done)
	}
}

func effectCommitsOnce(r *rig) {
	first := message("k", "first")
	wantEqual(r, "Once commits a new entry", r.once(entry("1"), first), true)
	committed, err := r.Inbox.Once(r.ctx, entry("1"), adding(message("k", "again"), func() error { return errors.New("the effect ran") }))
	r.ok("Once for an entry that is recorded", err)
	wantEqual(r, "Once returns false for an entry that is recorded", committed, false)

	long, now := strings.Repeat("é", outbox.MaxNameBytes/2+1), time.Now()
	for _, e := range []outbox.InboxEntry{
		{ID: "2", Expires: now},
		{Subscription: "billing", Expires: now},
		{Subscription: "billing", ID: "2"},
		{Subscription: long, ID: "2", Expires: now},
		{Subscription: "billing", ID: long, Expires: now},
		{Subscription: "billing", ID: "2\x00", Expires: now},
		{Subscription: "billing", ID: "\xff", Expires: now},
	} {
		_, err := r.Inbox.Once(r.ctx, e, adding(message("k", "invalid"), succeed))
		if _, ok := errors.AsType[*outbox.InvalidError](err); !ok {
			r.failf("Once refuses an invalid entry with an InvalidError: got %v for %s", err, show(e))
		}
	}
	r.wantPending("only the first effect commits, with what it adds", first)
}

// effectFailure is a way for an effect to fail, with the error that the caller of Once then gets.
type effectFailure struct {
	name string
	fail func(cancel func()) error
	want error
}

func effectFailures() []effectFailure {
	errOwn := errors.New("the effect's own error")
	return []effectFailure{
		{"an error", func(func()) error { return errOwn }, errOwn},
		{"a panic", func(func()) error { panic(errOwn) }, panicked{errOwn}},
		{"an ended context", func(cancel func()) error { cancel(); return nil }, context.Canceled},
	}
}

func failedEffectLeavesNothing(r *rig) {
	for _, failure := range effectFailures() {
		ctx, cancel := context.WithCancel(r.ctx)
		committed, err := recovering(func() (bool, error) {
			return r.Inbox.Once(ctx, entry(failure.name), adding(message("k", failure.name), func() error { return failure.fail(cancel) }))
		})
		cancel()
		r.wantError("Once passes on "+failure.name, err, failure.want)
		wantEqual(r, "Once returns false after "+failure.name, committed, false)
		r.wantPending("no effect commits after " + failure.name)
		wantEqual(r, "no entry is recorded after "+failure.name, r.known(entry(failure.name)), false)
	}
}

type panicked struct{ value any }

func (p panicked) Error() string { return fmt.Sprint("panic: ", p.value) }

func recovering(f func() (bool, error)) (result bool, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = panicked{value}
		}
	}()
	return f()
}

func entriesCompareAsBytes(r *rig) {
	long := strings.Repeat("x", outbox.MaxNameBytes-1)
	keys := [][2]string{{"a#b", "c"}, {"a", "b#c"}, {"a/b", "c"}, {"a", "b/c"}, {"ab", "c"}, {"a", "bc"}, {long + "1", long + "1"}, {long + "2", long + "1"}, {long + "1", long + "2"}}
	for _, name := range []string{"a", "A", "a ", "\u00e1", "a\u0301", "😀", "😁", "1", "01", "$1'"} {
		keys = append(keys, [2]string{"billing", name}, [2]string{name, "id"})
	}
	for _, recorded := range []bool{false, true} {
		for _, key := range keys {
			e := outbox.InboxEntry{Subscription: key[0], ID: key[1], Expires: time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC)}
			wantEqual(r, "an entry is known by its exact consumer and id, such as "+show(key[:]), r.known(e), recorded)
		}
	}
}

func oneDuplicateCommits(r *rig) {
	effects := series("k", 5)
	for _, m := range effects {
		wantEqual(r, "of several calls at once, only one commits", r.race(6, func(int) int { return oneIf(r.once(entry(m.ID), m)) }), 1)
	}
	r.wantPending("each effect happens once", effects...)
}

func duplicateTakesOver(r *rig) {
	second := message("k", "second")
	fail := r.hold(entry("1"), message("k", "first"), errors.New("the first fails"))
	var commits int
	duplicates := r.meanwhile(func() { commits = r.race(4, func(int) int { return oneIf(r.once(entry("1"), second)) }) })
	fail()
	r.join(duplicates)
	wantEqual(r, "when the first call fails, one of its duplicates commits", commits, 1)
	r.wantPending("only that one's effect happens", second)
}

func expiryForgetsTheExpired(r *rig) {
	by := time.Now().Add(time.Hour).Truncate(time.Second)
	expiring := func(consumer, id string, after time.Duration) outbox.InboxEntry {
		return outbox.InboxEntry{Subscription: consumer, ID: id, Expires: by.Add(after)}
	}
	kept := []outbox.InboxEntry{expiring("billing", "kept", time.Millisecond), expiring("email", "1", time.Hour)}
	expired := []outbox.InboxEntry{expiring("billing", "1", -time.Minute), expiring("billing", "2", 0), expiring("email", "3", -time.Second)}
	for _, e := range append(kept, expired...) {
		r.known(e)
	}

	// A handler is at work meanwhile.
	var counts []int
	commit := r.hold(expiring("billing", "open", time.Minute), message("k", "open"), nil)
	expiry := r.meanwhile(func() { counts = repeat(3, func(int) int { return r.expire(by, 2) }) })
	commit()
	r.join(expiry)
	for _, e := range append(kept, entry("open")) {
		wantEqual(r, "an entry is kept until it expires", r.known(e), true)
	}
	if r.InboxExpiresItself {
		return
	}
	wantList(r, "ExpireInbox forgets up to its limit, and counts what it forgot", counts, []int{2, 1, 0})
	for _, e := range expired {
		wantEqual(r, "an expired entry is forgotten", r.known(e), false)
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
