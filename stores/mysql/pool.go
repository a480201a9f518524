package mysql

import (
	"context"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// selectReadOnly needn't ask for super_read_only, which implies read_only. Aurora's replicas have
// only innodb_read_only.
const selectReadOnly = `SELECT @@global.read_only, @@global.innodb_read_only`

type pool struct{ sqlstore.SQLPool }

func (p pool) Borrow(ctx context.Context) (sqlstore.Borrowed[sqlstore.Tx], error) {
	conn, err := p.BorrowSQL(ctx)
	if err != nil {
		return nil, err
	}
	conn.DB = readCommitted{conn.DB}
	return connection{conn}, nil
}

type connection struct{ sqlstore.SQLConn }

// CheckWritable asks inside a transaction, as every statement of ours runs, so that a proxy that
// sends lone reads to a replica asks the primary. It refuses even a user whom read_only doesn't
// bind, since the new primary would never hear of that user's writes.
func (c connection) CheckWritable(ctx context.Context) error {
	tx, err := c.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	var settings [2]string
	if err := tx.Conn.Query(ctx, sqlstore.NewStatement(selectReadOnly), []any{&settings[0], &settings[1]}, func() bool { return true }); err != nil {
		return err
	}
	for _, setting := range settings {
		if setting != "0" && setting != "OFF" { // from version 12, MariaDB has words for read_only
			return sqlstore.ErrReadOnly
		}
	}
	return nil
}
