package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

func withLedger(t *testing.T) string {
	dsn := servers.Postgres(t)
	db, store := newPostgresSQL(t, dsn, postgres.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, suite.CreateLedger)
	return dsn
}

func pgxApp(t *testing.T, dsn string) suite.App[pgx.Tx] {
	pool, store := newPostgres(t, dsn, postgres.Config{DisableNotify: true})
	return suite.App[pgx.Tx]{
		Store: store, Inbox: store,
		Add: func(ctx context.Context, tx pgx.Tx, m outbox.Message) error {
			_, err := store.Add(ctx, tx, m)
			return err
		},
		Write: func(ctx context.Context, tx pgx.Tx, line string) error {
			_, err := tx.Exec(ctx, "INSERT INTO ledger VALUES ($1)", line)
			return err
		},
		Ledger: func() (lines []string) {
			suite.Check(t, pool.QueryRow(t.Context(), "SELECT array_agg(line) FROM ledger").Scan(&lines))
			return lines
		},
	}
}

func TestInbox(t *testing.T) {
	t.Run("pgx", func(t *testing.T) { suite.Inbox(t, withLedger, pgxApp) })
	t.Run("pgbouncer", func(t *testing.T) {
		suite.Inbox(t, func(t *testing.T) string {
			return servers.PgBouncer(t, withLedger(t)) + "&default_query_exec_mode=exec"
		}, pgxApp)
	})
	// At this level, a duplicate that has waited gets a serialization failure.
	t.Run("sql_serializable", func(t *testing.T) {
		suite.Inbox(t, withLedger, func(t *testing.T, dsn string) suite.App[*sql.Tx] {
			db, store := newPostgresSQL(t, dsn+"&default_transaction_isolation=serializable", postgres.Config{DisableNotify: true})
			return suite.SQLApp(t, db, store)
		})
	})
}

func TestTakingAMessageHoldsNobodyUp(t *testing.T) { suite.TakingHoldsNobodyUp(t, postgresBackend(t)) }

func TestExpiryWaitsForNoHandler(t *testing.T) {
	suite.ExpiryWaitsForNoHandler(t, postgresBackend(t).Inbox)
}

func TestAHandlerHasThePoolsIsolation(t *testing.T) {
	dsn := withLedger(t) + "&default_transaction_isolation=serializable"
	_, native := newPostgres(t, dsn, postgres.Config{})
	_, viaSQL := newPostgresSQL(t, dsn, postgres.Config{})
	var levels [2]string
	suite.WantOnce(t, native, "1", func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SHOW transaction_isolation").Scan(&levels[0])
	})
	suite.WantOnce(t, viaSQL, "2", func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SHOW transaction_isolation").Scan(&levels[1])
	})
	if levels != [2]string{"serializable", "serializable"} {
		t.Errorf("the levels were %q", levels)
	}
}

func TestAHandlerThatIgnoresAnErrorIsReported(t *testing.T) {
	app := pgxApp(t, withLedger(t))
	_, err := app.Inbox.Once(t.Context(), suite.Entry("1"), func(ctx context.Context, tx pgx.Tx) error {
		_, _ = tx.Exec(ctx, "SELECT 1 / 0")
		return nil
	})
	suite.WantAdvice(t, err, "ignores a statement's error")
	suite.WantOnce(t, app.Inbox, "1", suite.Nothing)
}

func TestHangingHandlersLeaveAConnection(t *testing.T) {
	t.Run("pgx", func(t *testing.T) {
		pool, err := pgxpool.New(t.Context(), fmt.Sprint(withLedger(t), "&pool_max_conns=", suite.SmallPool))
		suite.Check(t, err)
		defer pool.Close()
		store, err := postgres.New(pool, postgres.Config{})
		suite.Check(t, err)
		suite.HangingHandlersLeaveAConnection(t, store, store)
	})
	t.Run("sql", func(t *testing.T) {
		db, store := newPostgresSQL(t, withLedger(t), postgres.Config{})
		db.SetMaxOpenConns(suite.SmallPool)
		suite.HangingHandlersLeaveAConnection(t, store, store)
	})
}

// This ends the transaction behind the driver's back, after which a COMMIT would succeed with nothing to commit.
func TestAHandlerThatRollsBackByStatementLeavesItsMessage(t *testing.T) {
	_, store := newPostgres(t, withLedger(t), postgres.Config{})
	e := addPending(t, store, 1)[0]
	committed, err := store.Once(t.Context(), e, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "ROLLBACK")
		return err
	})
	if suite.WantAdvice(t, err, "a handler ends it"); committed {
		t.Error("it reported a commit")
	}
	if committed, err := store.Once(t.Context(), e, suite.Nothing); !committed || err != nil {
		t.Errorf("the next delivery: got %t and error %v, want a commit", committed, err)
	}
}

// addPending adds n messages, and returns the entries that take them off the queue.
func addPending(t *testing.T, store interface {
	outbox.Queue
	AddAndCommit(context.Context, ...outbox.Message) ([]outbox.Ref, error)
}, n int,
) (entries []outbox.InboxEntry) {
	t.Helper()
	_, err := store.AddAndCommit(t.Context(), slices.Repeat([]outbox.Message{{Topic: "orders"}}, n)...)
	suite.Check(t, err)
	page, err := store.Head(t.Context(), outbox.HeadQuery{Topic: "orders", Limit: n, MaxBytes: 1 << 20})
	suite.Check(t, err)
	for _, m := range page.Entries {
		e := suite.Entry(m.ID)
		e.Pending = &outbox.Pending{Topic: m.Topic, Handle: m.Handle()}
		entries = append(entries, e)
	}
	return entries
}

// roundTrips counts each query and each batch of the calls whose context has it.
type roundTrips struct{}

func (r roundTrips) count(ctx context.Context) context.Context {
	if n, ok := ctx.Value(r).(*int); ok {
		*n++
	}
	return ctx
}

func (r roundTrips) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return r.count(ctx)
}

func (r roundTrips) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return r.count(ctx)
}

func (roundTrips) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (roundTrips) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (roundTrips) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

func TestTakingAMessageCostsTwoRoundTrips(t *testing.T) {
	config, err := pgxpool.ParseConfig(withLedger(t))
	suite.Check(t, err)
	config.ConnConfig.Tracer = roundTrips{}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	suite.Check(t, err)
	defer pool.Close()
	store, err := postgres.New(pool, postgres.Config{})
	suite.Check(t, err)
	// The store first has to learn that the queue's file is large enough to keep a plan for.
	suite.Eventually(t, "one round trip begins and takes, and one commits", func() bool {
		var n int
		committed, err := store.Once(context.WithValue(t.Context(), roundTrips{}, &n), addPending(t, store, 1)[0], suite.Nothing)
		suite.Check(t, err)
		return committed && n == 2
	})
}

func TestTakingAMessageWorksInEachModeOfThePool(t *testing.T) {
	direct := withLedger(t)
	for through, dsn := range map[string]string{"direct": direct, "pgbouncer": servers.PgBouncer(t, direct)} {
		for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
			t.Run(through+"/"+mode, func(t *testing.T) {
				_, store := newPostgres(t, dsn+"&default_query_exec_mode="+mode, postgres.Config{})
				var wg sync.WaitGroup
				for _, e := range addPending(t, store, 40) {
					wg.Go(func() {
						_, listErr := store.ListShelved(t.Context(), firstOf(strings.Repeat("a", 32)))
						if committed, err := store.Once(t.Context(), e, suite.Nothing); !committed || errors.Join(listErr, err) != nil {
							t.Errorf("got %t and error %v, want a commit", committed, errors.Join(listErr, err))
						}
					})
				}
				wg.Wait()
				suite.WantBodies(t, store, "orders")
			})
		}
	}
}

func TestThePlanForTakingAMessageSuitsABacklog(t *testing.T) {
	for _, vacuum := range []string{"VACUUM ANALYZE", "VACUUM FULL ANALYZE"} {
		t.Run(vacuum, func(t *testing.T) {
			c := newCounted(t)
			store := c.store.(*postgres.SQLStore)
			take := func(e outbox.InboxEntry) {
				if committed, err := store.Once(t.Context(), e, suite.Nothing); !committed || err != nil {
					t.Fatalf("got %t and error %v, want a commit", committed, err)
				}
			}
			suite.Exec(t, c.db, vacuum+" outfuse_messages")
			for range 20 {
				take(addPending(t, store, 1)[0])
			}
			e := addPending(t, store, 1)[0]
			suite.Exec(t, c.db, "INSERT INTO outfuse_messages (topic) SELECT 'orders' FROM generate_series(1, 20000)")
			if read := c.rowsReadBy(func() { take(e) }); read > 100 {
				t.Errorf("it read %d rows", read)
			}
		})
	}
}
