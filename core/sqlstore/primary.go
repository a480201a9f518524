package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// recheckEvery is how long a connection is believed, once it has said that it takes writes.
	recheckEvery = 2 * time.Second
	// returnDelay gives an application time to roll back, and so to return its connection to the pool.
	returnDelay = 100 * time.Millisecond
	// idleCheckTimeout bounds a check of all idle connections.
	idleCheckTimeout = 5 * time.Second
)

// ErrReadOnly is what [Borrowed.CheckWritable] returns for a standby or a demoted primary.
var ErrReadOnly = errors.New("the server is read-only: connect to the primary")

// Pool is an application's pool, whose transactions have type T.
type Pool[T any] interface {
	Borrow(ctx context.Context) (Borrowed[T], error)
	// Idle counts the connections that are open and not in use.
	Idle() int
	// ExecInTx is [Config.ExecInTx].
	ExecInTx(ctx context.Context, tx T, s Statement) error
}

// Borrowed is one connection of a [Pool], until it is released or discarded.
type Borrowed[T any] interface {
	DB
	// Begin is [Config.Begin].
	Begin(ctx context.Context) (Transaction[T], error)
	// ID is comparable, and the same each time that the connection is borrowed.
	ID() any
	// CheckWritable asks the server, and returns [ErrReadOnly] if that isn't a primary.
	CheckWritable(ctx context.Context) error
	// Release returns the connection to the pool.
	Release()
	// Discard closes the connection, so that the pool opens another.
	Discard(ctx context.Context)
}

// Primary is a [DB] that follows a failover.
//
// A pool keeps its connections to the old primary if that stays up as a standby, or if it comes back
// as one before the address has moved. Writes fail there, and reads get old data without any error.
// So Primary asks a connection whether it takes writes: at its first use, every few seconds after
// that, and after any error. It closes those that don't, and the pool connects to the address afresh.
type Primary[T any] struct {
	pool         Pool[T]
	writable     recentSet
	checkingIdle atomic.Bool
}

// NewPrimary doesn't touch the database.
func NewPrimary[T any](pool Pool[T]) *Primary[T] { return &Primary[T]{pool: pool} }

// purpose is what a connection is borrowed for.
type purpose int

const (
	// forReading makes do with a read-only server if the address leads to no other, so that a
	// replica can be inspected, as can the primary through a read-only role.
	forReading purpose = iota
	forWriting
)

// Query implements [Conn].
func (p *Primary[T]) Query(ctx context.Context, s Statement, dest []any, each func() bool) error {
	return p.use(ctx, forReading, func(conn DB) error { return conn.Query(ctx, s, dest, each) })
}

// Exec implements [Conn].
func (p *Primary[T]) Exec(ctx context.Context, s Statement) (affected int64, err error) {
	err = p.use(ctx, forWriting, func(conn DB) error {
		affected, err = conn.Exec(ctx, s)
		return err
	})
	return affected, err
}

// InTx implements [DB].
func (p *Primary[T]) InTx(ctx context.Context, f func(Conn) error) error {
	return p.use(ctx, forWriting, func(conn DB) error { return conn.InTx(ctx, f) })
}

// Begin is [Config.Begin]. The transaction keeps its connection until Rollback is called.
func (p *Primary[T]) Begin(ctx context.Context) (Transaction[T], error) {
	return p.begin(ctx, func(conn Borrowed[T]) (Transaction[T], error) { return conn.Begin(ctx) })
}

// BeginWith is [Config.BeginWith]. It saves a round trip if the connection is a [Pipeliner].
func (p *Primary[T]) BeginWith(ctx context.Context, first Statement) (tx Transaction[T], affected int64, err error) {
	tx, err = p.begin(ctx, func(conn Borrowed[T]) (tx Transaction[T], err error) {
		if pipeliner, ok := conn.(Pipeliner[T]); ok {
			tx, affected, err = pipeliner.BeginWith(ctx, first)
		} else {
			tx, affected, err = BeginThenExec(ctx, conn.Begin, first)
		}
		return tx, err
	})
	return tx, affected, err
}

func (p *Primary[T]) begin(ctx context.Context, beginOn func(Borrowed[T]) (Transaction[T], error)) (Transaction[T], error) {
	conn, _, err := p.borrow(ctx, forWriting)
	if err != nil {
		return Transaction[T]{}, err
	}
	tx, err := beginOn(conn)
	if err != nil {
		p.writable.forget(conn.ID())
		conn.Release()
		return Transaction[T]{}, err
	}
	return Transaction[T]{
		Native: tx.Native, Conn: watchedConn{tx.Conn, func() { p.writable.forget(conn.ID()) }}, Commit: tx.Commit, Usable: tx.Usable,
		Rollback: func(ctx context.Context) error {
			defer conn.Release()
			return tx.Rollback(ctx)
		},
	}, nil
}

// ExecInTx is [Config.ExecInTx]. The transaction's connection is the application's for now, so after
// an error it can be checked only when it is back in the pool.
func (p *Primary[T]) ExecInTx(ctx context.Context, tx T, s Statement) error {
	err := p.pool.ExecInTx(ctx, tx, s)
	if err != nil && ctx.Err() == nil {
		p.CheckIdle(ctx)
	}
	return err
}

func (p *Primary[T]) use(ctx context.Context, why purpose, f func(DB) error) error {
	conn, writable, err := p.borrow(ctx, why)
	if err != nil {
		return err
	}
	if writable {
		defer conn.Release()
	} else {
		defer conn.Discard(ctx) // so that the next call tries the address afresh
	}
	if err = f(conn); err == nil {
		return nil
	}
	p.writable.forget(conn.ID())
	if !writable { // some reads fail on a standby, with an error that doesn't say what to do
		return fmt.Errorf("%w; %w", err, ErrReadOnly)
	}
	return err
}

// borrow discards unfit connections until it finds a fit one, or has used up those that were idle.
func (p *Primary[T]) borrow(ctx context.Context, why purpose) (conn Borrowed[T], writable bool, err error) {
	for idle, discarded := p.pool.Idle(), 0; ; discarded++ {
		conn, err := p.pool.Borrow(ctx)
		if err != nil {
			return nil, false, err
		}
		if p.writable.has(conn.ID()) {
			return conn, true, nil
		}
		isLast := discarded >= idle
		switch err := conn.CheckWritable(ctx); {
		case err == nil:
			if discarded > 0 {
				p.CheckIdle(ctx) // the address has moved, and the application may have returned more old connections
			}
			p.writable.add(conn.ID())
			return conn, true, nil
		case ctx.Err() != nil:
			conn.Release()
			return nil, false, err
		case isLast && why == forReading && errors.Is(err, ErrReadOnly):
			return conn, false, nil
		default:
			if conn.Discard(ctx); isLast {
				return nil, false, err
			}
		}
	}
}

// CheckIdle checks the pool's idle connections, in the background and after a moment.
func (p *Primary[T]) CheckIdle(ctx context.Context) {
	if !p.checkingIdle.CompareAndSwap(false, true) {
		return
	}
	time.AfterFunc(returnDelay, func() {
		defer p.checkingIdle.Store(false)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), idleCheckTimeout)
		defer cancel()
		// Each good connection is kept to the end, or the pool would lend the same one again.
		// At least one is checked, since a pool that borrows from another counts none as idle.
		for left := max(p.pool.Idle(), 1); left > 0; left = min(left-1, p.pool.Idle()) {
			conn, err := p.pool.Borrow(ctx)
			if err != nil {
				return
			}
			if conn.CheckWritable(ctx) == nil || ctx.Err() != nil {
				defer conn.Release()
			} else {
				conn.Discard(ctx)
			}
		}
	})
}

// watchedConn calls failed after each write that fails.
type watchedConn struct {
	Conn
	failed func()
}

func (c watchedConn) Exec(ctx context.Context, s Statement) (int64, error) {
	affected, err := c.Conn.Exec(ctx, s)
	if err != nil {
		c.failed()
	}
	return affected, err
}

// recentSet has the ids of connections. It forgets all of them every few seconds, which also clears
// out those that the pool has closed.
type recentSet struct {
	mu      sync.Mutex
	ids     map[any]bool
	expires time.Time
}

func (s *recentSet) has(id any) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.After(s.expires) {
		s.ids, s.expires = make(map[any]bool), now.Add(recheckEvery)
	}
	return s.ids[id]
}

// add follows a call of has.
func (s *recentSet) add(id any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ids[id] = true
}

func (s *recentSet) forget(id any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ids, id)
}
