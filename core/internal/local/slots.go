package local

import (
	"context"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// slotCount is how many shares a topic's keys fall into, and so the most processes that can have one.
	slotCount = 256
	// A member raises its count of beats each beatEvery. One whose count stands still for memberTTL is dead.
	beatEvery = 2 * time.Second
	memberTTL = 6 * time.Second
)

type slotSet [slotCount]bool

func (s *slotSet) count() (n int) {
	for _, has := range s {
		if has {
			n++
		}
	}
	return n
}

// slotOf must be the same in every process. Messages without a key are dealt out in turn.
func slotOf(g outbox.Group) int {
	if g.Key == "" {
		return int(g.Position % slotCount)
	}
	return int(crc32.ChecksumIEEE([]byte(g.Key)) % slotCount)
}

// roster is the record of the processes that read a topic, by their ids.
type roster map[string]member

type member struct {
	Beats int64   `json:"beats"`
	Slots []uint8 `json:"slots"`
}

// membership is one process's place in a roster. It compares no clocks: each member times the others by its own.
type membership struct {
	store outbox.Records
	name  string
	id    string

	beatAt time.Time
	seen   map[string]sighting
	// leaving has the slots that are still ours only until their messages in hand are done.
	leaving slotSet
}

// sighting is when a member's count of beats was first seen at this value.
type sighting struct {
	beats int64
	at    time.Time
}

func newMembership(source Source) *membership {
	return &membership{store: source.Store, name: "readers/" + source.Topic, id: outbox.NewID()}
}

// tend beats, buries the dead, and moves toward an even share. It returns the slots that are ours, and
// those of them to go on serving. A slot is given up in a later call, once it is no longer busy.
func (m *membership) tend(ctx context.Context, busy slotSet) (own, serve slotSet, err error) {
	err = record.Retry(func() error {
		began := time.Now()
		r, err := record.Get[roster](ctx, m.store, m.name)
		if err != nil {
			return err
		}
		members := m.living(r.Value, began)
		self, wasMember := members[m.id]
		members[m.id] = self
		slots, surplus := m.share(members, busy)
		if !wasMember || len(members) != len(r.Value) || !slices.Equal(slots, self.Slots) || time.Since(m.beatAt) >= beatEvery {
			members[m.id] = member{Beats: self.Beats + 1, Slots: slots}
			if _, err := record.Swap(ctx, m.store, m.name, r.Version, members); err != nil {
				return err
			}
			m.beatAt = began
		}
		own, serve, m.leaving = setOf(slots), setOf(slots[:len(slots)-surplus]), setOf(slots[len(slots)-surplus:])
		return nil
	})
	return own, serve, err
}

// living returns the members whose beats have moved lately, as of a read that began at that time.
func (m *membership) living(stored roster, began time.Time) roster {
	members, seen := make(roster, len(stored)+1), make(map[string]sighting, len(stored))
	for id, other := range stored {
		s, ok := m.seen[id]
		if !ok || s.beats != other.Beats {
			s = sighting{beats: other.Beats, at: time.Now()}
		}
		if seen[id] = s; id == m.id || began.Sub(s.at) < memberTTL {
			members[id] = other
		}
	}
	m.seen = seen
	return members
}

// share returns the slots that we should have now, of which so many at the end are over our share.
func (m *membership) share(members roster, busy slotSet) (slots []uint8, surplus int) {
	fair := slotCount / len(members)
	if slices.Index(slices.Sorted(maps.Keys(members)), m.id) < slotCount%len(members) {
		fair++
	}
	var taken slotSet
	for _, other := range members {
		for _, slot := range other.Slots {
			taken[slot] = true
		}
	}
	for i, slot := range members[m.id].Slots {
		if i < fair || !m.leaving[slot] || busy[slot] {
			slots = append(slots, slot)
		}
	}
	for slot := 0; slot < slotCount && len(slots) < fair; slot++ {
		if !taken[slot] {
			slots = append(slots, uint8(slot))
		}
	}
	return slots, max(len(slots)-fair, 0)
}

// leave frees our slots at once. If it fails, the others wait out memberTTL.
func (m *membership) leave(ctx context.Context) error {
	return record.Retry(func() error {
		r, err := record.Get[roster](ctx, m.store, m.name)
		if _, isMember := r.Value[m.id]; err != nil || !isMember {
			return err
		}
		if delete(r.Value, m.id); len(r.Value) == 0 {
			return record.Delete(ctx, m.store, m.name, r.Version)
		}
		_, err = record.Swap(ctx, m.store, m.name, r.Version, r.Value)
		return err
	})
}

func setOf(slots []uint8) (set slotSet) {
	for _, slot := range slots {
		set[slot] = true
	}
	return set
}
