package dynamodb

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// maxCardsBytes is more than the size of a message's two cards, its link and its guard.
const maxCardsBytes = 10 << 10

// Shelve implements [outbox.Shelf].
func (s *Store) Shelve(ctx context.Context, r outbox.ShelveRequest) (int, error) {
	for _, m := range r.Moves {
		if err := checkState(m.Label.State); err != nil {
			return 0, err
		}
	}
	n, err := s.shards(ctx)
	if err != nil {
		return 0, err
	}
	source := func(m outbox.Move) key { return n.queueKey(r.Topic, m.Handle) }
	return countInParallel(ctx, r.Moves, func(ctx context.Context, batch []outbox.Move) (int, error) {
		found, err := s.getBatch(ctx, mapped(batch, source))
		if err != nil {
			return 0, err
		}
		var moves []move
		taken := make(map[string]bool) // a transaction can't write one item twice
		for _, m := range batch {
			if it := found[source(m)]; it != nil && !taken[m.ShelfID] {
				taken[m.ShelfID] = true
				shelved := outbox.Shelved{Slot: outbox.Slot{ShelfID: m.ShelfID, Version: 1}, Label: m.Label, Message: it.message()}
				moves = append(moves, move{append(s.putOnShelf(n, shelved, m.Handle.Position, ifAbsent()), s.remove(it.key(), ifPresent())), it.size()})
			}
		}
		return s.apply(ctx, moves)
	})
}

// PutShelved implements [outbox.Shelf].
func (s *Store) PutShelved(ctx context.Context, m outbox.Shelved) error {
	if err := checkState(m.State); err != nil {
		return err
	}
	if _, _, err := (storekit.Intake{MaxBodyBytes: MaxBodyBytes}).Prepare(ctx, []outbox.Message{m.Message}); err != nil {
		return err
	}
	n, err := s.shards(ctx)
	if err != nil {
		return err
	}
	m.Version = 1
	if m.Fingerprint != "" {
		return s.putGuarded(ctx, n, m)
	}
	return conflictIfNone(s.apply(ctx, []move{{actions: s.putOnShelf(n, m, 0, ifAbsent())}}))
}

// Relabel implements [outbox.Shelf].
func (s *Store) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	if err := checkState(r.Label.State); err != nil {
		return err
	}
	n, err := s.shards(ctx)
	if err != nil {
		return err
	}
	return conflictIfNone(s.claim(ctx, []outbox.Slot{r.Slot}, func(it item, unchanged condition) []types.TransactWriteItem {
		old := it.shelved()
		m := old
		m.Label, m.Version = r.Label, old.Version+1
		actions := s.putOnShelf(n, m, it.number(attrPosition), unchanged)
		for _, k := range n.listingKeys(old) {
			if !slices.Contains(n.listingKeys(m), k) {
				actions = append(actions, s.remove(k, condition{}))
			}
		}
		return actions
	}))
}

// Requeue implements [outbox.Shelf].
func (s *Store) Requeue(ctx context.Context, r outbox.SlotsRequest) (moved int, err error) {
	n, err := s.shards(ctx)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(r.Slots, batchSize) {
		made, err := s.requeueBatch(ctx, n, batch)
		if moved += made; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (s *Store) requeueBatch(ctx context.Context, n shards, slots []outbox.Slot) (int, error) {
	found, err := s.getShelved(ctx, slots)
	if err != nil {
		return 0, err
	}
	tail := s.newTail()
	if err := s.readTails(ctx, n, tail, mapped(found, item.message)); err != nil {
		return 0, err
	}
	return s.apply(ctx, movesOf(found, func(it item, unchanged condition) []types.TransactWriteItem {
		m := it.shelved()
		m.DeliverAt = time.Time{}
		// At its old position it would have its old dedup token, and a late Ack would delete it.
		tail.keepAfter(n.partitionOf(m.Message), it.number(attrPosition))
		return append(s.takeOffShelf(n, m, unchanged), s.put(tail.next(n, m.Message), condition{}))
	}))
}

// Discard implements [outbox.Shelf].
func (s *Store) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	n, err := s.shards(ctx)
	if err != nil {
		return 0, err
	}
	return countInParallel(ctx, r.Slots, func(ctx context.Context, batch []outbox.Slot) (int, error) {
		return s.claim(ctx, batch, func(it item, unchanged condition) []types.TransactWriteItem {
			return s.takeOffShelf(n, it.shelved(), unchanged)
		})
	})
}

// shelfPlan returns the actions on a shelved message, one of which must have the condition.
type shelfPlan func(it item, unchanged condition) []types.TransactWriteItem

// claim makes a move of each of a batch of messages that is at its slot's version, and counts them.
func (s *Store) claim(ctx context.Context, slots []outbox.Slot, plan shelfPlan) (int, error) {
	found, err := s.getShelved(ctx, slots)
	if err != nil {
		return 0, err
	}
	return s.apply(ctx, movesOf(found, plan))
}

// getShelved returns, in order, those of a batch of messages that are at their slots' versions.
func (s *Store) getShelved(ctx context.Context, slots []outbox.Slot) (current []item, err error) {
	found, err := s.getBatch(ctx, mapped(slots, func(slot outbox.Slot) key { return shelfKey(slot.ShelfID) }))
	if err != nil {
		return nil, err
	}
	for _, slot := range distinct(slots) {
		if it := found[shelfKey(slot.ShelfID)]; it != nil && it.number(attrVersion) == slot.Version {
			current = append(current, it)
		}
	}
	return current, nil
}

func movesOf(shelved []item, plan shelfPlan) []move {
	return mapped(shelved, func(it item) move {
		return move{plan(it, ifUnchanged(it)), it.size() + maxCardsBytes}
	})
}

// putOnShelf keeps the position that the message had in the queue, which is 0 if it had none.
func (s *Store) putOnShelf(n shards, m outbox.Shelved, position int64, c condition) []types.TransactWriteItem {
	whole := shelvedItem(shelfKey(m.ShelfID), m)
	whole[attrStamp], whole[attrPosition] = text(rand.Text()), number(position)
	actions := []types.TransactWriteItem{s.put(whole, c)}
	for _, card := range n.cardKeys(m) {
		actions = append(actions, s.put(shelvedItem(card, withoutContent(m)), condition{}))
	}
	if m.Chain != "" {
		actions = append(actions, s.put(linkItem(m, whole[attrStamp]), condition{}))
	}
	return actions
}

func (s *Store) takeOffShelf(n shards, m outbox.Shelved, c condition) []types.TransactWriteItem {
	actions := []types.TransactWriteItem{s.remove(shelfKey(m.ShelfID), c)}
	for _, k := range n.listingKeys(m) {
		actions = append(actions, s.remove(k, condition{}))
	}
	if m.Fingerprint != "" {
		actions = append(actions, s.remove(guardKey(m.Fingerprint), condition{}))
	}
	return actions
}

func countInParallel[T any](ctx context.Context, all []T, f func(context.Context, []T) (int, error)) (int, error) {
	var total atomic.Int64
	err := inParallel(ctx, batches(all), func(ctx context.Context, batch []T) error {
		n, err := f(ctx, batch)
		total.Add(int64(n))
		return err
	})
	return int(total.Load()), err
}

func conflictIfNone(made int, err error) error {
	if err == nil && made == 0 {
		return outbox.ErrConflict
	}
	return err
}

// states are those whose cards a listing of the whole shelf reads.
func states() []outbox.State {
	return []outbox.State{outbox.Scheduled, outbox.Dead, outbox.Quarantined, outbox.Waiting, outbox.Dispatched}
}

func checkState(state outbox.State) error {
	if !slices.Contains(states(), state) {
		return fmt.Errorf("dynamodb: the state is %q, but must be one of %q", state, states())
	}
	return nil
}
