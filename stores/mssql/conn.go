package mssql

import (
	"context"
	"database/sql"

	driver "github.com/microsoft/go-mssqldb"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// settings start each of our own batches, since a pooled connection may have been left with any.
// With a small TEXTSIZE, the server would cut bodies short without a word. With implicit
// transactions, our writes would seem to succeed, and roll back when the connection is reset.
const settings = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET XACT_ABORT ON; SET NOCOUNT ON; SET TEXTSIZE 2147483647; SET DEADLOCK_PRIORITY LOW;
IF @@OPTIONS & 2 = 2 THROW 50000, N'The connection has IMPLICIT_TRANSACTIONS on: give the store a pool that has it off.', 1;
`

// throwIfReadOnly raises foundReadOnly on a secondary replica.
const throwIfReadOnly = `IF CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128)) = N'READ_ONLY' THROW 50001, N'The database is read-only.', 1;`

type pool struct{ sqlstore.SQLPool }

func (p pool) Borrow(ctx context.Context) (sqlstore.Borrowed[sqlstore.Tx], error) {
	c, err := p.BorrowSQL(ctx)
	if err != nil {
		return nil, readError{err}
	}
	c.DB = session{conn{c.Native}, c.Native}
	return borrowed{c}, nil
}

// ExecInTx leaves the application's settings alone.
func (pool) ExecInTx(ctx context.Context, tx sqlstore.Tx, s sqlstore.Statement) error {
	_, err := tx.ExecContext(ctx, s.SQL, writeArgs(s.Args)...)
	return err
}

type borrowed struct{ sqlstore.SQLConn }

func (b borrowed) CheckWritable(ctx context.Context) error {
	switch _, err := b.Native.ExecContext(ctx, throwIfReadOnly); {
	case err == nil:
		return nil
	case hasNumber(err, foundReadOnly):
		return sqlstore.ErrReadOnly
	default:
		return readError{err}
	}
}

// session is a [sqlstore.DB] on one connection.
type session struct {
	conn
	native *sql.Conn
}

func (s session) InTx(ctx context.Context, f func(sqlstore.Conn) error) error {
	tx, err := s.native.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(conn{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

type conn struct {
	runner interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// Exec asks for the count. The driver's own is 0 under NOCOUNT, and takes in what triggers do.
func (c conn) Exec(ctx context.Context, s sqlstore.Statement) (affected int64, err error) {
	err = c.run(ctx, s.SQL+";\nSELECT @@ROWCOUNT", writeArgs(s.Args), []any{&affected}, func() bool { return true })
	return affected, err
}

func (c conn) Query(ctx context.Context, s sqlstore.Statement, dest []any, each func() bool) error {
	if err := c.run(ctx, s.SQL, s.Args, dest, each); err != nil {
		return readError{err}
	}
	return nil
}

// run scans the rows of every result. It reads to the end, since an error can follow them.
func (c conn) run(ctx context.Context, batch string, args, dest []any, each func() bool) error {
	if len(args) == 0 {
		// An argument makes the driver use sp_executesql, after which the settings revert.
		args = []any{0}
	}
	rows, err := c.runner.QueryContext(ctx, settings+batch, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for wanted := true; ; {
		for rows.Next() {
			if !wanted {
				continue
			}
			if err := rows.Scan(dest...); err != nil {
				return err
			}
			wanted = each()
		}
		if !rows.NextResultSet() {
			return rows.Err()
		}
	}
}

// writeArgs gives NULL a type, and all strings the same one. The driver would declare each with
// its own length, and the server would compile a plan for every mix of lengths.
func writeArgs(args []any) []any {
	typed := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case nil:
			typed[i] = sql.NullString{}
		case string:
			typed[i] = driver.NVarCharMax(arg)
		default:
			typed[i] = arg
		}
	}
	return typed
}
