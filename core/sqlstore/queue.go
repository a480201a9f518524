package sqlstore

import (
	"context"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Topics implements [outbox.Queue].
func (s *Store[T]) Topics(ctx context.Context, _ outbox.TopicsQuery) ([]string, error) {
	topics, err := s.topics(ctx)
	if refusal := s.cfg.Dialect.Refusal; err == nil && refusal != nil && refusal.Due(len(topics)) {
		err = refusal.Inspect(ctx, s.inspect)
	}
	return topics, err
}

func (s *Store[T]) topics(ctx context.Context) ([]string, error) {
	var topic string
	query := func(st Statement) ([]string, error) {
		return collect(ctx, s, st, []any{&topic}, func() string { return topic })
	}
	d := &s.cfg.Dialect
	if d.Topics != "" && d.TopicsPlan == "" {
		return query(NewStatement(d.Topics))
	}
	// Up to so many topics, pages cost too little to ask for a plan.
	const few = 16
	// Each query takes in several small topics, or steps over one large one.
	stride := storekit.Stride{Least: 16, Most: 4096}
	var topics []string
	for after := ""; ; after = topics[len(topics)-1] {
		rows, err := query(NewStatement("SELECT topic FROM {messages} WHERE topic > ? ORDER BY topic "+s.cfg.Dialect.Limit, after, stride.Size()))
		if err != nil {
			return nil, err
		}
		found := slices.Compact(rows)
		if topics = append(topics, found...); len(rows) < stride.Size() {
			return topics, nil
		}
		stride.Found(len(found))
		if d.TopicsPlan != "" && len(topics) > few && len(topics)-len(found) <= few {
			if plan, err := query(NewStatement(d.TopicsPlan)); err == nil && slices.ContainsFunc(plan, d.Hops) {
				return query(NewStatement(d.Topics))
			}
		}
	}
}

// Lookup implements [outbox.Queue].
func (s *Store[T]) Lookup(ctx context.Context, q outbox.LookupQuery) ([]outbox.Handle, error) {
	var h outbox.Handle
	handles, err := collect(ctx, s, s.cfg.Dialect.Lookup(q), []any{&h.Position, &h.Key, &h.ID}, func() outbox.Handle { return h })
	wanted := make(map[outbox.Ref]bool, len(q.Refs))
	for _, ref := range q.Refs {
		wanted[ref] = true
	}
	return slices.DeleteFunc(handles, func(h outbox.Handle) bool {
		return !wanted[outbox.Ref{Topic: q.Topic, Key: h.Key, ID: h.ID}]
	}), err
}

// Ack implements [outbox.Queue].
func (s *Store[T]) Ack(ctx context.Context, r outbox.AckRequest) error {
	if s.cfg.Dialect.OneWriter {
		return s.ackTogether(ctx, r)
	}
	_, err := s.exec(ctx, s.cfg.Dialect.Ack(r))
	return err
}

// Count implements [outbox.Queue].
func (s *Store[T]) Count(ctx context.Context, q outbox.CountQuery) ([]outbox.Backlog, error) {
	// A dialect may spend a few arguments on each topic.
	const topicsAtOnce = 200
	var (
		b   outbox.Backlog
		all []outbox.Backlog
	)
	for topics := range slices.Chunk(q.Topics, topicsAtOnce) {
		backlogs, err := collect(ctx, s, s.cfg.Dialect.Count(outbox.CountQuery{Topics: topics, Limit: q.Limit}),
			[]any{&b.Topic, &b.Count, &b.Highest, timeColumn{&b.Oldest}}, func() outbox.Backlog { return b })
		if err != nil {
			return nil, err
		}
		all = append(all, backlogs...)
	}
	return all, nil
}
