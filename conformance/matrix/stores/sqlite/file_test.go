//go:build unix

package sqlite_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func TestOtherUsersCannotReadANewFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	wantModes := func(dir string, files int, want fs.FileMode) {
		t.Helper()
		entries, err := os.ReadDir(dir)
		if suite.Check(t, err); len(entries) != files {
			t.Errorf("the files are %v, want %d", entries, files)
		}
		for _, entry := range entries {
			info, err := entry.Info()
			if suite.Check(t, err); info.Mode() != want {
				t.Errorf("%s has the mode %v, want %v", entry.Name(), info.Mode(), want)
			}
		}
	}
	dir := t.TempDir()
	_, store := newSQLite(t, filepath.Join(dir, "outbox.db"), sqlite.Config{})
	wantModes(dir, 0, 0)
	suite.Check(t, store.Migrate(t.Context()))
	wantModes(dir, 3, 0o640) // with the write-ahead log and its index

	// A file that exists is the application's, and keeps its mode.
	dir = t.TempDir()
	suite.Check(t, os.WriteFile(filepath.Join(dir, "app.db"), nil, 0o644))
	_, store = newSQLite(t, filepath.Join(dir, "app.db"), sqlite.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	wantModes(dir, 3, 0o644)
}
