package storetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Each type here is the memory store with one mistake that a real store could make.

// gap stands for the time between two statements that should have been one.
func gap() { time.Sleep(time.Millisecond) }

func everything(ctx context.Context, s *memory.Store, topic string) []outbox.Entry {
	page, _ := s.Head(ctx, outbox.HeadQuery{Topic: topic, Limit: math.MaxInt, MaxBytes: math.MaxInt})
	return page.Entries
}

type newestFirst struct{ *memory.Store }

// Head returns the tail, though in rising order.
func (s newestFirst) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	limit := q.Limit
	q.Limit = math.MaxInt
	page, err := s.Store.Head(ctx, q)
	page.Entries = page.Entries[max(0, len(page.Entries)-limit):]
	return page, err
}

type ignoresLeftOutKeys struct{ *memory.Store }

func (s ignoresLeftOutKeys) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	q.Without.Keys = nil
	return s.Store.Head(ctx, q)
}

type filtersAfterLimit struct{ *memory.Store }

func (s filtersAfterLimit) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	without := q.Without
	q.Without = outbox.Selection{}
	page, err := s.Store.Head(ctx, q)
	page.Entries = filter(page.Entries, func(e outbox.Entry) bool { return !selects(without, e) })
	return page, err
}

type positionsSelectKeyed struct{ *memory.Store }

func (s positionsSelectKeyed) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := s.Store.Head(ctx, q)
	page.Entries = filter(page.Entries, func(e outbox.Entry) bool { return !slices.Contains(q.Without.Positions, e.Position) })
	return page, err
}

type neverSetsNextSize struct{ *memory.Store }

func (s neverSetsNextSize) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := s.Store.Head(ctx, q)
	return outbox.Page{Entries: page.Entries}, err
}

type swallowsCancellation struct{ *memory.Store }

func (s swallowsCancellation) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, _ := s.Store.Head(ctx, q)
	return page, nil
}

type readsNoSnapshot struct{ *memory.Store }

// Head scans on from where its first look ended.
func (s readsNoSnapshot) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := s.Store.Head(ctx, q)
	if n := len(page.Entries); n > 0 {
		gap()
		passed := page.Entries[n-1].Position
		page.Entries = append(page.Entries, filter(everything(ctx, s.Store, q.Topic), func(e outbox.Entry) bool { return e.Position > passed })...)
	}
	return page, err
}

// readsTwice is the same store, mended by the two-read rule.
type readsTwice struct{ *memory.Store }

func (s readsTwice) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	return storekit.ReadTwice(ctx, q, func(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
		scanned, err := readsNoSnapshot(s).Head(ctx, outbox.HeadQuery{Topic: q.Topic, Limit: math.MaxInt32, MaxBytes: math.MaxInt32})
		pager := storekit.NewPager(q)
		for _, e := range scanned.Entries {
			if !pager.Offer(e) {
				break
			}
		}
		return pager.Page(), err
	})
}

// keepsCursor reads only beyond the last position that was acknowledged.
type keepsCursor struct {
	*memory.Store
	cursor atomic.Int64
}

func (s *keepsCursor) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	limit := q.Limit
	q.Limit = math.MaxInt
	page, err := s.Store.Head(ctx, q)
	beyond := filter(page.Entries, func(e outbox.Entry) bool { return e.Position > s.cursor.Load() })
	page.Entries = beyond[:min(limit, len(beyond))]
	return page, err
}

func (s *keepsCursor) Ack(ctx context.Context, r outbox.AckRequest) error {
	for _, h := range r.Handles {
		s.cursor.Store(max(s.cursor.Load(), h.Position))
	}
	return s.Store.Ack(ctx, r)
}

// acksLoosely takes a handle to name every message that it matches in one respect.
type acksLoosely struct {
	*memory.Store
	match func(a, b outbox.Handle) bool
}

func (s acksLoosely) Ack(ctx context.Context, r outbox.AckRequest) error {
	named := r.Handles
	r.Handles = filter(handles(everything(ctx, s.Store, r.Topic)), func(stored outbox.Handle) bool {
		return slices.ContainsFunc(named, func(h outbox.Handle) bool { return s.match(h, stored) })
	})
	return s.Store.Ack(ctx, r)
}

// collatesTopics reads together the topics that a collation holds equal.
type collatesTopics struct {
	*memory.Store
	collate func(string) string
}

func (s collatesTopics) Head(ctx context.Context, q outbox.HeadQuery) (page outbox.Page, err error) {
	topics, err := s.Topics(ctx, outbox.TopicsQuery{})
	for _, stored := range topics {
		if s.collate(stored) == s.collate(q.Topic) {
			page.Entries = append(page.Entries, everything(ctx, s.Store, stored)...)
		}
	}
	return page, err
}

// shelvesInSteps writes to the shelf and deletes from the queue in separate transactions.
type shelvesInSteps struct {
	*memory.Store
	deleteFirst bool
}

func (s shelvesInSteps) Shelve(ctx context.Context, r outbox.ShelveRequest) (moved int, err error) {
	entries := everything(ctx, s.Store, r.Topic)
	for _, move := range r.Moves {
		i := slices.Index(handles(entries), move.Handle)
		if i < 0 {
			continue
		}
		first := func() error {
			return s.PutShelved(ctx, outbox.Shelved{Slot: firstSlot(move.ShelfID), Label: move.Label, Message: entries[i].Message})
		}
		second := func() error {
			return s.Ack(ctx, outbox.AckRequest{Topic: r.Topic, Handles: []outbox.Handle{move.Handle}})
		}
		if s.deleteFirst {
			first, second = second, first
		}
		if err := first(); err != nil {
			return moved, err
		}
		gap()
		if err := second(); err != nil {
			return moved, err
		}
		moved++
	}
	return moved, nil
}

type requeuesByShelfID struct{ *memory.Store }

func (s requeuesByShelfID) Requeue(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	r.Slots = slices.SortedFunc(slices.Values(r.Slots), func(a, b outbox.Slot) int { return strings.Compare(a.ShelfID, b.ShelfID) })
	return s.Store.Requeue(ctx, r)
}

type countsBeforeDiscarding struct{ *memory.Store }

func (s countsBeforeDiscarding) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	list, _ := s.ListShelved(ctx, outbox.ShelfQuery{Limit: math.MaxInt})
	gap()
	_, err := s.Store.Discard(ctx, r)
	return len(r.Slots) - len(subtract(r.Slots, slots(list))), err
}

type listsWithoutOwner struct{ *memory.Store }

// ListShelved takes an empty subscription for no filter.
func (s listsWithoutOwner) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	if q.Subscription != nil && *q.Subscription == "" {
		q.Subscription = nil
	}
	return s.Store.ListShelved(ctx, q)
}

// swapsLoosely reads the stored version, and overwrites the record if accept says so.
type swapsLoosely struct {
	*memory.Store
	accept func(stored, old int64) bool
}

func (s swapsLoosely) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	version := func() int64 {
		stored, _ := s.GetRecord(ctx, outbox.RecordQuery{Name: r.Record.Name})
		return stored.Version
	}
	if !s.accept(version(), r.Old) {
		return outbox.ErrConflict
	}
	gap()
	for {
		if err := s.Store.SwapRecord(ctx, outbox.SwapRequest{Record: r.Record, Old: version()}); !errors.Is(err, outbox.ErrConflict) {
			return err
		}
	}
}

type forgetsRecords struct{ *memory.Store }

func (forgetsRecords) SwapRecord(context.Context, outbox.SwapRequest) error { return nil }

type prefixIsPattern struct{ *memory.Store }

func (s prefixIsPattern) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	q.Prefix, _, _ = strings.Cut(q.Prefix, "%")
	return s.Store.ListRecords(ctx, q)
}

type neverHints struct{ *memory.Store }

func (neverHints) Watch(ctx context.Context, _ func(string)) { <-ctx.Done() }
