package sqlite_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func TestSettingsThatCouldSendAnUncommittedMessageAreRefused(t *testing.T) {
	for settings, reason := range map[string]string{
		"_pragma=journal_mode(OFF)":                "journal_mode is OFF",
		"cache=shared&_pragma=read_uncommitted(1)": "read_uncommitted is on",
		"": "", // the driver's defaults are slow, but safe
	} {
		db, err := sql.Open("sqlite", "file:"+filepath.Join(t.TempDir(), "outbox.db")+"?"+settings)
		suite.Check(t, err)
		store, err := sqlite.New(db, sqlite.Config{})
		suite.Check(t, err)
		if reason == "" {
			suite.Check(t, store.Migrate(t.Context()))
			suite.Check(t, store.Check(t.Context()))
		} else {
			suite.WantUnusable(t, store.Migrate(t.Context()), reason)
			suite.WantUnusable(t, store.Check(t.Context()), reason)
		}
		suite.Check(t, db.Close())
	}
}

// The store has no check for this, because SQLite goes on from the highest row if that is higher.
func TestPositionsNeverFallBehind(t *testing.T) {
	for _, spoil := range []string{"UPDATE sqlite_sequence SET seq = 1", "DELETE FROM sqlite_sequence"} {
		db, store := newSQLite(t, filepath.Join(t.TempDir(), "outbox.db"), sqlite.Config{})
		suite.Check(t, store.Migrate(t.Context()))
		suite.Exec(t, db, insert+"'1'); UPDATE outfuse_messages SET position = 1000;"+spoil)
		suite.Exec(t, db, insert+"'2')")
		suite.WantBodies(t, store, "orders", "1", "2")
	}
}
