package postgres

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/outfuse/outfuse/core/sqlstore"
)

var errWrappedDriver = errors.New("the database/sql driver hides its pgx connection: set DisableNotify")

// sqlPool is a [sqlstore.Pool] and a connector.
type sqlPool struct {
	sqlstore.SQLPool
	// latest is the session of the connection that was borrowed last, or nil. A *sql.Tx doesn't show
	// its connection, which is taken to be like that one.
	latest atomic.Pointer[session]
	// borrowSoon has a connection borrowed in the background.
	borrowSoon func(context.Context)
}

func (p *sqlPool) Borrow(ctx context.Context) (sqlstore.Borrowed[sqlstore.Tx], error) {
	conn, err := p.BorrowSQL(ctx)
	if err != nil {
		return nil, err
	}
	var s session
	id := conn.ID()
	err = withPgx(conn.Native, func(native *pgx.Conn) (err error) {
		id = native
		s, err = sessionOf(ctx, native)
		return err
	})
	if err != nil && !errors.Is(err, errWrappedDriver) {
		conn.Discard(ctx)
		return nil, err
	}
	p.latest.Store(&s)
	return newBorrowed[sqlstore.Tx](sqlConn{conn, id}, s), nil
}

// sqlConn goes by the pgx connection beneath database/sql's. With [stdlib.OpenDBFromPool], that one
// outlives database/sql's, which on closing would only hand it back to the pgxpool.
type sqlConn struct {
	sqlstore.SQLConn
	id any
}

func (c sqlConn) ID() any { return c.id }

func (c sqlConn) WithPgx(f func(*pgx.Conn) error) error { return withPgx(c.Native, f) }

func (c sqlConn) Discard(ctx context.Context) {
	_ = withPgx(c.Native, func(native *pgx.Conn) error { return native.Close(ctx) }) // a wrapped driver closes its own
	c.SQLConn.Discard(ctx)
}

func (p *sqlPool) ExecInTx(ctx context.Context, tx sqlstore.Tx, st sqlstore.Statement) error {
	// What wraps a transaction may prepare the statement itself, and would count pgx's option as an argument.
	if _, plain := tx.(*sql.Tx); plain {
		st = p.likelySession(ctx).adaptInTx(st)
	}
	return sqlstore.ExecSQL(ctx, tx, st)
}

// likelySession assumes a pooler until a connection has been seen, which is safe and only a little
// slower. It can't borrow one now, since the caller's transaction may have the pool's last.
func (p *sqlPool) likelySession(ctx context.Context) session {
	if s := p.latest.Load(); s != nil {
		return *s
	}
	if _, isPgx := p.DB.Driver().(*stdlib.Driver); !isPgx {
		return session{}
	}
	p.borrowSoon(ctx)
	return session{pooled: true, unprepared: []any{pgx.QueryExecModeExec}}
}

func (p *sqlPool) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := p.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	var config *pgx.ConnConfig
	err = withPgx(conn, func(native *pgx.Conn) error {
		config = native.Config()
		return nil
	})
	if err := errors.Join(err, conn.Close()); err != nil {
		return nil, err
	}
	config.OnNotification = nil // it delivers to the connection that we copied
	return pgx.ConnectConfig(ctx, config)
}

func (p *sqlPool) isFull() bool {
	stats := p.DB.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

func withPgx(conn *sql.Conn, f func(*pgx.Conn) error) error {
	return conn.Raw(func(driverConn any) error {
		native, ok := driverConn.(interface{ Conn() *pgx.Conn })
		if !ok {
			return errWrappedDriver
		}
		return f(native.Conn())
	})
}
