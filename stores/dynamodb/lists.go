package dynamodb

import (
	"context"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// withSurvey calls f with the topic's survey.
func (s *Store) withSurvey(ctx context.Context, topic string, f func(shards, *survey) error) error {
	n, err := s.shards(ctx)
	if err != nil {
		return err
	}
	create := func() *survey {
		return newSurvey(mapped(n.all(), func(shard int) rangeReader { return s.readerOf(queuePartition(topic, shard)) }), maxPlaces)
	}
	return s.surveys.use(ctx, topic, create, func(v *survey) error { return f(n, v) })
}

// groupAttributes are those that groupOf needs.
func groupAttributes() []string { return []string{attrKey, attrPosition, attrDeliverAt} }

func (s *Store) readerOf(partition string) rangeReader {
	return func(ctx context.Context, r sortRange) ([]item, string, error) {
		q := s.queryOf(span{attributes: groupAttributes(), newestFirst: r.newestFirst}.through(r.through), partition)
		if q.Limit = new(int32(r.limit)); r.after != "" {
			q.ExclusiveStartKey = key{partition, r.after}.item()
		}
		out, err := s.query(ctx, q)
		if err != nil {
			return nil, "", err
		}
		return itemsOf(out.Items), item(out.LastEvaluatedKey).text(attrSort), nil
	}
}

// Keys implements [outbox.KeyReader]. The store remembers the groups that it has passed, so a walk
// reads only what is new. A message that commits after later ones may be left to a later walk.
func (s *Store) Keys(ctx context.Context, q outbox.KeysQuery) (page outbox.KeysPage, err error) {
	err = s.withSurvey(ctx, q.Topic, func(_ shards, v *survey) (err error) {
		page, err = v.keys(ctx, q)
		return err
	})
	return page, err
}

// Newest implements [outbox.KeyReader].
func (s *Store) Newest(ctx context.Context, q outbox.ListQuery) (groups []outbox.Group, err error) {
	n, err := s.shards(ctx)
	if err != nil {
		return nil, err
	}
	sp, passed := queueSpan(q.Topic, n.all(), q.Limit), 0
	sp.attributes, sp.newestFirst = groupAttributes(), true
	err = s.walk(ctx, sp, func(it item) bool {
		if group := groupOf(it); group != timedGroup() {
			groups = append(groups, group)
		}
		passed++
		return passed < q.Limit
	})
	if err != nil {
		return nil, err
	}
	return groups, nil
}

// Timed implements [outbox.KeyReader]. It lists the messages that were added first, and not those that are due first.
func (s *Store) Timed(ctx context.Context, q outbox.ListQuery) (timed []outbox.Timed, err error) {
	var items []item
	err = s.withSurvey(ctx, q.Topic, func(_ shards, v *survey) (err error) {
		if v.hasRoom() {
			// A sweeper has usually just called Keys, and then there is no need to look again.
			stale := those(v.shards, func(s *shardSurvey) bool { return s.pass != nil || time.Since(s.caughtUpAt) > time.Second })
			if err := v.catchUp(ctx, stale); err != nil {
				return err
			}
			if err := v.recheck(ctx); err != nil {
				return err
			}
		}
		items, err = s.readTimed(ctx, v, q)
		return err
	})
	if err == nil {
		err = s.awaitPredecessors(ctx, items)
	}
	if err != nil {
		return nil, err
	}
	timed = mapped(items, func(it item) outbox.Timed {
		return outbox.Timed{Handle: it.entry().Handle(), DeliverAt: it.time(attrDeliverAt)}
	})
	slices.SortStableFunc(timed, func(a, b outbox.Timed) int { return a.DeliverAt.Compare(b.DeliverAt) })
	return timed, nil
}

// readTimed passes over a bounded number of other messages. The next call goes on from there.
func (s *Store) readTimed(ctx context.Context, v *survey, q outbox.ListQuery) (items []item, err error) {
	var searches []*search
	for i, shard := range v.shards {
		if p := shard.places[timedGroup()]; p != nil {
			se := newSearch(queuePartition(q.Topic, i), shard)
			se.targets[timedGroup()] = &target{first: p.first, last: p.last, place: p, wanted: q.Limit}
			searches = append(searches, se)
		}
	}
	passed := 0
	attributes := append(groupAttributes(), attrPartition, attrID, attrFollows)
	err = s.search(ctx, searches, span{attributes: attributes, expect: q.Limit}, nil, func(it item, isTimed bool) bool {
		if isTimed {
			items = append(items, it)
		} else {
			passed++
		}
		return len(items) < q.Limit && passed < maxLooks*maxLook
	})
	return items, err
}

// awaitPredecessors returns once what these timed messages follow is no longer being written.
// Say that a transaction adds a live, a timed and a live message, and the first is not visible yet.
// If the second went to the shelf now, nothing would tell Head that the third has to wait.
func (s *Store) awaitPredecessors(ctx context.Context, timed []item) error {
	visible := make(map[key]bool)
	for len(timed) > 0 {
		var unseen []key
		for _, it := range timed {
			visible[it.key()] = true
		}
		for _, it := range timed {
			if before, ok := it.follows(); ok && !visible[before] {
				unseen = append(unseen, before)
			}
		}
		var found []item
		if err := s.retry(ctx, func() (err error) {
			found, err = s.getSettled(ctx, distinct(unseen), attrPosition, attrDeliverAt, attrFollows)
			return err
		}); err != nil {
			return err
		}
		timed = those(found, func(it item) bool { return groupOf(it) == timedGroup() })
	}
	return nil
}
