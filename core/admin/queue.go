package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	pageSize  = 1000
	pageBytes = 4 << 20
)

// Progress hears how much of a long action is done.
type Progress func(done, total int)

func (p Progress) tell(done, total int) {
	if p != nil {
		p(done, total)
	}
}

// Skip makes a dead letter of a pending message, so that its key goes on without it. If the ref has
// no id, that is the first message of its key. It returns the message's whole ref, or an error that
// wraps [outbox.ErrNotFound].
func (a *Admin) Skip(ctx context.Context, ref outbox.Ref) (outbox.Ref, error) {
	if err := checkNames(ref); err != nil {
		return ref, err
	}
	h, err := a.find(ctx, ref)
	if err != nil {
		return ref, fmt.Errorf("skip: %w", err)
	}
	if err := a.skip(ctx, ref.Topic, h); err != nil {
		return ref, err
	}
	ref.ID = h.ID
	return ref, nil
}

// skipBlocked is Skip for a message that has blocked its key since a given time, and still does.
// An id alone is not enough: someone may have skipped and replayed the message meanwhile.
func (a *Admin) skipBlocked(ctx context.Context, ref outbox.Ref, since time.Time) error {
	if err := checkNames(ref); err != nil {
		return err
	}
	if ref.ID == "" {
		return misuse("if_since needs the message's id")
	}
	h, err := a.find(ctx, ref)
	var known trouble.Message
	if err == nil {
		known, err = trouble.LoadMessage(ctx, a.store, ref.Topic, h)
	}
	if err != nil && !errors.Is(err, outbox.ErrNotFound) {
		return fmt.Errorf("skip: %w", err)
	}
	if known.Blocked && known.Since.Equal(since) {
		return a.skip(ctx, ref.Topic, h)
	}
	return fmt.Errorf("skip: message %q no longer blocks its key: %w", ref.ID, ErrChanged)
}

func (a *Admin) skip(ctx context.Context, topic string, h outbox.Handle) error {
	known, err := trouble.LoadMessage(ctx, a.store, topic, h)
	if err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	label := outbox.Label{State: outbox.Dead, ShelvedAt: time.Now(), Reason: outbox.ReasonSkipped, Attempts: known.Failures, LastError: known.LastError}
	moved, err := a.store.Shelve(ctx, outbox.ShelveRequest{Topic: topic, Moves: []outbox.Move{{Handle: h, ShelfID: outbox.NewID(), Label: label}}})
	if err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	if moved == 0 {
		return fmt.Errorf("skip: message %q has just left the queue: %w", h.ID, outbox.ErrNotFound)
	}
	a.logAction(ctx, ActionSkip, slog.String("topic", topic), slog.String("key", h.Key), slog.String("id", h.ID))
	var gone []trouble.Message
	if known.Handle() == h {
		gone = append(gone, known)
	}
	return trouble.Forget(ctx, a.store, topic, gone)
}

func (a *Admin) find(ctx context.Context, ref outbox.Ref) (outbox.Handle, error) {
	var handles []outbox.Handle
	var err error
	switch {
	case ref.ID != "":
		handles, err = a.store.Lookup(ctx, outbox.LookupQuery{Topic: ref.Topic, Refs: []outbox.Ref{ref}})
	case ref.Key != "":
		for shelved := 1; shelved > 0 && err == nil; {
			handles, shelved, err = a.head(ctx, outbox.HeadQuery{Topic: ref.Topic, Limit: 1, Only: outbox.Selection{Keys: []string{ref.Key}}})
		}
	default:
		err = misuse("a key or an id is required")
	}
	if len(handles) == 0 {
		return outbox.Handle{}, cmp.Or(err, fmt.Errorf("topic %q has no such pending message: %w", ref.Topic, outbox.ErrNotFound))
	}
	// Of several with one id, it is the first that holds up the key.
	return slices.MinFunc(handles, func(a, b outbox.Handle) int { return cmp.Compare(a.Position, b.Position) }), nil
}

// head reads a page of the messages that are due. On its way it shelves the scheduled ones, which a
// sweeper may not have seen if the topic is held or tripped. It says how many those were.
func (a *Admin) head(ctx context.Context, q outbox.HeadQuery) (due []outbox.Handle, shelved int, err error) {
	q.MaxBytes = pageBytes
	page, err := a.store.Head(ctx, q)
	for err == nil && len(page.Entries) == 0 && page.NextSize > q.MaxBytes {
		q.MaxBytes = page.NextSize
		page, err = a.store.Head(ctx, q)
	}
	var moves []outbox.Move
	now := time.Now()
	for _, e := range page.Entries {
		if e.DeliverAt.After(now) {
			label := outbox.Label{State: outbox.Scheduled, ShelvedAt: now, Due: e.DeliverAt}
			moves = append(moves, outbox.Move{Handle: e.Handle(), ShelfID: outbox.NewID(), Label: label})
		} else {
			due = append(due, e.Handle())
		}
	}
	if err == nil && len(moves) > 0 {
		_, err = a.store.Shelve(ctx, outbox.ShelveRequest{Topic: q.Topic, Moves: moves})
	}
	return due, len(moves), err
}

// Backlog counts all of a topic's pending messages, however many there are.
func (a *Admin) Backlog(ctx context.Context, topic string) (outbox.Backlog, error) {
	if err := checkNames(outbox.Ref{Topic: topic}); err != nil {
		return outbox.Backlog{}, err
	}
	backlogs, err := a.store.Count(ctx, outbox.CountQuery{Topics: []string{topic}, Limit: math.MaxInt32})
	if err != nil {
		return outbox.Backlog{}, fmt.Errorf("count pending messages: %w", err)
	}
	return backlogs[0], nil
}

// CheckBacklog fails with [ErrChanged] if more messages now lie within a backlog than were counted.
// That happens when a transaction that was open during the count commits, since its messages took
// their positions earlier. Call it between asking an operator and [Admin.Purge].
//
// Messages that a sweeper has sent meanwhile can hide as many newcomers, so hold the topic first.
func (a *Admin) CheckBacklog(ctx context.Context, counted outbox.Backlog) error {
	if counted.Count == 0 {
		return nil
	}
	now, err := a.store.Count(ctx, outbox.CountQuery{Topics: []string{counted.Topic}, Limit: counted.Count + 1})
	if err != nil {
		return fmt.Errorf("count pending messages: %w", err)
	}
	if now[0].Count > counted.Count && now[0].Highest <= counted.Highest {
		return fmt.Errorf("more messages were committed into the backlog of %q: %w", counted.Topic, ErrChanged)
	}
	return nil
}

// PurgeOptions changes how [Admin.Purge] works.
type PurgeOptions struct {
	Progress Progress
}

// Purge deletes for good a backlog that [Admin.Backlog] has counted, and returns how many messages
// that was, even with an error. It spares scheduled messages, and those added since the count.
// Unless the topic is held or tripped, a sweeper may be sending some of the backlog meanwhile.
func (a *Admin) Purge(ctx context.Context, backlog outbox.Backlog, opts PurgeOptions) (purged int, err error) {
	topic := backlog.Topic
	defer func() { a.logAction(ctx, ActionPurge, slog.String("topic", topic), slog.Int("count", purged)) }()
	for done := 0; done < backlog.Count; {
		handles, shelved, err := a.head(ctx, outbox.HeadQuery{Topic: topic, Limit: min(pageSize, backlog.Count-done)})
		handles = slices.DeleteFunc(handles, func(h outbox.Handle) bool { return h.Position > backlog.Highest })
		if err == nil && len(handles) > 0 {
			err = a.store.Ack(ctx, outbox.AckRequest{Topic: topic, Handles: handles})
		}
		if err != nil {
			return purged, fmt.Errorf("purge: %w", err)
		}
		if len(handles)+shelved == 0 {
			break
		}
		purged += len(handles)
		done += len(handles) + shelved
		opts.Progress.tell(done, backlog.Count)
	}
	return purged, trouble.ForgetThrough(ctx, a.store, topic, backlog.Highest)
}
