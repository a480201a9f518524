package mysql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mysql"
)

func TestMain(m *testing.M) { servers.Main(m) }

// newURL returns the URL of an empty database.
type newURL func(testing.TB) string

func onEachServer(t *testing.T, test func(*testing.T, newURL)) {
	t.Helper()
	for name, server := range map[string]newURL{"MySQL": servers.MySQL, "MariaDB": servers.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func open(t *testing.T, url string, cfg mysql.Config) (*sql.DB, *mysql.Store) {
	t.Helper()
	db, err := sql.Open("mysql", servers.MySQLDSN(url))
	suite.Check(t, err)
	db.SetMaxOpenConns(24)
	db.SetMaxIdleConns(24)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	store, err := mysql.New(db, cfg)
	suite.Check(t, err)
	return db, store
}

func newBackend(t *testing.T, url string) (*sql.DB, storetest.Backend) {
	t.Helper()
	db, store := open(t, url, mysql.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	return db, storetest.Backend{Store: store, Inbox: storetest.BindInbox(store), Begin: suite.BeginSQL(db, store), MaxBodyBytes: mysql.MaxBodyBytes}
}

func TestConformance(t *testing.T) {
	// The store must not depend on how the application has set up its pool.
	const odd = "?parseTime=true&loc=Local&time_zone=%27%2B09:30%27&charset=latin1&clientFoundRows=true&sql_mode=%27ANSI%27&autocommit=0&sql_safe_updates=1"
	onEachServer(t, func(t *testing.T, server newURL) {
		for name, settings := range map[string]string{"default": "", "odd": odd} {
			t.Run(name, func(t *testing.T) {
				suite.Conformance(t, func(t *testing.T) storetest.Backend {
					_, b := newBackend(t, server(t)+settings)
					return b
				})
			})
		}
	})
}

const insert = "INSERT INTO outfuse_messages (topic, message_key, body) VALUES ('orders', 'k', "

func TestBoundBytesArriveWhateverTheConnectionsSettings(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		for _, settings := range []string{
			"charset=latin1", "charset=utf8mb3", "charset=latin1&interpolateParams=true", "interpolateParams=true&sql_mode=%27NO_BACKSLASH_ESCAPES%27",
		} {
			t.Run(settings, func(t *testing.T) {
				suite.ThePublicInsertCarriesAnyJSON(t, suite.Database{
					Open:   func(outbox.AddHook) (*sql.DB, suite.SQLStore) { return open(t, server(t)+"?"+settings, mysql.Config{}) },
					Insert: insert + "?)", Bind: suite.BindBytes,
				})
			})
		}
	})
}

func TestSQL(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		suite.SQL(t, func(t *testing.T) suite.Database {
			url := server(t) + "?multiStatements=true"
			return suite.Database{
				Open:         func(hook outbox.AddHook) (*sql.DB, suite.SQLStore) { return open(t, url, mysql.Config{AddHook: hook}) },
				Body:         func(size int) string { return fmt.Sprintf("REPEAT(' ', %d)", size) },
				MaxBodyBytes: mysql.MaxBodyBytes,

				Insert: insert + "?)", Bind: suite.BindBytes,
				Literal: func(text string) string {
					return insert + "'" + strings.NewReplacer("'", "''", `\`, `\\`).Replace(text) + "')"
				},
			}
		})
	})
}

func TestUnsafeNamesAreRefused(t *testing.T) {
	suite.UnsafeNamesAreRefused(t, func(name string) error {
		_, err := mysql.New(new(sql.DB), mysql.Config{TablePrefix: name})
		return err
	})
	suite.UnsafeNamesAreRefused(t, func(name string) error {
		_, err := mysql.New(new(sql.DB), mysql.Config{Schema: name})
		return err
	})
}
