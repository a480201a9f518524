package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
)

// SQLPool is most of a [Pool] on database/sql. A store embeds it, and adds Borrow.
type SQLPool struct{ DB *sql.DB }

// Idle implements [Pool].
func (p SQLPool) Idle() int { return p.DB.Stats().Idle }

// ExecInTx implements [Pool].
func (SQLPool) ExecInTx(ctx context.Context, tx Tx, s Statement) error { return ExecSQL(ctx, tx, s) }

// BorrowSQL takes a connection from the pool.
func (p SQLPool) BorrowSQL(ctx context.Context) (SQLConn, error) {
	conn, err := p.DB.Conn(ctx)
	if err != nil {
		return SQLConn{}, err
	}
	borrowed := SQLConn{DB: sqlDB{sqlConn{conn}, conn}, Native: conn, cancelled: ctx.Done()}
	return borrowed, conn.Raw(func(driverConn any) error {
		// A wrapper that can't be compared leaves the id nil, so all of its connections count as one.
		if reflect.ValueOf(driverConn).Comparable() {
			borrowed.id = driverConn
		}
		return nil
	})
}

// SQLConn is most of a [Borrowed] on database/sql. A store embeds it, and adds CheckWritable.
type SQLConn struct {
	// DB runs statements on Native. A store may wrap or replace it.
	DB
	Native *sql.Conn
	id     any
	// cancelled is closed when the borrower's context ends.
	cancelled <-chan struct{}
}

// Begin implements [Borrowed].
func (c SQLConn) Begin(ctx context.Context) (Transaction[Tx], error) { return beginSQL(ctx, c.Native) }

// ID implements [Borrowed].
func (c SQLConn) ID() any { return c.id }

// Release implements [Borrowed].
func (c SQLConn) Release() {
	release := func() { _ = c.Native.Close() } // it fails only if the connection is gone already
	select {
	case <-c.cancelled:
		// database/sql is rolling back in the background. Close waits for that, and so for a server that may hang.
		go release()
	default:
		release()
	}
}

// Discard implements [Borrowed].
func (c SQLConn) Discard(context.Context) {
	_ = c.Native.Raw(func(any) error { return driver.ErrBadConn }) // on which database/sql closes it
}
