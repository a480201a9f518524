package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// shelf has the shelved messages, and their indexes.
type shelf struct {
	byID map[string]*outbox.Shelved
	// chains has each chain's messages in the order of their shelf ids. None is empty.
	chains       map[string][]*outbox.Shelved
	fingerprints map[string]bool
}

func newShelf() shelf {
	return shelf{byID: make(map[string]*outbox.Shelved), chains: make(map[string][]*outbox.Shelved), fingerprints: make(map[string]bool)}
}

func (s *shelf) add(m *outbox.Shelved) {
	s.byID[m.ShelfID] = m
	if m.Fingerprint != "" {
		s.fingerprints[m.Fingerprint] = true
	}
	if m.Chain != "" {
		s.chains[m.Chain] = slices.Insert(s.chains[m.Chain], s.placeInChain(m), m)
	}
}

func (s *shelf) remove(m *outbox.Shelved) {
	delete(s.byID, m.ShelfID)
	delete(s.fingerprints, m.Fingerprint)
	if chain := s.chains[m.Chain]; len(chain) > 1 {
		i := s.placeInChain(m)
		s.chains[m.Chain] = slices.Delete(chain, i, i+1)
	} else {
		delete(s.chains, m.Chain)
	}
}

func (s *shelf) placeInChain(m *outbox.Shelved) int {
	i, _ := slices.BinarySearchFunc(s.chains[m.Chain], m, byShelfID)
	return i
}

func byShelfID(a, b *outbox.Shelved) int { return cmp.Compare(a.ShelfID, b.ShelfID) }

// find returns at least the first q.Limit matches, in order.
func (s *shelf) find(q *outbox.ShelfQuery) (found []*outbox.Shelved) {
	switch chain := s.chains[q.Chain]; {
	case len(q.FirstOf) > 0:
		for _, name := range q.FirstOf {
			if chain := s.chains[name]; chain != nil {
				found = append(found, chain[0])
			}
		}
		return found
	case q.Chain != "" && q.Backward:
		found = slices.Clone(chain[max(len(chain)-q.Limit, 0):])
		slices.Reverse(found)
		return found
	case q.Chain != "":
		return chain
	}
	for _, m := range s.byID {
		if storekit.Matches(q, m) {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, func(a, b *outbox.Shelved) int {
		if !q.DueBy.IsZero() && !a.Due.Equal(b.Due) {
			return a.Due.Compare(b.Due)
		}
		return byShelfID(a, b)
	})
	return found
}

// Shelve implements [outbox.Shelf].
func (s *Store) Shelve(ctx context.Context, r outbox.ShelveRequest) (moved int, err error) {
	err = s.locked(ctx, func() error {
		for _, move := range r.Moves {
			if s.shelf.byID[move.ShelfID] != nil {
				continue
			}
			if e := s.dequeue(r.Topic, move.Handle); e != nil {
				s.shelf.add(&outbox.Shelved{Slot: outbox.Slot{ShelfID: move.ShelfID, Version: 1}, Label: move.Label, Message: e.Message})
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
		if s.shelf.byID[m.ShelfID] != nil || s.shelf.fingerprints[m.Fingerprint] {
			return outbox.ErrConflict
		}
		m.Version, m.Message = 1, clone(m.Message)
		s.shelf.add(&m)
		return nil
	})
}

// ListShelved implements [outbox.Shelf].
func (s *Store) ListShelved(ctx context.Context, q outbox.ShelfQuery) (list []outbox.Shelved, err error) {
	err = s.locked(ctx, func() error {
		found := s.shelf.find(&q)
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
		for _, m := range s.shelf.byID {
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
		m := s.shelf.byID[r.Slot.ShelfID]
		if m == nil || m.Slot != r.Slot {
			return outbox.ErrConflict
		}
		s.shelf.remove(m)
		m.Label = r.Label
		m.Version++
		s.shelf.add(m)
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
			if m := s.shelf.byID[slot.ShelfID]; m != nil && m.Slot == slot {
				s.shelf.remove(m)
				each(m.Message)
				n++
			}
		}
		return nil
	})
	return n, err
}
