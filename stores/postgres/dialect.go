package postgres

import (
	"embed"
	"strconv"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
	"github.com/outfuse/outfuse/core/storekit"
)

//go:embed migrations/*.sql
var migrations embed.FS

func names(cfg Config) map[string]string {
	names := map[string]string{"prefix": cfg.TablePrefix}
	for _, relation := range []string{"messages", "shelf", "records", "inbox", "migrations", "epoch", "positions", "within_limits", "admit"} {
		if names[relation] = `"` + cfg.TablePrefix + relation + `"`; cfg.Schema != "" {
			names[relation] = `"` + cfg.Schema + `".` + names[relation]
		}
	}
	names["lock_messages"] = sqlstore.NewNames(names).Replace(lockMessages)
	return names
}

// lockMessages is PL/pgSQL that keeps everyone else off the queue until the transaction ends.
// Each migration or repair that would make writers wait must take its lock this way.
const lockMessages = `-- This first lock holds up no writer, and makes autovacuum give way.
    LOCK TABLE {messages} IN SHARE UPDATE EXCLUSIVE MODE;
    -- While we wait behind a long transaction, every writer waits behind us. So we give up
    -- soon, let the writers catch up, and try again.
    SET LOCAL lock_timeout = '750ms';
    LOOP
        BEGIN
            LOCK TABLE {messages} IN ACCESS EXCLUSIVE MODE;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(1.5);
        END;
    END LOOP`

func dialect(cfg Config, marks *marks, plans *keptPlans) sqlstore.Dialect {
	prelude := "CREATE TABLE IF NOT EXISTS {migrations} (version integer PRIMARY KEY);\n"
	if schema := `"` + cfg.Schema + `"`; cfg.Schema != "" {
		// CREATE SCHEMA IF NOT EXISTS needs the right to create one even when it exists.
		prelude = "DO $$ BEGIN IF to_regnamespace('" + schema + "') IS NULL THEN CREATE SCHEMA " + schema + "; END IF; END $$;\n\n" + prelude
	}
	return sqlstore.Dialect{
		Names:           names(cfg),
		Placeholder:     func(n int) string { return "$" + strconv.Itoa(n) },
		IgnoreDuplicate: "ON CONFLICT DO NOTHING",
		Validated:       "validated",
		Transient:       transient,
		Explain:         explain,
		MissingTable:    func(err error) bool { return code(err) == undefinedTable },
		Migrations:      migrations,
		Prelude:         prelude,
		LockMigrations:  "SELECT pg_advisory_xact_lock(x'6f757466757365'::bigint)", // "outfuse"

		Inspect: inspect, Refusal: new(storekit.Refusal),

		Topics: topics, Lookup: lookup, Count: count, Shelve: shelve, Requeue: requeue, Discard: discard,
		Head: func(q outbox.HeadQuery, largest int) sqlstore.Statement {
			return plans.keep(head(q, largest, marks.of(q.Topic)))
		},
		Ack: func(r outbox.AckRequest) sqlstore.Statement { return plans.keep(ack(r)) },

		// A savepoint needs a live transaction. With no write after it, it takes no transaction id.
		AfterEffect: "SAVEPOINT outfuse_inbox", ExpireInbox: expireInbox,
	}
}
