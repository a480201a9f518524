package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	maxRead      = 2000
	maxReadBytes = 4 << 20
	// keysAtOnce is a page of the walk over a topic's keys, and pagesPerTurn how far a turn walks.
	keysAtOnce   = 250
	pagesPerTurn = 8
	// A read by key takes a key's share of so many windows of messages, and at least minPerKey.
	stockPerWant, minPerKey = 8, 4
)

// reader fills the stock. It reads by position, which is cheapest. If that brings too few keys, as when
// the head of the topic is one key's backlog or another process's share, it also reads by key.
type reader struct {
	source Source
	keys   outbox.KeyReader // nil if the store isn't one
	opts   Options
	stock  *stock
	// want is how many keys should be in stock.
	want int
	// cursor is where the walk over the keys has got to. It only finds keys: each is read from its own head.
	cursor string
}

// turn is what some reads have brought.
type turn struct {
	// added is how many more messages there are to lend, of so many rows that were read.
	added, rows int
	// newGroups is how many groups had none in stock before.
	newGroups int
	// unfinished is set if another turn would look where this one didn't.
	unfinished bool
}

// page is what one read found.
type page struct {
	groups []outbox.Group
	// cut is set if the store has more, and scheduled if some of the page has moved to the shelf.
	cut, scheduled bool
}

// topUp reads more of the keys that have run out, and nothing else.
func (r *reader) topUp(ctx context.Context) error {
	for groups := range slices.Chunk(r.stock.takeDrained(), keysAtOnce) {
		if err := r.readGroups(ctx, groups, new(turn)); err != nil {
			return err
		}
	}
	return nil
}

// search looks for messages of any key.
func (r *reader) search(ctx context.Context) (t turn, err error) {
	l := r.stock.levels()
	drained := r.stock.takeDrained()
	r.stock.beginSearch()
	// The page has what is lent already, and other processes' shares. It grows while reads are used up.
	limit := min((l.lent+max(r.want, 4*l.lentSinceRead))*slotCount/max(l.slots, 1), max(maxRead, 2*r.want))
	head, err := r.head(ctx, outbox.HeadQuery{Limit: limit}, &t)
	if err != nil || !head.cut {
		r.cursor = ""
		return t, err
	}
	t.unfinished = t.newGroups > 0 || head.scheduled
	if r.stock.levels().groups >= r.want {
		return t, nil
	}
	if r.keys == nil {
		return t, r.stepOver(ctx, head.groups, &t)
	}
	return t, r.readByKey(ctx, drained, &t)
}

// stepOver reads on behind the groups that filled a page, in a store that can't read by key.
func (r *reader) stepOver(ctx context.Context, seen []outbox.Group, t *turn) error {
	for len(seen) <= outbox.MaxSelection && r.stock.levels().groups < r.want {
		p, err := r.head(ctx, outbox.HeadQuery{Limit: maxRead, Without: outbox.Select(seen)}, t)
		if err != nil || !p.cut || len(p.groups) == 0 {
			return err
		}
		seen = append(seen, p.groups...)
	}
	return nil
}

func (r *reader) readByKey(ctx context.Context, drained []outbox.Group, t *turn) error {
	store, list := r.keys, outbox.ListQuery{Topic: r.source.Topic, Limit: keysAtOnce}
	timed, err := store.Timed(ctx, list) // a read by key leaves these out
	if err != nil {
		return fmt.Errorf("list scheduled messages: %w", err)
	}
	if err := r.source.shelveScheduled(ctx, timed); err != nil {
		return err
	}
	newest, err := store.Newest(ctx, list) // so that live traffic needn't wait for a long walk
	if err != nil {
		return fmt.Errorf("list the newest messages: %w", err)
	}
	groups := slices.Concat(drained[:min(len(drained), keysAtOnce)], newest)
	for range pagesPerTurn {
		keys, err := store.Keys(ctx, outbox.KeysQuery{Topic: r.source.Topic, After: r.cursor, Limit: keysAtOnce})
		if err != nil {
			return fmt.Errorf("list keys: %w", err)
		}
		if err := r.readGroups(ctx, append(groups, keys.Groups...), t); err != nil {
			return err
		}
		if groups, r.cursor = nil, keys.Next; r.cursor == "" || r.stock.levels().groups >= r.want {
			break
		}
	}
	t.unfinished = t.unfinished || r.cursor != "" || len(timed) > 0
	return nil
}

func (r *reader) readGroups(ctx context.Context, groups []outbox.Group, t *turn) error {
	if groups = distinct(r.stock.wanted(groups)); len(groups) == 0 {
		return nil
	}
	// Blocked keys are left out beforehand too, so that their bodies aren't read again on each walk.
	firsts, err := r.blocked(ctx, groups)
	if err != nil {
		return err
	}
	if groups = slices.DeleteFunc(groups, func(g outbox.Group) bool { _, ok := firsts[g]; return ok }); len(groups) == 0 {
		return nil
	}
	perKey := max(stockPerWant*r.want/max(len(groups), r.stock.levels().groups), minPerKey)
	p, err := r.head(ctx, outbox.HeadQuery{Limit: perKey*len(groups) + 1, Only: outbox.Select(groups), PerKey: perKey}, t)
	if p.cut { // by the size of the bodies
		r.stock.markDrained(slices.DeleteFunc(groups, func(g outbox.Group) bool { return slices.Contains(p.groups, g) }))
	}
	return err
}

// head makes one read, and puts what is ours in stock.
func (r *reader) head(ctx context.Context, q outbox.HeadQuery, t *turn) (p page, err error) {
	r.stock.beginRead()
	q.Topic, q.MaxBytes = r.source.Topic, maxReadBytes
	read := window.Read{At: time.Now(), PerKey: q.PerKey}
	found, err := r.source.Store.Head(ctx, q)
	for err == nil && len(found.Entries) == 0 && found.NextSize > q.MaxBytes {
		q.MaxBytes = found.NextSize
		found, err = r.source.Store.Head(ctx, q)
	}
	if err != nil {
		return p, fmt.Errorf("read messages: %w", err)
	}
	read.At = time.Now() // or nothing from a store that takes a second to answer would ever be lent
	t.rows += len(found.Entries)
	p = page{groups: groupsOf(found.Entries), cut: len(found.Entries) == q.Limit || found.NextSize > 0}

	var timed []outbox.Timed
	read.Entries = slices.DeleteFunc(r.stock.ours(found.Entries), func(e outbox.Entry) bool {
		if !e.DeliverAt.IsZero() {
			timed = append(timed, outbox.Timed{Handle: e.Handle(), DeliverAt: e.DeliverAt})
		}
		return !e.DeliverAt.IsZero()
	})
	// This comes after the read. A message is parked before it is deleted, so one of the two sees it.
	firsts, err := r.blocked(ctx, groupsOf(read.Entries))
	if err != nil {
		return p, err
	}
	read.Cut, p.scheduled = p.cut, len(timed) > 0
	added, newGroups := r.stock.fill(read,
		func(g outbox.Group) bool { _, ok := firsts[g]; return ok },
		func(e *outbox.Entry) bool {
			first := firsts[e.Handle().Group()]
			return first.ID == e.ID && first.Fingerprint == parking.Fingerprint(first.Subscription, &e.Message)
		})
	t.added, t.newGroups = t.added+added, t.newGroups+newGroups
	return p, r.source.shelveScheduled(ctx, timed)
}

// blocked returns the first parked message of each of the groups that has one.
func (r *reader) blocked(ctx context.Context, groups []outbox.Group) (map[outbox.Group]outbox.Shelved, error) {
	lot := r.opts.Parked
	if lot == nil {
		return nil, nil
	}
	chains, byChain := make([]string, 0, len(groups)), make(map[string]outbox.Group, len(groups))
	for _, g := range groups {
		if chain := parking.ChainOf(lot.Subscription, r.source.Topic, g.Key); chain != "" {
			chains, byChain[chain] = append(chains, chain), g
		}
	}
	firsts, err := lot.Firsts(ctx, chains)
	if err != nil {
		return nil, fmt.Errorf("look for parked messages: %w", err)
	}
	byGroup := make(map[outbox.Group]outbox.Shelved, len(firsts))
	for chain, first := range firsts {
		byGroup[byChain[chain]] = first
		r.opts.Blocked(&first)
	}
	return byGroup, nil
}

func groupsOf(entries []outbox.Entry) []outbox.Group {
	groups := make([]outbox.Group, len(entries))
	for i := range entries {
		groups[i] = entries[i].Handle().Group()
	}
	return distinct(groups)
}

func distinct(groups []outbox.Group) []outbox.Group {
	seen := make(map[outbox.Group]bool, len(groups))
	return slices.DeleteFunc(groups, func(g outbox.Group) (again bool) {
		again, seen[g] = seen[g], true
		return again
	})
}
