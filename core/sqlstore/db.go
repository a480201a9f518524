package sqlstore

import (
	"context"
	"database/sql"
)

// Tx is an application's database/sql transaction: a [*sql.Tx], or what sqlx, GORM or ent wrap
// around one. Commit is never called. It is here so that a [*sql.DB], through which a message would
// be added outside any transaction, doesn't compile.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Commit() error
}

// Conn runs statements, on a pool or in a transaction.
type Conn interface {
	// Exec returns the number of rows affected.
	Exec(ctx context.Context, s Statement) (int64, error)
	// Query scans each row into dest and calls each, until that returns false.
	Query(ctx context.Context, s Statement, dest []any, each func() bool) error
}

// DB is a pool of connections, or one of them.
type DB interface {
	Conn
	// InTx runs f in a READ COMMITTED transaction, which commits if f returns nil.
	InTx(ctx context.Context, f func(Conn) error) error
}

// Transaction is one that the store has begun, and lends to the application as Native.
type Transaction[T any] struct {
	Native T
	Conn   Conn
	// Rollback is called exactly once, even after Commit, when it must undo nothing.
	Commit, Rollback func(context.Context) error
	// Usable, if set, reports whether the transaction is still open and has not failed, without asking
	// the server. It stands in for [Dialect.AfterEffect].
	Usable func() bool
}

// Pipeliner is a [Borrowed] that can save the round trip that begins a transaction.
type Pipeliner[T any] interface {
	// BeginWith does what [BeginThenExec] does.
	BeginWith(ctx context.Context, first Statement) (tx Transaction[T], affected int64, err error)
}

// BeginThenExec begins a transaction, runs its first statement, and returns how many rows that
// affected. After an error no transaction is left open.
func BeginThenExec[T any](ctx context.Context, begin func(context.Context) (Transaction[T], error), first Statement) (Transaction[T], int64, error) {
	tx, err := begin(ctx)
	if err != nil {
		return Transaction[T]{}, 0, err
	}
	affected, err := tx.Conn.Exec(ctx, first)
	if err != nil {
		rollBack(ctx, tx)
		return Transaction[T]{}, 0, err
	}
	return tx, affected, nil
}

// BeginSQL is [Config.Begin] for a database/sql pool that has no failover to follow.
func BeginSQL(db *sql.DB) func(context.Context) (Transaction[Tx], error) {
	return func(ctx context.Context) (Transaction[Tx], error) { return beginSQL(ctx, db) }
}

// beginner is a pool or one connection.
type beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

func beginSQL(ctx context.Context, db beginner) (Transaction[Tx], error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return Transaction[Tx]{}, err
	}
	return Transaction[Tx]{
		Native: tx, Conn: sqlConn{tx},
		Commit:   func(context.Context) error { return tx.Commit() },
		Rollback: func(context.Context) error { return tx.Rollback() },
	}, nil
}

// PoolSizeSQL is [Config.PoolSize] for a database/sql pool.
func PoolSizeSQL(db *sql.DB) func() int {
	return func() int { return db.Stats().MaxOpenConnections }
}

// FromSQL adapts a database/sql pool that has no failover to follow. Others need a [Primary].
func FromSQL(db *sql.DB) DB { return sqlDB{sqlConn{db}, db} }

// ExecSQL runs a statement in a database/sql transaction, as [Config.ExecInTx] does.
func ExecSQL(ctx context.Context, tx Tx, s Statement) error {
	_, err := tx.ExecContext(ctx, s.SQL, s.Args...)
	return err
}

type sqlDB struct {
	sqlConn
	db beginner
}

func (d sqlDB) InTx(ctx context.Context, f func(Conn) error) error {
	tx, err := d.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(sqlConn{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

type sqlConn struct {
	runner interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (c sqlConn) Exec(ctx context.Context, s Statement) (int64, error) {
	result, err := c.runner.ExecContext(ctx, s.SQL, s.Args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c sqlConn) Query(ctx context.Context, s Statement, dest []any, each func() bool) error {
	rows, err := c.runner.QueryContext(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if !each() {
			break
		}
	}
	return rows.Err()
}
