package stores

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/outfuse/outfuse/stores/sqlite"
)

type sqliteStore struct {
	*sqlStore
	path   string
	create bool
}

func openSQLite(opts Options) (Store, error) {
	path := strings.TrimPrefix(opts.URL, "sqlite:")
	// Some tools take sqlite://a/b for a relative path and others for a host, so we don't guess.
	hasHost := strings.HasPrefix(path, "//") && !strings.HasPrefix(path, "///")
	switch {
	case path == "", path == ":memory:", hasHost, strings.Contains(path, "?"):
		return nil, errors.New("--store: sqlite: takes a file's path and nothing else, as in sqlite:outfuse.db or sqlite:/data/app.db")
	case opts.Schema != "":
		return nil, errors.New("--schema does not apply to SQLite: use --table-prefix")
	}
	open := sqlite.OpenExisting
	if opts.Create {
		open = sqlite.Open
	}
	db, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	store, err := sqlite.New(db, sqlite.Config{TablePrefix: opts.TablePrefix})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	path = filepath.Clean(path)
	return &sqliteStore{&sqlStore{sqlBackend: store, db: db, name: "sqlite:" + path}, path, opts.Create}, nil
}

// Check names a missing file, of which SQLite says only that it can't open it.
func (s *sqliteStore) Check(ctx context.Context) error {
	if s.create {
		return s.Migrate(ctx)
	}
	if _, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is no such file: check --store, or run `outfuse migrate`")
	}
	return s.sqlStore.Check(ctx)
}

// Migrate names a missing directory, of which SQLite says only that it can't open the file.
func (s *sqliteStore) Migrate(ctx context.Context) error {
	if _, err := os.Stat(filepath.Dir(s.path)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no directory %s", filepath.Dir(s.path))
	}
	return s.sqlStore.Migrate(ctx)
}
