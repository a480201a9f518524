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
	for _, relation := range []string{
		"messages", "shelf", "records", "inbox", "migrations", "epoch", "positions", "within_limits", "admit",
		"live_by_key", "timed_by_key", "timed_by_time", "shelf_by_chain", "shelf_by_fingerprint", "shelf_by_owner",
	} {
		if names[relation] = `"` + cfg.TablePrefix + relation + `"`; cfg.Schema != "" {
			names[relation] = `"` + cfg.Schema + `".` + names[relation]
		}
	}
	for name, sql := range map[string]string{
		"lock_messages":           lockTable("{messages}", ""),
		"lock_messages_and_shelf": lockTable("{messages}", lockShelfToo),
		"revoke_public":           revokePublic,
		"missing_indexes":         missingIndexes,
		"shelf_lacks_columns":     shelfLacksColumns,
		"add_shelf_columns":       addShelfColumns,
		"refuse_large_tables":     refuseLargeTables,
	} {
		names[name] = sqlstore.NewNames(names).Replace(sql)
	}
	return names
}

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

		Topics: topics, Lookup: lookup, Count: count, Requeue: requeue, Discard: discard,
		Head: func(q outbox.HeadQuery, largest int) sqlstore.Statement {
			return plans.keep(head(q, largest, marks.of(q.Topic)))
		},
		Ack:    func(r outbox.AckRequest) sqlstore.Statement { return plans.keep(ack(r, marks.pageEnd(r.Topic))) },
		Shelve: func(r outbox.ShelveRequest) []sqlstore.Statement { return shelve(r, marks.pageEnd(r.Topic)) },

		Parking:       parking(plans),
		RecordAndTake: func(e outbox.InboxEntry) sqlstore.Statement { return plans.keep(recordAndTake(e)) },
		WasRecorded:   func(err error) bool { return code(err) == uniqueViolation },
		// A savepoint needs a live transaction. With no write after it, it takes no transaction id.
		AfterEffect: "SAVEPOINT outfuse_inbox", ExpireInbox: expireInbox,
	}
}
