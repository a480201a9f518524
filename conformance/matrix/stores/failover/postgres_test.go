package failover_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

func newPgxPool(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), url+"&pool_max_conns="+strconv.Itoa(poolSize))
	suite.Check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func fillPgxPool(t *testing.T, pool *pgxpool.Pool) {
	for range poolSize - 2 {
		conn, err := pool.Acquire(t.Context())
		suite.Check(t, err)
		defer conn.Release()
	}
}

func openPgx(t *testing.T, url, prefix string) app {
	pool := newPgxPool(t, url)
	store, err := postgres.New(pool, postgres.Config{TablePrefix: prefix, Logger: quiet})
	suite.Check(t, err)
	return app{
		store: store,
		begin: func(ctx context.Context) (storetest.Tx, error) {
			tx, err := pool.Begin(ctx)
			if err != nil {
				return nil, err
			}
			return storetest.Bind(store, tx, tx.Commit, tx.Rollback), nil
		},
		once: func(ctx context.Context, e outbox.InboxEntry) (bool, error) {
			return store.Once(ctx, e, func(context.Context, pgx.Tx) error { return nil })
		},
		fillPool: func() { fillPgxPool(t, pool) },
	}
}

func openPostgresSQL(t *testing.T, url, prefix string) app {
	db, err := sql.Open("pgx", url)
	suite.Check(t, err)
	store, err := postgres.NewSQL(db, postgres.Config{TablePrefix: prefix, Logger: quiet})
	suite.Check(t, err)
	return sqlApp(t, db, store)
}

// openSQLOverPgx has database/sql keep no connection itself, and borrow each from a pgxpool.
func openSQLOverPgx(t *testing.T, url, prefix string) app {
	pool := newPgxPool(t, url)
	db := stdlib.OpenDBFromPool(pool)
	store, err := postgres.NewSQL(db, postgres.Config{TablePrefix: prefix, Logger: quiet})
	suite.Check(t, err)
	a := sqlApp(t, db, store)
	db.SetMaxIdleConns(0)
	a.fillPool = func() { fillPgxPool(t, pool) }
	return a
}

func postgresOpeners() map[string]opener {
	return map[string]opener{"pgx": openPgx, "sql": openPostgresSQL, "layered": openSQLOverPgx}
}

func TestAppsFollowPostgresWhenTheOldPrimaryReturnsAsAStandby(t *testing.T) {
	pair := servers.PrivatePostgresPair(t)
	address := servers.NewProxy(t, pair.Primary().URL)
	fleets := make(map[string]*fleet)
	for name, open := range postgresOpeners() {
		suite.Check(t, open(t, pair.Primary().URL, name).store.Migrate(t.Context()))
		fleets[name] = startFleet(t, open, address.URL, pair.Standby().URL, name)
	}

	pair.FailOver()
	time.Sleep(5 * time.Second) // the address moves late
	for _, f := range fleets {
		f.fillPools()
	}
	address.MoveTo(pair.Primary().URL)

	var wg sync.WaitGroup
	for name, f := range fleets {
		wg.Go(func() { f.wantOnNewPrimary(t, name) })
	}
	wg.Wait()
}

// fence makes a primary read-only without closing a connection. It hears of no later write.
func fence(t *testing.T, url string) {
	db, err := sql.Open("pgx", url)
	suite.Check(t, err)
	defer db.Close()
	suite.Exec(t, db, "ALTER SYSTEM SET default_transaction_read_only = on")
	suite.Exec(t, db, "SELECT pg_reload_conf()")
	suite.Eventually(t, "it is read-only", func() (readOnly bool) {
		suite.Check(t, db.QueryRowContext(t.Context(), "SELECT current_setting('transaction_read_only')::bool").Scan(&readOnly))
		return readOnly
	})
}

func TestAppsLeaveAFencedPostgres(t *testing.T) {
	oldPrimary, newPrimary := servers.PrivatePostgres(t).URL, servers.PrivatePostgres(t).URL
	address := servers.NewProxy(t, oldPrimary)
	fleets, hinted := make(map[string]*fleet), make(map[string]*atomic.Bool)
	for name, open := range postgresOpeners() {
		suite.Check(t, open(t, oldPrimary, name).store.Migrate(t.Context()))
		suite.Check(t, open(t, newPrimary, name).store.Migrate(t.Context()))
		fleets[name] = startFleet(t, open, address.URL, newPrimary, name)
		fleets[name].fillPools()

		heard, listener := new(atomic.Bool), open(t, address.URL, name).store.(outbox.Watcher)
		suite.Start(t, func(ctx context.Context) error {
			listener.Watch(ctx, func(topic string) { heard.Store(topic == "new" || heard.Load()) })
			return nil
		})
		hinted[name] = heard
	}
	// PgBouncer has connections of its own to the old primary, which outlive its clients'.
	suite.Check(t, openPgx(t, oldPrimary, "pooled").store.Migrate(t.Context()))
	suite.Check(t, openPgx(t, newPrimary, "pooled").store.Migrate(t.Context()))
	pooled := startFleet(t, openPgx, servers.PgBouncer(t, address.URL)+"&default_query_exec_mode=exec", newPrimary, "pooled")

	fence(t, oldPrimary)
	if err := openPgx(t, oldPrimary, "pgx").store.Check(t.Context()); err != nil {
		t.Errorf("a read-only server can't be inspected: %v", err)
	}
	address.MoveTo(newPrimary)

	var wg sync.WaitGroup
	wg.Go(func() { pooled.wantOnNewPrimary(t, "PgBouncer") })
	for name, f := range fleets {
		wg.Go(func() { f.wantOnNewPrimary(t, name) })
		wg.Go(func() {
			wantSoon(t, name+", listening", func(ctx context.Context) error {
				if hinted[name].Load() {
					return nil
				}
				return errors.Join(f.onNew.add(ctx, "new"), errors.New("no hint has come"))
			})
		})
	}
	wg.Wait()
}
