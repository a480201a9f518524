package dynamodb

import (
	"cmp"
	"context"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// ListShelved implements [outbox.Shelf]. It reads cards, which each move writes in its own
// transaction: an index would lag.
func (s *Store) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	q.Since = q.Since.Truncate(time.Microsecond) // as the stored times are
	if q.ShelfID != "" {
		return s.listOne(ctx, q)
	}
	n, err := s.shards(ctx)
	if err != nil {
		return nil, err
	}
	if q.Chain != "" || len(q.FirstOf) > 0 {
		return s.listChains(ctx, q)
	}
	var (
		list, cards []outbox.Shelved
		contentErr  error
		seen        = make(map[string]bool) // one that is being relabelled can show in two places
	)
	flush := func() {
		if q.Content && len(cards) > 0 {
			cards, contentErr = s.withContent(ctx, q, cards)
		}
		list, cards = append(list, cards...), nil
	}
	err = s.walk(ctx, n.shelfSpan(q), func(it item) bool {
		if m := it.shelved(); storekit.Matches(&q, &m) && !seen[m.ShelfID] {
			seen[m.ShelfID], cards = true, append(cards, m)
		}
		if len(cards) == min(batchSize, q.Limit-len(list)) {
			flush()
		}
		return contentErr == nil && len(list) < q.Limit
	})
	if err == nil && contentErr == nil {
		flush()
	}
	if err := cmp.Or(err, contentErr); err != nil {
		return nil, err
	}
	return list, nil
}

func (s *Store) listOne(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	it, err := s.get(ctx, shelfKey(q.ShelfID))
	m := it.shelved()
	if it == nil || !storekit.Matches(&q, &m) {
		return nil, err
	}
	if q.Content {
		return []outbox.Shelved{m}, nil
	}
	return []outbox.Shelved{withoutContent(m)}, nil
}

// withContent returns the whole messages of a batch of cards, less those that have just changed
// and no longer match.
func (s *Store) withContent(ctx context.Context, q outbox.ShelfQuery, cards []outbox.Shelved) (whole []outbox.Shelved, err error) {
	keys := mapped(cards, func(m outbox.Shelved) key { return shelfKey(m.ShelfID) })
	found, err := s.getBatch(ctx, keys)
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		if m := found[k].shelved(); found[k] != nil && storekit.Matches(&q, &m) {
			whole = append(whole, m)
		}
	}
	return whole, nil
}

func (n shards) shelfSpan(q outbox.ShelfQuery) span {
	sp, partition := span{expect: q.Limit}, statePartition
	switch {
	case !q.DueBy.IsZero():
		partition, sp.where, sp.values = duePartition, "sk < :end", item{":end": text(beyond(sortableTime(q.DueBy)))}
	case q.After != "":
		sp.where, sp.values = "sk > :after", item{":after": text(sortPrefix + q.After)}
	}
	wanted := distinct(q.States)
	if len(wanted) == 0 {
		wanted = states()
	}
	for _, state := range wanted {
		for _, shard := range n.all() {
			sp.partitions = append(sp.partitions, partition(state, shard))
		}
	}
	return sp
}

// CountShelved implements [outbox.Shelf].
func (s *Store) CountShelved(ctx context.Context, q outbox.TallyQuery) ([]outbox.Tally, error) {
	n, err := s.shards(ctx)
	if err != nil {
		return nil, err
	}
	sp := n.shelfSpan(outbox.ShelfQuery{States: []outbox.State{q.State}, Limit: q.Limit})
	sp.attributes = []string{attrSubscription, attrTopic}
	counts, total := make(map[outbox.Tally]int), 0
	err = s.walk(ctx, sp, func(it item) bool {
		counts[outbox.Tally{Subscription: it.text(attrSubscription), Topic: it.text(attrTopic)}]++
		total++
		return total < q.Limit
	})
	if err != nil {
		return nil, err
	}
	tallies := make([]outbox.Tally, 0, len(counts))
	for tally, count := range counts {
		tally.Count = count
		tallies = append(tallies, tally)
	}
	return tallies, nil
}
