package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/outfuse/outfuse/core/outbox"
)

// Bounds on one INSERT, well inside every database's limits on arguments and packets.
const (
	insertRows  = 50
	insertBytes = 1 << 20
)

// Add implements [outbox.Writer].
func (s *Store[T]) Add(ctx context.Context, tx T, messages ...outbox.Message) ([]outbox.Ref, error) {
	messages, refs, err := s.cfg.Intake.Prepare(ctx, messages)
	if err != nil {
		return nil, err
	}
	for chunk := range inserts(messages, (*outbox.Message).Size) {
		if err := s.cfg.ExecInTx(ctx, tx, s.insert(chunk)); err != nil {
			return nil, fmt.Errorf("add to the outbox: %w", s.explain(err))
		}
	}
	s.hints.Hint(refs)
	return refs, nil
}

// inserts splits rows into runs that each fit one INSERT.
func inserts[Row any](rows []Row, sizeOf func(*Row) int) iter.Seq[[]Row] {
	return func(yield func([]Row) bool) {
		for len(rows) > 0 {
			n, size := 1, sizeOf(&rows[0])
			for ; n < min(len(rows), insertRows); n++ {
				if size += sizeOf(&rows[n]); size > insertBytes {
					break
				}
			}
			if !yield(rows[:n]) {
				return
			}
			rows = rows[n:]
		}
	}
}

// messageColumns are those that the queue and the shelf have in common, in the order of messageArgs.
const messageColumns = "id, topic, message_key, type, content_type, created_at, deliver_at, headers, body"

func (s *Store[T]) messageArgs(args []any, m *outbox.Message) []any {
	return s.storedArgs(args, m, headersArg(m.Headers))
}

// storedArgs takes the headers as they are stored.
func (s *Store[T]) storedArgs(args []any, m *outbox.Message, headers any) []any {
	return append(args, m.ID, m.Topic, m.Key, m.Type, m.ContentType,
		s.timeArg(m.CreatedAt), s.timeArg(m.DeliverAt), headers, bodyArg(m.Body))
}

// insert returns a statement that is rendered already.
func (s *Store[T]) insert(messages []outbox.Message) Statement {
	if s.cfg.Dialect.Insert != nil {
		return s.render(s.cfg.Dialect.Insert(messages))
	}
	st := Statement{SQL: s.insertOne, Args: make([]any, 0, 9*len(messages))}
	if len(messages) > 1 {
		st.SQL = s.render(NewStatement(s.insertSQL(len(messages)))).SQL
	}
	for i := range messages {
		st.Args = s.messageArgs(st.Args, &messages[i])
	}
	return st
}

// insertSQL adds so many rows of messageColumns to the queue.
func (s *Store[T]) insertSQL(rows int) string {
	columns, row := messageColumns, "?, ?, ?, ?, ?, ?, ?, ?, ?"
	if validated := s.cfg.Dialect.Validated; validated != "" {
		columns, row = columns+", "+validated, row+", true"
	}
	return "INSERT INTO {messages} (" + columns + ") VALUES (" + row + strings.Repeat("), ("+row, rows-1) + ")"
}
