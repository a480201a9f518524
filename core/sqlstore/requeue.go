package sqlstore

import (
	"context"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
)

// Requeue implements [outbox.Shelf].
func (s *Store[T]) Requeue(ctx context.Context, r outbox.SlotsRequest) (moved int, err error) {
	if s.cfg.Dialect.LockSlots == nil {
		return inRuns(r.Slots, s.cfg.Dialect.MaxMoves, func(slots []outbox.Slot) (int, error) {
			return s.exec(ctx, s.cfg.Dialect.Requeue(outbox.SlotsRequest{Slots: slots})...)
		})
	}
	if err := s.write(ctx, func() error {
		return s.cfg.DB.InTx(ctx, func(tx Conn) error {
			moved, err = s.requeueByValue(ctx, tx, r.Slots)
			return err
		})
	}); err != nil {
		return 0, err
	}
	return moved, nil
}

// requeueByValue reads the messages and adds them again, no more at a time than one INSERT takes.
func (s *Store[T]) requeueByValue(ctx context.Context, tx Conn, slots []outbox.Slot) (int, error) {
	var (
		shelfID string
		size    int
		sizes   = make(map[string]int, len(slots))
		locked  []outbox.Slot
	)
	if err := tx.Query(ctx, s.render(s.cfg.Dialect.LockSlots(outbox.SlotsRequest{Slots: slots})), []any{&shelfID, &size}, func() bool {
		sizes[shelfID] = size
		return true
	}); err != nil {
		return 0, err
	}
	for _, slot := range slots {
		if _, ok := sizes[slot.ShelfID]; ok {
			locked = append(locked, slot)
		}
	}
	for chunk := range inserts(locked, func(slot *outbox.Slot) int { return sizes[slot.ShelfID] }) {
		args, err := s.readForRequeue(ctx, tx, chunk)
		if err != nil {
			return 0, err
		}
		if _, err := tx.Exec(ctx, s.render(NewStatement(s.insertSQL(len(chunk)), args...))); err != nil {
			return 0, err
		}
	}
	_, err := tx.Exec(ctx, s.render(s.cfg.Dialect.Discard(outbox.SlotsRequest{Slots: locked})))
	return len(locked), err
}

// readForRequeue returns the arguments of insertSQL. Headers stay the bytes that the queue once
// took: decoded and encoded again, they could outgrow its limit.
func (s *Store[T]) readForRequeue(ctx context.Context, tx Conn, slots []outbox.Slot) ([]any, error) {
	index := make(map[string]int, len(slots))
	ids := make([]any, len(slots))
	for i, slot := range slots {
		index[slot.ShelfID], ids[i] = i, slot.ShelfID
	}
	var (
		m       outbox.Shelved
		headers []byte
		rows    = make([][]any, len(slots))
	)
	st := NewStatement("SELECT shelf_id, id, topic, message_key, type, content_type, "+s.timeColumns("created_at")+
		", headers, body FROM {shelf} WHERE shelf_id IN ("+placeholders(len(ids))+")", ids...)
	dest := []any{&m.ShelfID, &m.ID, &m.Topic, &m.Key, &m.Type, &m.ContentType, timeColumn{&m.CreatedAt}, &headers, &m.Body}
	err := tx.Query(ctx, s.render(st), dest, func() bool {
		rows[index[m.ShelfID]] = s.storedArgs(nil, &m.Message, headers)
		return true
	})
	return slices.Concat(rows...), err
}
