package sweeper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
)

var errNotRemoved = errors.New("the store still has messages that it was told to remove, and reported no error: " +
	"look for a trigger, rule or policy that stops a delete")

// removals are the messages that the store has lately been told to take off a topic's queue.
//
// A call that removes nothing is normal, since another sweeper may have been quicker. But then the
// messages are gone. If the next read still finds them, sending them again would never end.
type removals struct {
	acked   []outbox.Handle
	shelved []outbox.Move
}

func (r *removals) isEmpty() bool { return len(r.acked)+len(r.shelved) == 0 }

// among returns the removals whose messages are on a page.
func (r *removals) among(page []outbox.Entry) (found removals) {
	var highest int64
	for _, h := range r.acked {
		highest = max(highest, h.Position)
	}
	for i := range r.shelved {
		highest = max(highest, r.shelved[i].Handle.Position)
	}
	// In a healthy drain the page is all newer, and this stays empty.
	older := make(map[outbox.Handle]bool)
	for i := range page {
		if page[i].Position <= highest {
			older[page[i].Handle()] = true
		}
	}
	take := func(h outbox.Handle) bool {
		defer delete(older, h) // a message can be listed twice, if its removal has been repeated
		return older[h]
	}
	for i := 0; i < len(r.acked) && len(older) > 0; i++ {
		if take(r.acked[i]) {
			found.acked = append(found.acked, r.acked[i])
		}
	}
	for i := 0; i < len(r.shelved) && len(older) > 0; i++ {
		if take(r.shelved[i].Handle) {
			found.shelved = append(found.shelved, r.shelved[i])
		}
	}
	return found
}

// ack deletes messages from the queue, and notes that they should be gone.
func (t *topic) ack(ctx context.Context, handles []outbox.Handle) error {
	err := t.store.Ack(ctx, outbox.AckRequest{Topic: t.name, Handles: handles})
	if err == nil {
		t.removed.acked = appendBounded(t.removed.acked, handles, t.cfg.BatchSize)
	}
	return err
}

// shelve moves messages to the shelf, and notes that they should be gone from the queue.
func (t *topic) shelve(ctx context.Context, moves []outbox.Move) (moved int, err error) {
	moved, err = t.store.Shelve(ctx, outbox.ShelveRequest{Topic: t.name, Moves: moves})
	if err == nil {
		t.removed.shelved = appendBounded(t.removed.shelved, moves, t.cfg.BatchSize)
	}
	return moved, err
}

// appendBounded keeps the newest two batches, since Clear can go on removing with no sweep to check.
func appendBounded[T any](kept, added []T, batchSize int) []T {
	if len(kept) == 0 {
		return slices.Clip(added)
	}
	kept = append(kept, added...)
	return kept[max(len(kept)-2*batchSize, 0):]
}

// checkRemoved fails if a page has messages that should be gone. It asks for their removal again, so
// that the topic goes on by itself, with nothing sent twice, once the store is mended.
func (t *topic) checkRemoved(ctx context.Context, q outbox.HeadQuery, page []outbox.Entry) error {
	found := t.removed.among(page)
	if q.Only.Len() == 0 { // a read for Clear shows nothing of other keys
		t.removed = found
	}
	if found.isEmpty() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var ackErr, shelveErr error
	if len(found.acked) > 0 {
		ackErr = t.ack(ctx, found.acked)
	}
	var others []outbox.Move
	for _, m := range found.shelved {
		if m.Label.State == outbox.Dead {
			t.condemned = append(t.condemned, m) // so that it is counted and logged when it moves
		} else {
			others = append(others, m)
		}
	}
	if len(others) > 0 {
		_, shelveErr = t.shelve(ctx, others)
	}
	if err := errors.Join(ackErr, shelveErr); err != nil {
		return fmt.Errorf("%w: %w", errNotRemoved, err)
	}
	return errNotRemoved
}
