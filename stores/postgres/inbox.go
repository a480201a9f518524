package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// recordAndTake records the entry only if it has deleted the message, which settles a race between two
// consumers. So the entry exists only if the application has added one id twice. That is rare enough
// to be an error, and ON CONFLICT would cost every message a twentieth of its time.
func recordAndTake(e outbox.InboxEntry) sqlstore.Statement {
	return sqlstore.NewStatement(`
WITH taken AS (DELETE FROM {messages} WHERE topic = $4 AND lane = 0 AND position = $5 AND id = $6 RETURNING true)
INSERT INTO {inbox} (subscription, id, expires) SELECT $1, $2, $3 FROM taken`,
		e.Subscription, e.ID, e.Expires, e.Pending.Topic, e.Pending.Handle.Position, e.Pending.Handle.ID)
}

const expireInbox = `
DELETE FROM {inbox} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {inbox} WHERE expires <= $1 ORDER BY expires LIMIT $2 FOR UPDATE SKIP LOCKED))`

// pipelined is a connection of a pgxpool, and a [sqlstore.Pipeliner].
type pipelined struct {
	borrowed[pgx.Tx]
	conn *pgx.Conn
}

// BeginWith sends BEGIN and the first statement together.
func (p pipelined) BeginWith(ctx context.Context, first sqlstore.Statement) (sqlstore.Transaction[pgx.Tx], int64, error) {
	// A batch has the pool's own mode, so it can't keep a statement from being prepared.
	if p.session.mustNotPrepare(first) {
		return sqlstore.BeginThenExec(ctx, p.Begin, first)
	}
	var (
		batch    pgx.Batch
		affected int64
	)
	batch.BeginTx(pgx.TxOptions{})
	batch.Queue(first.SQL, first.Args...).Exec(func(tag pgconn.CommandTag) error {
		affected = tag.RowsAffected()
		return nil
	})
	results := p.conn.SendBatch(ctx, &batch)
	tx := p.adaptTx(pgxTransaction(results.Tx()))
	if err := results.Close(); err != nil {
		_ = tx.Rollback(ctx) // if this fails, pgx closes the connection
		return sqlstore.Transaction[pgx.Tx]{}, 0, err
	}
	return tx, affected, nil
}
