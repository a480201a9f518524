package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/outbox"
)

// Filter selects messages on the shelf. Its zero value selects every dead and quarantined one.
type Filter struct {
	// States defaults to dead and quarantined.
	States []outbox.State
	// ID matches the message's id, and ShelfID its place on the shelf.
	ID, ShelfID string
	Topic       string
	// Subscription matches the messages of one consumer.
	Subscription string
	Reason       outbox.Reason
	// Since matches those shelved at or after it, and Until at or before it.
	Since, Until time.Time
	// After continues a listing behind the message with this shelf id, and Through ends it with one.
	After, Through string
	// Limit, if set, selects only the first so many.
	Limit int

	// only, if set, is the messages that were counted: see [Admin.Pin].
	only *fingerprints
	// sweepersOnly leaves out the messages of all consumers.
	sweepersOnly bool
	// dropping is set by [Filter.ForDrop], and replaying by [Filter.ForReplay].
	dropping, replaying bool
}

// ForDrop returns the filter as [Admin.Drop] applies it, for counting or listing beforehand.
//
// A consumer's dead letter is waiting for its next try, and may be a healthy message that only had
// to leave the broker. So a drop spares it, unless the filter gives its state, id or shelf id.
// The same goes for a message that waits behind another of its key.
func (f Filter) ForDrop() Filter {
	f.dropping = true
	return f
}

// ForReplay returns the filter as [Admin.Replay] applies it, for counting or listing beforehand.
//
// A replay leaves out a message that waits behind another of its key, which would otherwise overtake
// that one. It also leaves out one that a handler has now, which would otherwise run twice at once.
func (f Filter) ForReplay() Filter {
	f.replaying = true
	return f
}

func (f Filter) states() []outbox.State {
	switch {
	case len(f.States) > 0:
		return f.States
	case f.dropping && (f.ID != "" || f.ShelfID != ""):
		return []outbox.State{outbox.Dead, outbox.Quarantined, outbox.Waiting}
	default:
		return []outbox.State{outbox.Dead, outbox.Quarantined}
	}
}

// spares reports whether f leaves out a message for a reason that a store's query can't express.
func (f Filter) spares(m outbox.Shelved) bool {
	willBeRetried := m.Subscription != "" && m.State == outbox.Dead
	if isNamed := len(f.States) > 0 || f.ID != "" || f.ShelfID != ""; f.dropping && willBeRetried && !isNamed {
		return true
	}
	isRunning := willBeRetried && parking.IsRunning(m.Label)
	if f.replaying && (m.State == outbox.Waiting || isRunning) {
		return true
	}
	return !f.Until.IsZero() && m.ShelvedAt.After(f.Until) || f.only != nil && !f.only.has(m.Slot)
}

func (f Filter) narrows() bool {
	return cmp.Or(f.ID, f.ShelfID, f.Topic, f.Subscription, string(f.Reason), f.After, f.Through) != "" || !f.Since.IsZero() || !f.Until.IsZero()
}

// attrs says what a filter selects, for the log.
func (f Filter) attrs() []slog.Attr {
	attrs := slices.DeleteFunc([]slog.Attr{
		slog.String("topic", f.Topic), slog.String("subscription", f.Subscription), slog.String("reason", string(f.Reason)),
		slog.String("id", f.ID), slog.String("shelf_id", f.ShelfID), slog.String("after", f.After), slog.String("through", f.Through),
	}, func(a slog.Attr) bool { return a.Value.String() == "" })
	if len(f.States) > 0 {
		attrs = append(attrs, slog.Any("states", f.States))
	}
	if !f.Since.IsZero() {
		attrs = append(attrs, slog.Time("since", f.Since))
	}
	return attrs
}

// List yields the messages that match, in the order they were shelved and without their bodies and
// headers. An error is the last thing it yields.
func (a *Admin) List(ctx context.Context, f Filter) iter.Seq2[outbox.Shelved, error] {
	return func(yield func(outbox.Shelved, error) bool) {
		for page, err := range a.pages(ctx, f, pageSize) {
			if err != nil {
				yield(outbox.Shelved{}, err)
			}
			for _, m := range page {
				if !yield(m, nil) {
					return
				}
			}
		}
	}
}

// Show returns a whole message, or an error that wraps [outbox.ErrNotFound].
func (a *Admin) Show(ctx context.Context, shelfID string) (outbox.Shelved, error) {
	if shelfID != "" {
		found, err := a.store.ListShelved(ctx, outbox.ShelfQuery{ShelfID: shelfID, Limit: 1, Content: true})
		if err != nil {
			return outbox.Shelved{}, fmt.Errorf("read the shelf: %w", err)
		}
		if len(found) > 0 {
			return found[0], nil
		}
	}
	return outbox.Shelved{}, fmt.Errorf("shelf id %q: %w", shelfID, outbox.ErrNotFound)
}

// ReplayOptions changes how [Admin.Replay] works.
type ReplayOptions struct {
	// Rate, if set, is the most messages replayed per second.
	Rate     float64
	Progress Progress
}

// Replay gives the messages that match a fresh start, with their own ids, and returns how many,
// even with an error. The sweeper's go to the tail of their topics. A consumer's become due for
// that consumer alone, each in its old place in its key. See also [Filter.ForReplay].
func (a *Admin) Replay(ctx context.Context, f Filter, opts ReplayOptions) (int, error) {
	size := pageSize
	if opts.Rate > 0 {
		size = int(min(math.Ceil(opts.Rate/10), pageSize))
	}
	var notBefore time.Time
	return a.change(ctx, ActionReplay, f.ForReplay(), size, opts.Progress, func(page []outbox.Shelved) (int, error) {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(time.Until(notBefore)):
		}
		if opts.Rate > 0 {
			notBefore = time.Now().Add(time.Duration(float64(len(page)) / opts.Rate * float64(time.Second)))
		}
		return a.replay(ctx, page)
	})
}

func (a *Admin) replay(ctx context.Context, page []outbox.Shelved) (replayed int, err error) {
	var requeue outbox.SlotsRequest
	for _, m := range page {
		if m.Subscription == "" {
			requeue.Slots = append(requeue.Slots, m.Slot)
			continue
		}
		label, now := m.Label, time.Now()
		label.State, label.ShelvedAt, label.Due, label.Attempts = outbox.Dead, now, now, 0
		if err := a.store.Relabel(ctx, outbox.RelabelRequest{Slot: m.Slot, Label: label}); err == nil {
			replayed++
		} else if !errors.Is(err, outbox.ErrConflict) {
			return replayed, err
		}
	}
	n, err := a.store.Requeue(ctx, requeue)
	return replayed + n, err
}

// DropOptions changes how [Admin.Drop] works.
type DropOptions struct {
	// All allows a filter that has at most States and Limit. Without it, an id that is empty by
	// mistake can't drop every message.
	All      bool
	Progress Progress
}

// Drop deletes the messages that match for good, and returns how many, even with an error.
// It spares those that a consumer will retry: see [Filter.ForDrop]. A key that one of them blocked goes on.
func (a *Admin) Drop(ctx context.Context, f Filter, opts DropOptions) (int, error) {
	if !opts.All && !f.narrows() {
		return 0, misuse("the filter matches every message: narrow it, or set All")
	}
	chains := make(map[chainName]bool)
	dropped, err := a.change(ctx, ActionDrop, f.ForDrop(), pageSize, opts.Progress, func(page []outbox.Shelved) (int, error) {
		var r outbox.SlotsRequest
		for _, m := range page {
			r.Slots, chains[chainNameOf(m)] = append(r.Slots, m.Slot), true
		}
		return a.store.Discard(ctx, r)
	})
	// Only now, or a consumer could handle a message that a later page was to drop.
	for c := range chains {
		if wakeErr := a.wake(ctx, c); wakeErr != nil {
			return dropped, cmp.Or(err, wakeErr)
		}
	}
	return dropped, err
}

// change applies an action only to the messages that matched at the start. Otherwise a replay
// would go round for as long as its messages kept dying.
func (a *Admin) change(ctx context.Context, action Action, f Filter, size int, progress Progress, apply func([]outbox.Shelved) (int, error)) (done int, err error) {
	f, total, err := a.Pin(ctx, f)
	if total == 0 {
		return 0, err
	}
	defer func() {
		a.logAction(ctx, action, append(f.attrs(), slog.Int("count", done))...)
	}()
	for page, err := range a.pages(ctx, f, size) {
		if err != nil {
			return done, err
		}
		n, err := apply(page)
		if done += n; err != nil {
			return done, fmt.Errorf("%s: %w", action, err)
		}
		progress.tell(done, total)
	}
	return done, nil
}

// pages yields pages that aren't empty, or an error with none.
func (a *Admin) pages(ctx context.Context, f Filter, size int) iter.Seq2[[]outbox.Shelved, error] {
	return func(yield func([]outbox.Shelved, error) bool) {
		q := outbox.ShelfQuery{States: f.states(), ID: f.ID, ShelfID: f.ShelfID, Topic: f.Topic, Reason: f.Reason, Since: f.Since, After: f.After}
		switch {
		case f.sweepersOnly && f.Subscription != "":
			return
		case f.sweepersOnly, f.Subscription != "":
			q.Subscription = &f.Subscription
		}
		left := f.Limit
		if left <= 0 {
			left = math.MaxInt
		}
		for left > 0 {
			q.Limit = min(size, left)
			page, err := a.store.ListShelved(ctx, q)
			if err != nil {
				yield(nil, fmt.Errorf("read the shelf: %w", err))
				return
			}
			page = slices.DeleteFunc(page, func(m outbox.Shelved) bool { return f.Through != "" && m.ShelfID > f.Through })
			last := len(page) < q.Limit
			if !last {
				q.After = page[len(page)-1].ShelfID
			}
			page = slices.DeleteFunc(page, f.spares)
			if left -= len(page); len(page) > 0 && !yield(page, nil) || last {
				return
			}
		}
	}
}
