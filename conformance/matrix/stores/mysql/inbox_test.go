package mysql_test

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mysql"
)

func TestInbox(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		suite.Inbox(t, func(t *testing.T) string {
			url := server(t)
			db, _ := newBackend(t, url)
			suite.Exec(t, db, suite.CreateLedger)
			return url
		}, func(t *testing.T, url string) suite.App[*sql.Tx] {
			db, store := open(t, url, mysql.Config{})
			return suite.SQLApp(t, db, store)
		})
	})
}

func TestTakingAMessageHoldsNobodyUp(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		_, b := newBackend(t, server(t))
		suite.TakingHoldsNobodyUp(t, b)
	})
}

func TestExpiryWaitsForNoHandler(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		_, b := newBackend(t, server(t))
		suite.ExpiryWaitsForNoHandler(t, b.Inbox)
	})
}

func TestAHandlerThatLosesADeadlockRunsAgain(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, store := open(t, server(t), mysql.Config{})
		suite.Check(t, store.Migrate(t.Context()))
		suite.Exec(t, db, "CREATE TABLE accounts (name char(1) PRIMARY KEY, n int)")
		suite.Exec(t, db, "INSERT INTO accounts VALUES ('a', 0), ('b', 0)")
		var (
			all, halfway sync.WaitGroup
			runs         atomic.Int64
		)
		halfway.Add(2)
		for first, second := range map[string]string{"a": "b", "b": "a"} {
			meet := sync.OnceFunc(func() { halfway.Done(); halfway.Wait() })
			all.Go(func() {
				suite.WantOnce(t, store, first, func(ctx context.Context, tx *sql.Tx) error {
					runs.Add(1)
					_, err := tx.ExecContext(ctx, "UPDATE accounts SET n = n + 1 WHERE name = ?", first)
					if meet(); err == nil {
						_, err = tx.ExecContext(ctx, "UPDATE accounts SET n = n + 1 WHERE name = ?", second)
					}
					return err
				})
			})
		}
		all.Wait()
		var total int
		if suite.Check(t, db.QueryRowContext(t.Context(), "SELECT sum(n) FROM accounts").Scan(&total)); total != 4 || runs.Load() < 3 {
			t.Errorf("%d runs added %d, want 4 from at least 3", runs.Load(), total)
		}
	})
}

func TestHangingHandlersLeaveAConnection(t *testing.T) {
	db, b := newBackend(t, servers.MySQL(t))
	db.SetMaxOpenConns(suite.SmallPool)
	suite.HangingHandlersLeaveAConnection(t, b.Store, b.Inbox)
}
