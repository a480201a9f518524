package stored_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// kind is one make of store.
type kind struct {
	name, extension string
	// released is the last version of its schema that has been released. Raise it with each release
	// that has a new one. Until then that version can still change, and has no fixture.
	released int
	open     func(*testing.T) site
}

func kinds() []kind {
	return []kind{
		sqliteKind(),
		{"postgres", ".sql", 1, openPostgres},
		{"mysql", ".sql", 1, openMySQL},
		{"mariadb", ".sql", 1, openMariaDB},
		{"mssql", ".sql", 1, openMSSQL},
		{"mongodb", ".json", 1, openMongoDB},
		{"dynamodb", ".json", 1, openDynamoDB},
	}
}

// site is an empty database, and a store that has not touched it yet.
type site struct {
	storetest.Backend
	schema migrator
	// addPlain adds [plain] as another language would.
	addPlain func()
	dump     func() []byte
	// restore must not use the store, whose idea of the schema is what is under test.
	restore func(dump []byte)
}

type migrator interface {
	Migrate(context.Context) error
	Migrations() ([]outbox.Migration, error)
}

func newAdmin(t *testing.T, store outbox.Store, breakers breaker.Store) *admin.Admin {
	set, err := breaker.New(breaker.Config{Store: breakers, Logger: logger(t)})
	suite.Check(t, err)
	a, err := admin.New(store, admin.Config{Breakers: set, Logger: logger(t)})
	suite.Check(t, err)
	return a
}

func logger(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }
