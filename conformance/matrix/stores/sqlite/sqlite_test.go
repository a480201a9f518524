package sqlite_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func newSQLite(t *testing.T, path string, cfg sqlite.Config) (*sql.DB, *sqlite.Store) {
	t.Helper()
	db, err := sqlite.Open(path)
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	store, err := sqlite.New(db, cfg)
	suite.Check(t, err)
	return db, store
}

func newBackend(t *testing.T) storetest.Backend {
	db, store := newSQLite(t, filepath.Join(t.TempDir(), "outbox.db"), sqlite.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	return storetest.Backend{Store: store, Inbox: storetest.BindInbox(store), Begin: suite.BeginSQL(db, store)}
}

func TestConformance(t *testing.T) { suite.Conformance(t, newBackend) }

// SQLite has one write lock, so writers do wait their turn. None may starve or fail.
func TestWritersAreLeftAlone(t *testing.T) { suite.WritersAreLeftAlone(t, newBackend(t), 100) }

const insert = "INSERT INTO outfuse_messages (topic, message_key, body) VALUES ('orders', 'k', "

func TestSQL(t *testing.T) {
	suite.SQL(t, func(t *testing.T) suite.Database {
		path := filepath.Join(t.TempDir(), "an odd?name#%41.db")
		return suite.Database{
			Open: func(hook outbox.AddHook) (*sql.DB, suite.SQLStore) {
				return newSQLite(t, path, sqlite.Config{AddHook: hook})
			},
			Body: func(size int) string { return fmt.Sprintf("zeroblob(%d)", size) },
			UTC:  "+00:00",

			Insert: insert + "?)", Bind: suite.BindBytes,
			Literal: func(text string) string { return insert + "'" + strings.ReplaceAll(text, "'", "''") + "')" },
		}
	})
}

func TestUnsafeNamesAreRefused(t *testing.T) {
	suite.UnsafeNamesAreRefused(t, func(name string) error {
		_, err := sqlite.New(new(sql.DB), sqlite.Config{TablePrefix: name})
		return err
	})
}

func TestItDeliversWhatAnotherLanguageWroteAsBytes(t *testing.T) {
	db, store := newSQLite(t, filepath.Join(t.TempDir(), "outbox.db"), sqlite.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, `INSERT INTO outfuse_messages (topic, message_key, id, body) VALUES ('t', x'e9', CAST(x'ff' AS TEXT), 42)`)
	var broker memory.Broker
	suite.Drain(t, store, &broker)
	if got := broker.Messages("t"); len(got) != 1 || got[0].Key != "\xe9" || got[0].ID != "\xff" || string(got[0].Body) != "42" {
		t.Errorf("it arrived as %+v", got)
	}
}

// No id would match its handle there, so each message would be sent for ever.
func TestADatabaseInUTF16IsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "outbox.db")
	other, err := sql.Open("sqlite", path)
	suite.Check(t, err)
	suite.Exec(t, other, "PRAGMA encoding = 'UTF-16'; CREATE TABLE orders (id)")
	suite.Check(t, other.Close())

	db, store := newSQLite(t, path, sqlite.Config{})
	suite.WantUnusable(t, store.Migrate(t.Context()), "UTF-16")
	suite.WantUnusable(t, store.Check(t.Context()), "UTF-16")

	migrations, err := store.Migrations()
	suite.Check(t, err)
	_, err = db.ExecContext(t.Context(), migrations[0].Script)
	suite.WantAdvice(t, err, "database_is_in_utf_8")

	// A tool that copies a database may turn its checks off.
	suite.Exec(t, db, "PRAGMA ignore_check_constraints = ON; INSERT INTO outfuse_migrations VALUES (1)")
	suite.WantUnusable(t, store.Check(t.Context()), "UTF-16")
}
