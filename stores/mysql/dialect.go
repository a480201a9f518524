package mysql

import (
	"embed"
	"time"

	"github.com/outfuse/outfuse/core/sqlstore"
)

//go:embed migrations/*.sql
var migrations embed.FS

func dialect(cfg Config) sqlstore.Dialect {
	names := map[string]string{"prefix": cfg.TablePrefix, "schema": "DATABASE()", "restore_lock_wait": restoreLockWait}
	if cfg.Schema != "" {
		names["schema"] = "'" + cfg.Schema + "'"
	}
	for _, table := range []string{"messages", "shelf", "records", "inbox", "migrations"} {
		if names[table] = "`" + cfg.TablePrefix + table + "`"; cfg.Schema != "" {
			names[table] = "`" + cfg.Schema + "`." + names[table]
		}
	}
	return sqlstore.Dialect{
		Names: names,
		// Times travel as text in UTC, so that the pool's parseTime, loc and time_zone don't matter.
		Time:       func(t time.Time) any { return t.UTC().Format("2006-01-02 15:04:05.000000") },
		TimeAsText: timeAsText,

		Duplicate:    func(err error) bool { return number(err) == duplicateEntry },
		MissingTable: func(err error) bool { return number(err) == noSuchTable },
		Transient:    transient,
		Explain:      explain,

		Inspect: inspector(cfg),
		// DDL commits, so migrations take no lock: each statement is safe to repeat.
		Migrations: migrations, AfterFailedMigration: restoreLockWait,
		Prelude: "CREATE TABLE IF NOT EXISTS {migrations} (version INT PRIMARY KEY) ENGINE = InnoDB;\n",

		Topics: topics, TopicsPlan: "EXPLAIN FORMAT=JSON " + topics, Hops: hops,
		Head: head, Lookup: lookup, Count: count, Ack: ack, Shelve: shelve, LockSlots: lockSlots, Discard: discard,
		Parking: parking(),

		// A deadlock or DDL ends the whole transaction, and its savepoints with it.
		BeforeEffect: "SAVEPOINT outfuse_inbox", AfterEffect: "RELEASE SAVEPOINT outfuse_inbox", ExpireInbox: expireInbox,
	}
}

// timeAsText avoids DATE_FORMAT, which would be a third of the cost of reading a message.
func timeAsText(column string) string {
	// In MariaDB's ORACLE mode, CONCAT would skip a NULL.
	return "CASE WHEN " + column + " IS NOT NULL THEN REPLACE(CONCAT(" + column + ", 'Z'), ' ', 'T') END"
}
