package sweeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// settle writes down what has happened to the topic's messages. What it fails to write is kept for
// the next call, which comes before the next read, so a store's hiccup causes no duplicate.
func (t *topic) settle(ctx context.Context) error {
	if len(t.confirmed) == 0 && len(t.condemned) == 0 && !t.suspects.dirty {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := t.acknowledge(ctx); err != nil {
		return fmt.Errorf("acknowledge: %w", err)
	}
	// Refusals are counted before they are acted on, so that crashes can't raise their limit.
	if err := t.save(ctx); err != nil {
		return err
	}
	return t.bury(ctx)
}

// acknowledge goes on in small pieces after a failure. A store that is short of capacity would
// otherwise spend it on the same first messages in every try.
func (t *topic) acknowledge(ctx context.Context) error {
	const piece = 25
	for len(t.confirmed) > 0 {
		n := len(t.confirmed)
		if t.ackFailed {
			n = min(n, piece)
		}
		if err := t.dequeue(ctx, t.confirmed[:n]); err != nil {
			t.ackFailed = true
			return err
		}
		t.confirmed = t.confirmed[n:]
	}
	t.confirmed, t.ackFailed = nil, false
	return nil
}

// dequeue deletes delivered messages, or retains them.
func (t *topic) dequeue(ctx context.Context, handles []outbox.Handle) error {
	if t.cfg.Retain == 0 {
		return t.ack(ctx, handles)
	}
	now := time.Now()
	moves := make([]outbox.Move, len(handles))
	for i, h := range handles {
		moves[i] = newMove(h, outbox.Label{State: outbox.Dispatched, ShelvedAt: now, Due: now.Add(t.cfg.Retain)})
	}
	_, err := t.shelve(ctx, moves)
	return err
}

func (t *topic) save(ctx context.Context) error {
	// Without the lease, the record is for the next holder to write.
	if !t.suspects.dirty || !t.leases.Holds(t.name) {
		return nil
	}
	return record.Retry(func() error {
		version, err := trouble.Save(ctx, t.store, t.name, t.version, t.suspects.record())
		if err == nil {
			t.version, t.suspects.dirty = version, false
		} else if errors.Is(err, outbox.ErrConflict) {
			if err := t.load(ctx); err != nil {
				return err
			}
		}
		return err
	})
}

func (t *topic) bury(ctx context.Context) error {
	if len(t.condemned) == 0 {
		return nil
	}
	moved, err := t.shelve(ctx, t.condemned)
	if err != nil {
		return fmt.Errorf("shelve dead letters: %w", err)
	}
	if first := t.condemned[0]; moved > 0 {
		t.dead.Add(int64(moved))
		t.log.WarnContext(ctx, "made dead letters", "count", moved,
			"first_id", first.Handle.ID, "reason", first.Label.Reason, "error", first.Label.LastError)
	}
	// The store doesn't say which it moved. All, unless an operator or another sweeper was first.
	for _, m := range t.condemned[:min(moved, len(t.condemned))] {
		t.notifier.SetAside(ctx, observe.SetAside{Topic: t.name, State: outbox.Dead, Reason: m.Label.Reason})
	}
	t.condemned = nil
	return nil
}

// condemn marks a message to become a dead letter.
func (t *topic) condemn(h outbox.Handle, reason outbox.Reason, attempts int, cause string) {
	t.suspects.acquit(h)
	t.condemned = append(t.condemned, newMove(h, outbox.Label{
		State: outbox.Dead, ShelvedAt: time.Now(), Reason: reason, Attempts: attempts, LastError: cause,
	}))
}

// setAside shelves the entries that are not yet due or are too old, and returns the others.
func (t *topic) setAside(ctx context.Context, entries []outbox.Entry) ([]outbox.Entry, error) {
	now := time.Now()
	var scheduled []outbox.Move
	live := entries[:0]
	for i := range entries {
		switch e := &entries[i]; {
		case e.DeliverAt.After(now):
			scheduled = append(scheduled, newMove(e.Handle(), outbox.Label{State: outbox.Scheduled, ShelvedAt: now, Due: e.DeliverAt}))
		case t.cfg.MaxAge > 0 && now.Sub(e.QueuedAt) > t.cfg.MaxAge && now.Sub(e.DeliverAt) > t.cfg.MaxAge:
			t.condemn(e.Handle(), outbox.ReasonExpired, 0, "not delivered within "+t.cfg.MaxAge.String())
		default:
			live = append(live, *e)
		}
	}
	clear(entries[len(live):])
	if len(scheduled) > 0 {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		if _, err := t.shelve(ctx, scheduled); err != nil {
			return nil, fmt.Errorf("shelve scheduled messages: %w", err)
		}
	}
	// An expired message must be off the queue before its key goes on without it.
	return live, t.settle(ctx)
}

func newMove(h outbox.Handle, label outbox.Label) outbox.Move {
	return outbox.Move{Handle: h, ShelfID: outbox.NewID(), Label: label}
}
