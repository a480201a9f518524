package sqlite

import (
	"context"
	"embed"
	"errors"
	"strings"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

//go:embed migrations/*.sql
var migrations embed.FS

// unsafeSettings selects a reason for each setting under which messages would go wrong.
// In UTF-16 the hex of an id never matches a handle's, so each message would be sent for ever.
const unsafeSettings = `
SELECT 'the database is in UTF-16, so copy it to one in UTF-8' FROM pragma_encoding WHERE encoding <> 'UTF-8'
UNION ALL
SELECT 'journal_mode is OFF, so a message that is rolled back could be sent: open the database with WAL'
FROM pragma_journal_mode WHERE journal_mode = 'off'
UNION ALL
SELECT 'read_uncommitted is on, so a message could be sent before it commits: open the database without it'
FROM pragma_read_uncommitted WHERE read_uncommitted`

func inspect(ctx context.Context, ask sqlstore.Ask) ([]sqlstore.Hazard, error) {
	return ask.Hazards(ctx, sqlstore.NewStatement(unsafeSettings), outbox.RiskData)
}

// prelude refuses a database in UTF-16 to a migration tool too.
const prelude = `CREATE TABLE IF NOT EXISTS {migrations} (
    version INTEGER PRIMARY KEY,
    CONSTRAINT database_is_in_utf_8 CHECK (hex('a') = '61')
);
`

func dialect(prefix string) sqlstore.Dialect {
	names := map[string]string{"prefix": prefix}
	for _, table := range []string{"messages", "shelf", "records", "inbox", "migrations"} {
		names[table] = `"` + prefix + table + `"`
	}
	return sqlstore.Dialect{
		Names:           names,
		Time:            func(t time.Time) any { return sqlstore.TextTime(t) },
		IgnoreDuplicate: "ON CONFLICT DO NOTHING",
		ReadsLazily:     true,
		OneWriter:       true,
		Transient:       func(err error) bool { return code(err) == codes.SQLITE_BUSY },
		MissingTable: func(err error) bool {
			return code(err) == codes.SQLITE_ERROR && strings.Contains(err.Error(), "no such table")
		},
		Inspect:    inspect,
		Migrations: migrations,
		Prelude:    prelude,

		Topics: topics, Head: head, Lookup: lookup, Count: count, Ack: ack,
		Shelve: shelve, Requeue: requeue, Discard: discard, Parking: parking(),

		// Some errors roll back the whole transaction, and its savepoints with it.
		BeforeEffect: "SAVEPOINT outfuse_inbox", AfterEffect: "RELEASE SAVEPOINT outfuse_inbox", ExpireInbox: expireInbox,
	}
}

// code is an error's primary result code, or 0.
func code(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}
