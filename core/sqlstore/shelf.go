package sqlstore

import (
	"context"
	"slices"
	"strings"

	"github.com/outfuse/outfuse/core/outbox"
)

// labelColumns is in the order of labelArgs.
const labelColumns = "subscription, state, shelved_at, due, attempts, reason, last_error, chain"

func (s *Store[T]) labelArgs(l outbox.Label) []any {
	return []any{l.Subscription, string(l.State), s.timeArg(l.ShelvedAt), s.timeArg(l.Due), l.Attempts, string(l.Reason), l.LastError, nullIfEmpty(l.Chain)}
}

// Shelve implements [outbox.Shelf].
func (s *Store[T]) Shelve(ctx context.Context, r outbox.ShelveRequest) (int, error) {
	return inRuns(r.Moves, s.cfg.Dialect.MaxMoves, func(moves []outbox.Move) (int, error) {
		return s.exec(ctx, s.cfg.Dialect.Shelve(outbox.ShelveRequest{Topic: r.Topic, Moves: moves})...)
	})
}

// Discard implements [outbox.Shelf].
func (s *Store[T]) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	return inRuns(r.Slots, s.cfg.Dialect.MaxMoves, func(slots []outbox.Slot) (int, error) {
		return s.exec(ctx, s.cfg.Dialect.Discard(outbox.SlotsRequest{Slots: slots}))
	})
}

// inRuns gives move at most so many items at a time, or with 0 all of them, and adds up its counts.
func inRuns[Item any](items []Item, most int, move func([]Item) (int, error)) (moved int, err error) {
	if most == 0 {
		return move(items)
	}
	for run := range slices.Chunk(items, most) {
		n, err := move(run)
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

// PutShelved implements [outbox.Shelf].
func (s *Store[T]) PutShelved(ctx context.Context, m outbox.Shelved) error {
	args := s.messageArgs(append(s.labelArgs(m.Label), s.keyArg(m.ShelfID), nullIfEmpty(m.Fingerprint)), &m.Message)
	return s.execOne(ctx, NewStatement(
		"INSERT INTO {shelf} ("+labelColumns+", shelf_id, fingerprint, "+messageColumns+") VALUES ("+placeholders(len(args))+") "+s.cfg.Dialect.IgnoreDuplicate,
		args...))
}

// Relabel implements [outbox.Shelf].
func (s *Store[T]) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	return s.execOne(ctx, NewStatement(
		"UPDATE {shelf} SET "+strings.ReplaceAll(labelColumns, ",", " = ?,")+" = ?, version = version + 1 WHERE shelf_id = ? AND version = ?",
		append(s.labelArgs(r.Label), s.keyArg(r.Slot.ShelfID), r.Slot.Version)...))
}

// ListShelved implements [outbox.Shelf].
func (s *Store[T]) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	columns, dest, row := s.shelvedRow(q.Content)
	if st, ok := s.parkingRead(columns, q); ok {
		return collect(ctx, s, st, dest, row)
	}
	order := "shelf_id"
	if !q.DueBy.IsZero() {
		order = "due, shelf_id"
	}
	where, args := s.shelfFilter(q)
	st := NewStatement("SELECT "+columns+" FROM {shelf} WHERE "+where+" ORDER BY "+order+" "+s.cfg.Dialect.Limit, append(args, q.Limit)...)
	return collect(ctx, s, st, dest, row)
}

// shelvedRow returns what to select, where to scan it, and what makes a message of that.
func (s *Store[T]) shelvedRow(content bool) (columns string, dest []any, row func() outbox.Shelved) {
	var m outbox.Shelved
	var headers []byte
	columns = "shelf_id, version, subscription, state, " + s.timeColumns("shelved_at", "due") +
		", attempts, reason, last_error, coalesce(chain, ''), coalesce(fingerprint, ''), id, topic, message_key, type, content_type, " +
		s.timeColumns("created_at", "deliver_at")
	dest = []any{
		&m.ShelfID, &m.Version,
		&m.Subscription, &m.State,
		timeColumn{&m.ShelvedAt},
		timeColumn{&m.Due},
		&m.Attempts, &m.Reason, &m.LastError, &m.Chain, &m.Fingerprint,
		&m.ID, &m.Topic, &m.Key, &m.Type, &m.ContentType,
		timeColumn{&m.CreatedAt},
		timeColumn{&m.DeliverAt},
	}
	if content {
		columns, dest = columns+", headers, body", append(dest, &headers, &m.Body)
	}
	return columns, dest, func() outbox.Shelved {
		m.Headers = decodeHeaders(headers)
		return m
	}
}

func (s *Store[T]) shelfFilter(q outbox.ShelfQuery) (where string, args []any) {
	where = "1 = 1"
	and := func(wanted bool, condition string, values ...any) {
		if wanted {
			where, args = where+" AND "+condition, append(args, values...)
		}
	}
	equals := func(column string) string { return column + s.cfg.Dialect.Unpadded + " = ?" + s.cfg.Dialect.Unpadded }
	if len(q.States) > 0 {
		states := make([]any, len(q.States))
		for i, state := range q.States {
			states[i] = string(state)
		}
		and(true, "state IN ("+placeholders(len(states))+")", states...)
	}
	if q.Subscription != nil {
		and(true, equals("subscription"), *q.Subscription)
	}
	and(q.Topic != "", equals("topic"), q.Topic)
	and(q.ShelfID != "", "shelf_id = ?", s.keyArg(q.ShelfID))
	and(q.ID != "", equals("id"), q.ID)
	and(q.Reason != "", equals("reason"), string(q.Reason))
	and(!q.Since.IsZero(), "shelved_at >= ?", s.timeArg(q.Since))
	and(!q.DueBy.IsZero(), "due <= ?", s.timeArg(q.DueBy))
	and(q.After != "", "shelf_id > ?", s.keyArg(q.After))
	return where, args
}

// CountShelved implements [outbox.Shelf].
func (s *Store[T]) CountShelved(ctx context.Context, q outbox.TallyQuery) ([]outbox.Tally, error) {
	var t outbox.Tally
	groups := "subscription, topic"
	if unpadded := s.cfg.Dialect.Unpadded; unpadded != "" {
		groups += ", subscription" + unpadded + ", topic" + unpadded
	}
	return collect(ctx, s, NewStatement(
		"SELECT subscription, topic, count(*) FROM (SELECT subscription, topic FROM {shelf} WHERE state = ? ORDER BY shelf_id "+s.cfg.Dialect.Limit+") counted GROUP BY "+groups,
		string(q.State), q.Limit,
	), []any{&t.Subscription, &t.Topic, &t.Count}, func() outbox.Tally { return t })
}

func placeholders(n int) string { return "?" + strings.Repeat(", ?", n-1) }
