package postgres

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// With a queue's stale statistics, the planner may take any index that fits a statement at all. So
// each statement fits only one. The indexes below are partial, which hides them from the statements
// that go by position. Their columns are expressions, which hides the primary key from the
// statements that go by key.
const (
	indexedTopic    = `(topic || '')`
	indexedKey      = `coalesce(message_key, '')`
	indexedPosition = `(position + 0)`

	isLive  = `deliver_at IS NULL`
	isTimed = `deliver_at IS NOT NULL`
	// hasTime means the same as isTimed, which the planner can't tell.
	hasTime = `num_nulls(deliver_at) = 0`

	keyColumns = `(` + indexedTopic + `, ` + indexedKey + `, ` + indexedPosition + `)`
)

// missingIndexes selects each index that has yet to be built. One is invalid while it is being
// built concurrently, and after such a build has failed. It is large if writers would notice its build.
const missingIndexes = `SELECT name, relation, kind, definition, indexrelid IS NOT NULL AS invalid, pg_relation_size(relation) > 2 * 1024 * 1024 AS large FROM (VALUES
        ('{live_by_key}', '{messages}'::regclass, 'INDEX', $index$"{prefix}live_by_key" ON {messages} ` + keyColumns + ` WHERE ` + isLive + `$index$),
        ('{timed_by_key}', '{messages}', 'INDEX', $index$"{prefix}timed_by_key" ON {messages} ` + keyColumns + ` WHERE ` + isTimed + `$index$),
        ('{timed_by_time}', '{messages}', 'INDEX', $index$"{prefix}timed_by_time" ON {messages} (` + indexedTopic + `, deliver_at, ` + indexedPosition + `) WHERE ` + hasTime + `$index$),
        ('{shelf_by_chain}', '{shelf}', 'INDEX', $index$"{prefix}shelf_by_chain" ON {shelf} ` + chainColumns + ` WHERE chain IS NOT NULL$index$),
        ('{shelf_by_fingerprint}', '{shelf}', 'UNIQUE INDEX', $index$"{prefix}shelf_by_fingerprint" ON {shelf} (fingerprint) WHERE fingerprint IS NOT NULL$index$),
        ('{shelf_by_owner}', '{shelf}', 'INDEX', $index$"{prefix}shelf_by_owner" ON {shelf} ` + ownerColumns + ` WHERE ` + isConsumers + `$index$)
    ) wanted (name, relation, kind, definition) LEFT JOIN pg_index ON indexrelid = to_regclass(name) WHERE indisvalid IS NOT TRUE`

// The shelf's new indexes need its new columns. Adding those rewrites no row, but locks the shelf.
const (
	shelfLacksColumns = `NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = '{shelf}'::regclass AND attname = 'chain')`
	addShelfColumns   = `ALTER TABLE {shelf} ADD COLUMN IF NOT EXISTS chain text COLLATE "C", ADD COLUMN IF NOT EXISTS fingerprint text COLLATE "C"`
)

// refuseLargeTables is PL/pgSQL. A migration tool runs its script in a transaction, where an index
// can only be built while writers wait. That is harmless if the table's file is small. Otherwise the
// script stops, and names the statements to run first.
const refuseLargeTables = `DECLARE steps text;
    BEGIN
        SELECT CASE WHEN bool_or(relation = '{shelf}'::regclass) AND ` + shelfLacksColumns + `
                THEN '` + addShelfColumns + `; ' ELSE '' END
            || string_agg(CASE WHEN invalid THEN 'DROP INDEX CONCURRENTLY ' || name || '; ' ELSE '' END
                || 'CREATE ' || kind || ' CONCURRENTLY ' || definition || ';', ' ')
        INTO steps FROM (` + missingIndexes + `) missing_index WHERE large;
        IF steps IS NOT NULL THEN
            RAISE SQLSTATE '` + tooLargeToIndex + `' USING MESSAGE = 'a table is too large to index while writers wait. Run "outfuse migrate", '
                || 'or run these one at a time, outside any transaction, and then this script again: ' || steps;
        END IF;
    END`

// selectNextIndex also finds whether someone is building or dropping an index now. Autovacuum, which
// has no user, takes the same lock, but gives way.
const selectNextIndex = `
SELECT name, kind, definition, invalid, relation = '{shelf}'::regclass AND ` + shelfLacksColumns + `, EXISTS (
    SELECT FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.relation = missing.relation AND mode = 'ShareUpdateExclusiveLock' AND usesysid IS NOT NULL AND datname = current_database())
FROM (` + missingIndexes + `) missing WHERE large ORDER BY name LIMIT 1`

// indexer builds the missing indexes of large tables while writers go on.
//
// Several processes may be migrating, and they can't queue for a lock: a concurrent build waits for
// every older statement, so it would deadlock with one that waits for it. Nor does a session's lock
// work behind a pooler. So each polls until nobody else is building.
type indexer struct {
	db    sqlstore.DB
	names *strings.Replacer
}

func (x indexer) buildAll(ctx context.Context) error {
	const mostCollisions = 10
	for collisions := 0; ; {
		// The pause is random, so that processes that started together don't look together.
		select {
		case <-time.After(rand.N(200 * time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
		done, err := x.step(ctx)
		switch code(err) {
		case deadlockDetected, duplicateTable, uniqueViolation: // another process began in the same instant
			if collisions++; collisions < mostCollisions {
				continue
			}
		}
		if done || err != nil {
			return err
		}
	}
}

// step builds one index, adds the columns that it needs, or drops what a failed build has left.
func (x indexer) step(ctx context.Context) (done bool, err error) {
	var (
		name, kind, definition               string
		missing, invalid, lacksColumns, busy bool
	)
	dest := []any{&name, &kind, &definition, &invalid, &lacksColumns, &busy}
	err = x.db.Query(ctx, sqlstore.NewStatement(x.names.Replace(selectNextIndex)), dest, func() bool {
		missing = true
		return true
	})
	switch {
	case err != nil || busy:
	case !missing:
		done = true
	case lacksColumns:
		_, err = x.db.Exec(ctx, sqlstore.NewStatement(x.names.Replace("DO $$ BEGIN "+lockTable("{shelf}", "")+"; "+addShelfColumns+"; END $$")))
	case invalid:
		_, err = x.db.Exec(ctx, sqlstore.NewStatement("DROP INDEX CONCURRENTLY IF EXISTS "+name))
	default:
		_, err = x.db.Exec(ctx, sqlstore.NewStatement("CREATE "+kind+" CONCURRENTLY "+definition))
	}
	return done, err
}
