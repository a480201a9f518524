package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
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
