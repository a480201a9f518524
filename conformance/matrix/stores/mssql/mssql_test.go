package mssql_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"testing"

	driver "github.com/microsoft/go-mssqldb"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mssql"
)

func TestMain(m *testing.M) { servers.Main(m) }

// eachMode runs a test with READ_COMMITTED_SNAPSHOT on and off. It gets new databases from newURL.
func eachMode(t *testing.T, test func(t *testing.T, newURL func(*testing.T) string)) {
	t.Helper()
	for _, mode := range []struct {
		name string
		rcsi bool
	}{{"RCSI on", true}, {"RCSI off", false}} {
		t.Run(mode.name, func(t *testing.T) {
			newURL := func(t *testing.T) string { return servers.SQLServerWith(t, mode.rcsi) }
			newURL(t) // A test whose cases all skipped would itself count as passed.
			test(t, newURL)
		})
	}
}

// connect returns a pool whose connections run setup each time that they are taken.
func connect(t *testing.T, url, setup string) *sql.DB {
	t.Helper()
	connector, err := driver.NewConnector(url)
	suite.Check(t, err)
	connector.SessionInitSQL = setup
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	return db
}

func newStore(t *testing.T, db *sql.DB, cfg mssql.Config) *mssql.Store {
	t.Helper()
	store, err := mssql.New(db, cfg)
	suite.Check(t, err)
	return store
}

func migrated(t *testing.T, db *sql.DB) storetest.Backend {
	t.Helper()
	return migratedWith(t, db, mssql.Config{})
}

func migratedWith(t *testing.T, db *sql.DB, cfg mssql.Config) storetest.Backend {
	t.Helper()
	store := newStore(t, db, cfg)
	suite.Check(t, store.Migrate(t.Context()))
	return storetest.Backend{Store: store, Inbox: storetest.BindInbox(store), Begin: suite.BeginSQL(db, store)}
}

func TestConformance(t *testing.T) {
	eachMode(t, func(t *testing.T, newURL func(*testing.T) string) {
		// New databases and connections are slow, so each case just gets tables of its own.
		db := connect(t, newURL(t), "")
		suite.Conformance(t, func(t *testing.T) storetest.Backend {
			return migratedWith(t, db, mssql.Config{TablePrefix: rand.Text()})
		})
	})
}

const insert = "INSERT INTO outfuse_messages (topic, message_key, body) VALUES ('orders', 'k', "

func TestSQL(t *testing.T) {
	eachMode(t, func(t *testing.T, newURL func(*testing.T) string) {
		suite.SQL(t, func(t *testing.T) suite.Database {
			url := newURL(t)
			return suite.Database{
				Open: func(hook outbox.AddHook) (*sql.DB, suite.SQLStore) {
					db := connect(t, url, "")
					return db, newStore(t, db, mssql.Config{AddHook: hook})
				},
				Body: func(size int) string {
					return fmt.Sprintf("CAST(REPLICATE(CAST('x' AS varchar(max)), %d) AS varbinary(max))", size)
				},
				Bytes: func(quoted string) string { return "CAST(" + quoted + " AS varbinary(max))" },
				UTC:   "+00:00",

				Insert: insert + "@p1)", Bind: suite.BindBytes,
			}
		})
	})
}

func TestUnsafeNamesAreRefused(t *testing.T) {
	suite.UnsafeNamesAreRefused(t, func(name string) error {
		_, err := mssql.New(new(sql.DB), mssql.Config{TablePrefix: name})
		return err
	})
	suite.UnsafeNamesAreRefused(t, func(name string) error {
		_, err := mssql.New(new(sql.DB), mssql.Config{Schema: name})
		return err
	})
}
