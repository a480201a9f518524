package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// rollbackGrace is how long a rollback may outlast its context. Cutting it off costs a connection.
const rollbackGrace = 5 * time.Second

var errNothingToCommit = errors.New("the server has nothing left to commit")

// Once implements [outbox.Inbox]. A duplicate waits for the transaction that holds its entry. After
// a deadlock or a serialization failure, effect runs again.
func (s *Store[T]) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, tx T) error) (committed bool, err error) {
	if err := e.Validate(); err != nil {
		return false, err
	}
	if err := s.handlers().Acquire(ctx, 1); err != nil {
		return false, fmt.Errorf("wait for a connection, since other handlers have the inbox's share of the pool: %w", err)
	}
	defer s.handlers().Release(1)
	err = s.inTurn(ctx, func() error {
		return storekit.Retry(ctx, s.transient, func() error {
			committed, err = s.tryOnce(ctx, e, effect)
			return err
		})
	})
	return committed, err
}

// mostHandlers keeps handlers that hang from taking every connection, and so stopping the sweeper,
// the breakers and the application too.
func (s *Store[T]) mostHandlers() int64 {
	if s.cfg.PoolSize != nil {
		if size := int64(s.cfg.PoolSize()); size > 0 {
			return max(size-max(size/4, 1), 1)
		}
	}
	return math.MaxInt64
}

// OnceSQL is [Store.Once] for a store that begins with [BeginSQL]. It gives effect the whole
// transaction, of which Add needs only a part.
func OnceSQL(ctx context.Context, inbox outbox.Inbox[Tx], e outbox.InboxEntry, effect func(context.Context, *sql.Tx) error) (committed bool, err error) {
	return inbox.Once(ctx, e, func(ctx context.Context, tx Tx) error { return effect(ctx, tx.(*sql.Tx)) })
}

// tryOnce explains no error of effect's, whose missing table or duplicate key is none of ours.
func (s *Store[T]) tryOnce(ctx context.Context, e outbox.InboxEntry, effect func(context.Context, T) error) (committed bool, err error) {
	d := &s.cfg.Dialect
	tx, affected, err := s.beginWith(ctx, s.render(s.record(e)))
	if err != nil && (d.Duplicate != nil && d.Duplicate(err) || d.WasRecorded != nil && d.WasRecorded(err)) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("record in the inbox: %w", s.explain(err))
	}
	defer rollBack(ctx, tx)
	if affected == 0 && d.Duplicate == nil { // otherwise the count is no guide, as under NOCOUNT
		return false, nil
	}

	if e.Pending != nil && d.RecordAndTake == nil && d.TakeLast == nil {
		if found, err := s.take(ctx, tx.Conn, *e.Pending); !found {
			return false, err
		}
	}
	if err := s.runEffect(ctx, tx, effect); err != nil {
		return false, err
	}
	if e.Pending != nil && d.TakeLast != nil {
		if found, err := s.take(ctx, tx.Conn, *e.Pending); !found {
			return false, err
		}
	}
	if err := tx.Commit(ctx); err != nil {
		return false, fmt.Errorf("commit the inbox's transaction: %w", err)
	}
	return true, nil
}

func (s *Store[T]) beginWith(ctx context.Context, first Statement) (tx Transaction[T], affected int64, err error) {
	if s.cfg.BeginWith != nil {
		return s.cfg.BeginWith(ctx, first)
	}
	return BeginThenExec(ctx, s.cfg.Begin, first)
}

func rollBack[T any](ctx context.Context, tx Transaction[T]) {
	lenient, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackGrace)
	defer cancel()
	_ = tx.Rollback(lenient)
}

// record returns the first statement of the inbox's transaction.
func (s *Store[T]) record(e outbox.InboxEntry) Statement {
	d := &s.cfg.Dialect
	if e.Pending != nil && d.RecordAndTake != nil {
		return d.RecordAndTake(e)
	}
	return Statement{
		SQL:      "INSERT INTO {inbox} (subscription, id, expires) VALUES (?, ?, ?) " + d.IgnoreDuplicate,
		Args:     []any{s.keyArg(e.Subscription), s.keyArg(e.ID), s.timeArg(e.Expires)},
		KeepPlan: true,
	}
}

// take deletes a message from the queue, and reports whether it was there.
func (s *Store[T]) take(ctx context.Context, tx Conn, p outbox.Pending) (found bool, err error) {
	var deleted int64
	if d := &s.cfg.Dialect; d.TakeLast != nil {
		err = tx.Query(ctx, s.render(d.TakeLast(p)), []any{&deleted}, func() bool { return true })
	} else {
		deleted, err = tx.Exec(ctx, s.render(d.Ack(outbox.AckRequest{Topic: p.Topic, Handles: []outbox.Handle{p.Handle}})))
	}
	if err != nil {
		return false, fmt.Errorf("take the message off the queue: %w", s.explain(err))
	}
	return deleted > 0, nil
}

// runEffect returns nil only if effect has, and has left the transaction fit to commit.
func (s *Store[T]) runEffect(ctx context.Context, tx Transaction[T], effect func(context.Context, T) error) error {
	if err := script(ctx, tx.Conn, s.cfg.Dialect.BeforeEffect); err != nil {
		return fmt.Errorf("record in the inbox: %w", s.explain(err))
	}
	if err := effect(ctx, tx.Native); err != nil {
		return err
	}
	switch err := s.checkUsable(ctx, tx); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fmt.Errorf("the inbox's transaction is over, as when a handler ends it or ignores a statement's error: %w", err)
	default:
		return nil
	}
}

func (s *Store[T]) checkUsable(ctx context.Context, tx Transaction[T]) error {
	switch {
	case tx.Usable == nil:
		return script(ctx, tx.Conn, s.cfg.Dialect.AfterEffect)
	case tx.Usable():
		return nil
	default:
		return errNothingToCommit
	}
}

// ExpireInbox implements [outbox.Inbox].
func (s *Store[T]) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (int, error) {
	return s.exec(ctx, NewStatement(s.cfg.Dialect.ExpireInbox, s.timeArg(r.By), r.Limit))
}
