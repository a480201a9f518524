package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// rollbackGrace is how long a rollback may outlast its context. Cutting it off costs a connection.
const rollbackGrace = 5 * time.Second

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
	tx, err := s.cfg.Begin(ctx)
	if err != nil {
		return false, fmt.Errorf("begin the inbox's transaction: %w", s.explain(err))
	}
	defer rollBack(ctx, tx)

	fresh, err := s.record(ctx, tx.Conn, e)
	if err != nil {
		return false, fmt.Errorf("record in the inbox: %w", s.explain(err))
	}
	if !fresh {
		return false, nil
	}
	if err := effect(ctx, tx.Native); err != nil {
		return false, err
	}
	if err := script(ctx, tx.Conn, s.cfg.Dialect.AfterEffect); ctx.Err() != nil {
		return false, ctx.Err()
	} else if err != nil {
		return false, fmt.Errorf("the inbox's transaction is over, as when a handler ends it or ignores a statement's error: %w", err)
	}
	if err := tx.Commit(ctx); err != nil {
		return false, fmt.Errorf("commit the inbox's transaction: %w", err)
	}
	return true, nil
}

func rollBack[T any](ctx context.Context, tx Transaction[T]) {
	lenient, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackGrace)
	defer cancel()
	_ = tx.Rollback(lenient)
}

// record reports whether the entry is new.
func (s *Store[T]) record(ctx context.Context, tx Conn, e outbox.InboxEntry) (fresh bool, err error) {
	d := &s.cfg.Dialect
	affected, err := tx.Exec(ctx, s.render(NewStatement("INSERT INTO {inbox} (subscription, id, expires) VALUES (?, ?, ?) "+d.IgnoreDuplicate,
		s.keyArg(e.Subscription), s.keyArg(e.ID), s.timeArg(e.Expires))))
	switch {
	case err != nil && d.Duplicate != nil && d.Duplicate(err):
		return false, nil
	case err != nil:
		return false, err
	case affected == 0 && d.Duplicate == nil: // otherwise the count is no guide, as under NOCOUNT
		return false, nil
	default:
		return true, script(ctx, tx, d.BeforeEffect)
	}
}

// ExpireInbox implements [outbox.Inbox].
func (s *Store[T]) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (int, error) {
	return s.exec(ctx, NewStatement(s.cfg.Dialect.ExpireInbox, s.timeArg(r.By), r.Limit))
}
