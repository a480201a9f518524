package sqlstore

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Config is what a store module supplies.
type Config[T any] struct {
	DB      DB
	Dialect Dialect
	// ExecInTx runs a statement in the application's transaction.
	ExecInTx func(ctx context.Context, tx T, s Statement) error
	// Begin starts the inbox's transaction, at the pool's default level of isolation.
	Begin func(ctx context.Context) (Transaction[T], error)
	// BeginWith, if set, is Begin and the transaction's first statement, in fewer round trips. See [Pipeliner].
	BeginWith func(ctx context.Context, first Statement) (tx Transaction[T], affected int64, err error)
	// PoolSize, if set, returns the most connections that the pool opens, or 0 for no limit. The
	// inbox asks at its first use, and leaves a quarter of them to others.
	PoolSize func() int
	Intake   storekit.Intake
}

// Store is an [outbox.Store] on a SQL database, and an [outbox.Writer] and [outbox.Inbox] for
// transactions of type T.
type Store[T any] struct {
	cfg   Config[T]
	names *strings.Replacer
	hints storekit.Hints
	// insertOne is the statement of most calls of Add.
	insertOne string
	// rendered remembers the SQL of the statements that keep their plans, which are few and frequent.
	rendered sync.Map
	// writer holds, while nobody is writing, the time before which nobody should start.
	writer chan time.Time
	acks   ackLine
	// handlers counts the inbox's open transactions.
	handlers func() *semaphore.Weighted
}

var (
	_ outbox.Store       = (*Store[Tx])(nil)
	_ outbox.BulkRecords = (*Store[Tx])(nil)
	_ outbox.Pooled      = (*Store[Tx])(nil)
	_ outbox.Watcher     = (*Store[Tx])(nil)
	_ outbox.Writer[Tx]  = (*Store[Tx])(nil)
	_ outbox.Inbox[Tx]   = (*Store[Tx])(nil)
)

// New returns a store, without touching the database.
func New[T any](cfg Config[T]) *Store[T] {
	cfg.Dialect.Limit = cmp.Or(cfg.Dialect.Limit, "LIMIT ?")
	s := &Store[T]{cfg: cfg, names: NewNames(cfg.Dialect.Names), writer: make(chan time.Time, 1)}
	s.writer <- time.Time{}
	s.handlers = sync.OnceValue(func() *semaphore.Weighted { return semaphore.NewWeighted(s.mostHandlers()) })
	s.insertOne = s.render(NewStatement(s.insertSQL(1))).SQL
	return s
}

// NewNames returns what fills in each {name} of a statement.
func NewNames(names map[string]string) *strings.Replacer {
	var pairs []string
	for name, sql := range names {
		pairs = append(pairs, "{"+name+"}", sql)
	}
	return strings.NewReplacer(pairs...)
}

// Watch implements [outbox.Watcher].
func (s *Store[T]) Watch(ctx context.Context, hint func(topic string)) { s.hints.Watch(ctx, hint) }

// PoolSize implements [outbox.Pooled].
func (s *Store[T]) PoolSize() int {
	if s.cfg.PoolSize == nil {
		return 0
	}
	return s.cfg.PoolSize()
}

// render turns a statement into what the driver takes.
func (s *Store[T]) render(st Statement) Statement {
	if !st.KeepPlan && !st.InIndexOrder {
		st.SQL = s.renderSQL(st.SQL)
		return st
	}
	sql, known := s.rendered.Load(st.SQL)
	if !known {
		sql, _ = s.rendered.LoadOrStore(st.SQL, s.renderSQL(st.SQL))
	}
	st.SQL = sql.(string)
	return st
}

func (s *Store[T]) renderSQL(template string) string {
	template = s.names.Replace(template)
	if s.cfg.Dialect.Placeholder == nil {
		return template
	}
	var sql strings.Builder
	n := 0
	for part := range strings.SplitSeq(template, "?") {
		if n > 0 {
			sql.WriteString(s.cfg.Dialect.Placeholder(n))
		}
		sql.WriteString(part)
		n++
	}
	return sql.String()
}

// collect runs a query, and returns what row makes of dest after each scan.
func collect[T, Row any](ctx context.Context, s *Store[T], st Statement, dest []any, row func() Row) (rows []Row, err error) {
	err = s.retry(ctx, func() error {
		rows = nil
		return s.cfg.DB.Query(ctx, s.render(st), dest, func() bool {
			rows = append(rows, row())
			return true
		})
	})
	return rows, err
}

// exec runs statements atomically, and returns how many rows the last one affected.
func (s *Store[T]) exec(ctx context.Context, statements ...Statement) (int, error) {
	var affected int64
	run := func(conn Conn) (err error) {
		for _, st := range statements {
			if affected, err = conn.Exec(ctx, s.render(st)); err != nil {
				return err
			}
		}
		return nil
	}
	err := s.write(ctx, func() error {
		if len(statements) == 1 && !statements[0].Batch {
			return run(s.cfg.DB)
		}
		return s.cfg.DB.InTx(ctx, run)
	})
	if err != nil {
		return 0, err
	}
	return int(affected), nil
}

// execOne runs a conditional write.
func (s *Store[T]) execOne(ctx context.Context, st Statement) error {
	affected, err := s.exec(ctx, st)
	if duplicate := s.cfg.Dialect.Duplicate; err == nil && affected == 0 || err != nil && duplicate != nil && duplicate(err) {
		return outbox.ErrConflict
	}
	return err
}

func (s *Store[T]) write(ctx context.Context, f func() error) error {
	return s.inTurn(ctx, func() error { return s.retry(ctx, f) })
}

// inTurn queues our own writers where the database has one lock, and leaves that free for a moment
// after each. The application's writers poll for it, and would otherwise starve during a drain.
func (s *Store[T]) inTurn(ctx context.Context, f func() error) error {
	if !s.cfg.Dialect.OneWriter {
		return f()
	}
	select {
	case notBefore := <-s.writer:
		time.Sleep(time.Until(notBefore))
	case <-ctx.Done():
		return ctx.Err()
	}
	began := time.Now()
	defer func() { s.writer <- time.Now().Add(min(time.Since(began)/4, 10*time.Millisecond)) }()
	return f()
}

func (s *Store[T]) retry(ctx context.Context, f func() error) error {
	return s.explain(storekit.Retry(ctx, s.transient, f))
}

// transient reports whether a call had no effect and is worth trying again, if need be on another
// connection. A driver returns ErrBadConn only for what it has not sent.
func (s *Store[T]) transient(err error) bool {
	return errors.Is(err, ErrReadOnly) || errors.Is(err, driver.ErrBadConn) || s.cfg.Dialect.Transient(err)
}

func (s *Store[T]) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.cfg.Dialect.MissingTable(err):
		return storekit.MissingTable(err)
	case s.cfg.Dialect.Explain != nil:
		return s.cfg.Dialect.Explain(err)
	default:
		return err
	}
}
