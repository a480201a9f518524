package storetest

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// misreads alters each query of the shelf.
type misreads struct {
	*memory.Store
	alter func(*outbox.ShelfQuery)
}

func (s misreads) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	s.alter(&q)
	return s.Store.ListShelved(ctx, q)
}

func misreading(alter func(*outbox.ShelfQuery)) func(*memory.Store) outbox.Store {
	return func(s *memory.Store) outbox.Store { return misreads{s, alter} }
}

// misputs alters each message that is put on the shelf.
type misputs struct {
	*memory.Store
	alter func(*outbox.Shelved)
}

func (s misputs) PutShelved(ctx context.Context, m outbox.Shelved) error {
	s.alter(&m)
	return s.Store.PutShelved(ctx, m)
}

func misputting(alter func(*outbox.Shelved)) func(*memory.Store) outbox.Store {
	return func(s *memory.Store) outbox.Store { return misputs{s, alter} }
}

type reversesAfterLimit struct{ *memory.Store }

func (s reversesAfterLimit) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	if !q.Backward {
		return s.Store.ListShelved(ctx, q)
	}
	q.Backward = false
	return reversed(s.Store.ListShelved(ctx, q))
}

// keepsChain takes an empty chain in a new label for no change.
type keepsChain struct{ *memory.Store }

func (s keepsChain) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	if old, _ := s.ListShelved(ctx, outbox.ShelfQuery{ShelfID: r.Slot.ShelfID, Limit: 1}); len(old) > 0 && r.Label.Chain == "" {
		r.Label.Chain = old[0].Chain
	}
	return s.Store.Relabel(ctx, r)
}

// claimsFingerprints notes each fingerprint apart from its message, and never frees one.
type claimsFingerprints struct {
	*memory.Store
	emptyToo bool
	taken    sync.Map
}

func (s *claimsFingerprints) PutShelved(ctx context.Context, m outbox.Shelved) error {
	if _, taken := s.taken.LoadOrStore(m.Fingerprint, true); taken && (m.Fingerprint != "" || s.emptyToo) {
		return outbox.ErrConflict
	}
	return s.Store.PutShelved(ctx, m)
}

// looksThenPuts has no unique index.
type looksThenPuts struct{ *memory.Store }

func (s looksThenPuts) PutShelved(ctx context.Context, m outbox.Shelved) error {
	all, _ := s.ListShelved(ctx, outbox.ShelfQuery{Limit: math.MaxInt})
	if slices.ContainsFunc(all, func(other outbox.Shelved) bool { return other.ID == m.ID }) {
		return outbox.ErrConflict
	}
	gap()
	m.Fingerprint = ""
	return s.Store.PutShelved(ctx, m)
}

func TestBrokenChainsAreCaught(t *testing.T) {
	const listed = "Chains/a chain is listed from either end"
	wantCaught(t, []brokenStore{
		{"stores no chain", misputting(func(m *outbox.Shelved) { m.Chain = "" }), listed, "has its own messages"},
		{"ignores Chain", misreading(func(q *outbox.ShelfQuery) { q.Chain = "" }), listed, "by Chain"},
		{"ignores Backward", misreading(func(q *outbox.ShelfQuery) { q.Backward = false }), listed, "Backward"},
		{"reverses after the limit", func(s *memory.Store) outbox.Store { return reversesAfterLimit{s} }, listed, "keeps the end of a chain"},
		{
			"ignores FirstOf", misreading(func(q *outbox.ShelfQuery) { q.FirstOf = nil }),
			"Chains/FirstOf finds the first of each", "the lowest shelf id of each chain",
		},
		{
			"FirstOf gives no content", misreading(func(q *outbox.ShelfQuery) { q.Content = q.Content && q.FirstOf == nil }),
			"Chains/FirstOf finds the first of each", "where Content is true",
		},
		{
			"FirstOf stops at a hundred", misreading(func(q *outbox.ShelfQuery) { q.FirstOf = q.FirstOf[:min(len(q.FirstOf), 100)] }),
			"Chains/FirstOf takes as many as MaxChains", "every chain that it is given",
		},
		{
			"Relabel can't empty a chain", func(s *memory.Store) outbox.Store { return keepsChain{s} },
			"Chains/Relabel moves a message out of a chain and into one", "Relabel replaces the chain",
		},
		{
			"no due time is stored as a time", misputting(func(m *outbox.Shelved) { m.Due = at(1) }),
			"Chains/waiting messages are listed, and never due", "never due",
		},
		{
			"stores no fingerprint", misputting(func(m *outbox.Shelved) { m.Fingerprint = "" }),
			"Fingerprints/a second copy is refused", "refuses a fingerprint that is taken",
		},
		{
			"a refused put claims its fingerprint", func(s *memory.Store) outbox.Store { return &claimsFingerprints{Store: s} },
			"Fingerprints/a second copy is refused", "only a refused message had",
		},
		{
			"never frees a fingerprint", func(s *memory.Store) outbox.Store { return &claimsFingerprints{Store: s} },
			"Fingerprints/one is free again once its message has left", "free again after Discard",
		},
		{
			"looks for a copy and then puts", func(s *memory.Store) outbox.Store { return looksThenPuts{s} },
			"Fingerprints/one of many copies at once is kept", "only one succeeds",
		},
		{
			"an empty fingerprint is unique too", func(s *memory.Store) outbox.Store { return &claimsFingerprints{Store: s, emptyToo: true} },
			"Fingerprints/any number of messages have none", "one more message with no fingerprint",
		},
	})
}
