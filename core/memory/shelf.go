package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Shelve implements [outbox.Shelf].
func (s *Store) Shelve(ctx context.Context, r outbox.ShelveRequest) (moved int, err error) {
	err = s.locked(ctx, func() error {
		for _, move := range r.Moves {
			if s.shelf[move.ShelfID] != nil {
				continue
			}
			if e := s.dequeue(r.Topic, move.Handle); e != nil {
				s.shelf[move.ShelfID] = &outbox.Shelved{
					Slot: outbox.Slot{ShelfID: move.ShelfID, Version: 1}, Label: move.Label, Message: e.Message,
				}
				moved++
			}
		}
		return nil
	})
	return moved, err
}

// PutShelved implements [outbox.Shelf].
func (s *Store) PutShelved(ctx context.Context, m outbox.Shelved) error {
	return s.locked(ctx, func() error {
		if s.shelf[m.ShelfID] != nil {
			return outbox.ErrConflict
		}
		m.Version, m.Message = 1, clone(m.Message)
		s.shelf[m.ShelfID] = &m
		return nil
	})
}

// ListShelved implements [outbox.Shelf].
func (s *Store) ListShelved(ctx context.Context, q outbox.ShelfQuery) (list []outbox.Shelved, err error) {
	err = s.locked(ctx, func() error {
		var found []*outbox.Shelved
		for _, m := range s.shelf {
			if storekit.Matches(&q, m) {
				found = append(found, m)
			}
		}
		slices.SortFunc(found, func(a, b *outbox.Shelved) int {
			if !q.DueBy.IsZero() && !a.Due.Equal(b.Due) {
				return a.Due.Compare(b.Due)
			}
			return cmp.Compare(a.ShelfID, b.ShelfID)
		})
		for _, stored := range found[:min(len(found), q.Limit)] {
			m := *stored
			if !q.Content {
				m.Body, m.Headers = nil, nil
			}
			m.Message = clone(m.Message)
			list = append(list, m)
		}
		return nil
	})
	return list, err
}

// CountShelved implements [outbox.Shelf].
func (s *Store) CountShelved(ctx context.Context, q outbox.TallyQuery) (tallies []outbox.Tally, err error) {
	counts := make(map[outbox.Tally]int)
	err = s.locked(ctx, func() error {
		for _, m := range s.shelf {
			if m.State == q.State && q.Limit > 0 {
				counts[outbox.Tally{Subscription: m.Subscription, Topic: m.Topic}]++
				q.Limit--
			}
		}
		return nil
	})
	for tally, count := range counts {
		tally.Count = count
		tallies = append(tallies, tally)
	}
	return tallies, err
}

// Relabel implements [outbox.Shelf].
func (s *Store) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	return s.locked(ctx, func() error {
		m := s.shelf[r.Slot.ShelfID]
		if m == nil || m.Slot != r.Slot {
			return outbox.ErrConflict
		}
		m.Label = r.Label
		m.Version++
		return nil
	})
}

// Requeue implements [outbox.Shelf].
func (s *Store) Requeue(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	return s.unshelve(ctx, r.Slots, func(m outbox.Message) {
		m.DeliverAt = time.Time{}
		s.enqueue(s.newEntry(m))
	})
}

// Discard implements [outbox.Shelf].
func (s *Store) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	return s.unshelve(ctx, r.Slots, func(outbox.Message) {})
}

func (s *Store) unshelve(ctx context.Context, slots []outbox.Slot, each func(outbox.Message)) (n int, err error) {
	err = s.locked(ctx, func() error {
		for _, slot := range slots {
			if m := s.shelf[slot.ShelfID]; m != nil && m.Slot == slot {
				delete(s.shelf, slot.ShelfID)
				each(m.Message)
				n++
			}
		}
		return nil
	})
	return n, err
}
