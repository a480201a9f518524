package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// driverConn is the part of [sqlstore.Borrowed] that differs between pgxpool and database/sql.
type driverConn[T any] interface {
	sqlstore.DB
	Begin(ctx context.Context) (sqlstore.Transaction[T], error)
	ID() any
	Release()
	Discard(ctx context.Context)
	// WithPgx lends f the connection beneath the driver's. It fails if a wrapper hides that.
	WithPgx(f func(*pgx.Conn) error) error
}

// borrowed is a [sqlstore.Borrowed] that suits its statements to the connection's session.
type borrowed[T any] struct {
	adaptedConn
	driver  driverConn[T]
	session session
}

func newBorrowed[T any](conn driverConn[T], s session) borrowed[T] {
	return borrowed[T]{adaptedConn{conn, s.adapt}, conn, s}
}

func (b borrowed[T]) Query(ctx context.Context, s sqlstore.Statement, dest []any, each func() bool) error {
	if s.InIndexOrder && b.session.prepares() {
		return b.driver.WithPgx(func(conn *pgx.Conn) error { return queryInIndexOrder(ctx, conn, s, dest, each) })
	}
	return b.adaptedConn.Query(ctx, s, dest, each)
}

func (b borrowed[T]) InTx(ctx context.Context, f func(sqlstore.Conn) error) error {
	return b.driver.InTx(ctx, func(tx sqlstore.Conn) error { return f(adaptedConn{tx, b.session.adaptInTx}) })
}

func (b borrowed[T]) Begin(ctx context.Context) (sqlstore.Transaction[T], error) {
	tx, err := b.driver.Begin(ctx)
	return b.adaptTx(tx), err
}

func (b borrowed[T]) adaptTx(tx sqlstore.Transaction[T]) sqlstore.Transaction[T] {
	tx.Conn = adaptedConn{tx.Conn, b.session.adapt}
	return tx
}

func (b borrowed[T]) CheckWritable(ctx context.Context) error { return b.session.checkWritable(ctx, b) }

func (b borrowed[T]) ID() any  { return b.driver.ID() }
func (b borrowed[T]) Release() { b.driver.Release() }

func (b borrowed[T]) Discard(ctx context.Context) {
	if b.session.pooled {
		// It is the pooler's own connection that leads to the old primary. The pooler closes that too,
		// if its client leaves in the middle of a transaction.
		_, _ = b.Exec(ctx, sqlstore.NewStatement("BEGIN"))
	}
	b.driver.Discard(ctx)
}
