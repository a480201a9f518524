package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// The consumers' indexes of the shelf are partial, and have expressions for columns, for the same
// reason as the queue's: each statement then fits only one index. Given a plain shelf_id, a planner that
// has seen one long chain would look for any chain by walking the primary key.
const (
	indexedShelfID      = `(shelf_id || '')`
	indexedSubscription = `(subscription || '')`
	indexedState        = `(state || '')`
	indexedDue          = `nullif(due, 'infinity')`

	isConsumers = `subscription <> ''`

	chainColumns = `(chain, ` + indexedShelfID + `)`
	ownerColumns = `(` + indexedSubscription + `, ` + indexedState + `, ` + indexedDue + `, ` + indexedShelfID + `)`
)

// parking hides its limits and its list in subqueries, as head does, so that the plan is the same for any of them.
func parking(plans *keptPlans) sqlstore.Parking {
	const (
		inChain    = `FROM {shelf} WHERE chain = $1 ORDER BY ` + indexedShelfID
		inState    = `FROM {shelf} WHERE ` + isConsumers + ` AND ` + indexedSubscription + ` = $1 AND ` + indexedState + ` = $2`
		inDueOrder = ` ORDER BY ` + indexedDue + `, ` + indexedShelfID + ` LIMIT (SELECT $4::bigint)`
	)
	return sqlstore.Parking{
		FirstOf: `FROM unnest((SELECT $1::text[])) AS asked (name),
    LATERAL (SELECT * FROM {shelf} WHERE chain = asked.name ORDER BY ` + indexedShelfID + ` LIMIT 1) found`,
		List:          func(chains []string) any { return chains },
		Chain:         inChain + ` LIMIT (SELECT $2::bigint)`,
		ChainBackward: inChain + ` DESC LIMIT (SELECT $2::bigint)`,
		Due:           inState + ` AND ` + indexedDue + ` <= $3` + inDueOrder,
		Undated:       inState + ` AND ` + indexedDue + ` IS NULL AND ` + indexedShelfID + ` > $3` + inDueOrder,
		KeepPlans:     !plans.pooled,
	}
}

// forbidSorting lasts to the end of its batch, which is a transaction.
const forbidSorting = `SELECT set_config('enable_sort', 'off', true)`

// queryInIndexOrder runs a prepared statement whose plan must suit a shelf of any size.
//
// The shelf is usually empty, and the best plan for that is to read all of it and sort. The server
// would still use that plan when a million messages had been parked. With sorting forbidden, it can
// only choose the index. The setting goes in the same round trip.
func queryInIndexOrder(ctx context.Context, conn *pgx.Conn, s sqlstore.Statement, dest []any, each func() bool) error {
	var batch pgx.Batch
	batch.Queue(forbidSorting)
	batch.Queue(s.SQL, s.Args...).Query(func(rows pgx.Rows) error { return scanRows(rows, dest, each) })
	return conn.SendBatch(ctx, &batch).Close()
}
