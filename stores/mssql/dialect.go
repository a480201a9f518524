package mssql

import (
	"database/sql"
	"embed"
	"strconv"
	"time"

	"github.com/outfuse/outfuse/core/sqlstore"
	"github.com/outfuse/outfuse/core/storekit"
)

//go:embed migrations/*.sql
var migrations embed.FS

const prelude = `-- The store needs STRING_SPLIT, so this fails if the compatibility level is under 130.
DECLARE @split int = (SELECT count(*) FROM STRING_SPLIT(N'a', N','));

IF OBJECT_ID(N'{migrations}') IS NULL CREATE TABLE {migrations} (version int NOT NULL PRIMARY KEY);
`

const lockMigrations = `DECLARE @granted int
EXEC @granted = sp_getapplock @Resource = N'outfuse_migrations', @LockMode = 'Exclusive', @LockTimeout = -1
IF @granted < 0 RAISERROR (N'Another migration holds the lock, so try again.', 16, 1)`

const limit = "OFFSET 0 ROWS FETCH NEXT ? ROWS ONLY"

func dialect(cfg Config) sqlstore.Dialect {
	names := map[string]string{"prefix": cfg.TablePrefix, "exact": "COLLATE Latin1_General_100_BIN2"}
	schema, createSchema := "", ""
	if cfg.Schema != "" {
		schema = "[" + cfg.Schema + "]."
		createSchema = "IF SCHEMA_ID(N'" + cfg.Schema + "') IS NULL EXEC (N'CREATE SCHEMA [" + cfg.Schema + "]');\n\n"
	}
	for _, table := range []string{"messages", "shelf", "records", "inbox", "migrations"} {
		names[table] = schema + "[" + cfg.TablePrefix + table + "]"
	}
	return sqlstore.Dialect{
		Names:       names,
		Placeholder: func(n int) string { return "@p" + strconv.Itoa(n) },
		// The server would round, and so overflow at the end of 9999.
		Time:       func(t time.Time) any { return t.UTC().Truncate(time.Millisecond) },
		NoTime:     sql.NullTime{},
		BinaryKeys: true,
		Unpadded:   " + N'.'",
		Limit:      limit,

		Duplicate: func(err error) bool { return hasNumber(err, duplicateKey, duplicateInIndex) },
		Transient: transient, MissingTable: missingTable, Explain: explain,

		Migrations: migrations, Prelude: createSchema + prelude, LockMigrations: lockMigrations,

		Inspect: inspect, Refusal: new(storekit.Refusal),

		Insert: insert, Topics: topics, Head: head, Lookup: lookup, Count: count, Ack: ack,
		Shelve: shelve, Requeue: requeue, Discard: discard, MaxMoves: maxMoves, Parking: parking(),

		TakeLast: takeLast, ExpireInbox: expireInbox,
	}
}
