package stored_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func sqliteKind() kind { return kind{"sqlite", ".sqlite3", 1, openSQLite} }

func openSQLite(t *testing.T) site {
	path := filepath.Join(t.TempDir(), "outfuse.db")
	db, err := sqlite.Open(path)
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	store, err := sqlite.New(db, sqlite.Config{})
	suite.Check(t, err)

	s := sqlSite(t, db, store)
	// The last connection to close moves the write-ahead log into the file.
	disconnect := func() { db.SetMaxIdleConns(0) }
	s.dump = func() []byte {
		disconnect()
		file, err := os.ReadFile(path)
		suite.Check(t, err)
		return file
	}
	s.restore = func(file []byte) {
		disconnect()
		suite.Check(t, os.WriteFile(path, file, 0o600))
		db.SetMaxIdleConns(2)
	}
	return s
}
