package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// pgxPool is a [sqlstore.Pool] and a connector.
type pgxPool struct{ pool *pgxpool.Pool }

func (p pgxPool) Borrow(ctx context.Context) (sqlstore.Borrowed[pgx.Tx], error) {
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	s, err := sessionOf(ctx, conn.Conn())
	if err != nil {
		conn.Release()
		return nil, err
	}
	return pipelined{newBorrowed[pgx.Tx](pgxPooled{pgxConn{conn}, conn}, s), conn.Conn()}, nil
}

func (p pgxPool) Idle() int { return int(p.pool.Stat().IdleConns()) }

func (pgxPool) ExecInTx(ctx context.Context, tx pgx.Tx, st sqlstore.Statement) error {
	if conn := tx.Conn(); conn != nil { // a test's double may have none
		s, err := sessionOf(ctx, conn)
		if err != nil {
			return err
		}
		st = s.adaptInTx(st)
	}
	_, err := pgxConn{tx}.Exec(ctx, st)
	return err
}

func (p pgxPool) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

func (p pgxPool) isFull() bool {
	stat := p.pool.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

// pgxPooled is a driverConn.
type pgxPooled struct {
	pgxConn
	conn *pgxpool.Conn
}

func (c pgxPooled) InTx(ctx context.Context, f func(sqlstore.Conn) error) error {
	return pgx.BeginTxFunc(ctx, c.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return f(pgxConn{tx}) })
}

func (c pgxPooled) Begin(ctx context.Context) (sqlstore.Transaction[pgx.Tx], error) {
	tx, err := c.conn.Begin(ctx)
	if err != nil {
		return sqlstore.Transaction[pgx.Tx]{}, err
	}
	return pgxTransaction(tx), nil
}

func pgxTransaction(tx pgx.Tx) sqlstore.Transaction[pgx.Tx] {
	return sqlstore.Transaction[pgx.Tx]{
		Native: tx, Conn: pgxConn{tx}, Commit: tx.Commit, Rollback: tx.Rollback,
		// Each of the server's replies ends with a status: T in a transaction, E in one that has failed, and I outside any.
		Usable: func() bool { return tx.Conn().PgConn().TxStatus() == 'T' },
	}
}

func (c pgxPooled) WithPgx(f func(*pgx.Conn) error) error { return f(c.conn.Conn()) }

func (c pgxPooled) ID() any  { return c.conn.Conn() }
func (c pgxPooled) Release() { c.conn.Release() }

func (c pgxPooled) Discard(ctx context.Context) {
	_ = c.conn.Conn().Close(ctx) // the socket is closed whatever this returns
	c.conn.Release()
}

type pgxConn struct {
	runner interface {
		Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	}
}

func (c pgxConn) Exec(ctx context.Context, s sqlstore.Statement) (int64, error) {
	tag, err := c.runner.Exec(ctx, s.SQL, s.Args...)
	return tag.RowsAffected(), err
}

func (c pgxConn) Query(ctx context.Context, s sqlstore.Statement, dest []any, each func() bool) error {
	rows, err := c.runner.Query(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	return scanRows(rows, dest, each)
}

func scanRows(rows pgx.Rows, dest []any, each func() bool) error {
	for rows.Next() {
		if rows.Scan(dest...) != nil || !each() {
			break
		}
	}
	rows.Close()
	return rows.Err() // which includes a failed scan
}
