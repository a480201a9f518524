package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/postgres"
)

// largeAtVersion1 has a queue that is too large to index while writers wait.
func largeAtVersion1(t *testing.T, dsn string) (*sql.DB, *postgres.SQLStore) {
	t.Helper()
	db, store := atVersion1(t, dsn)
	suite.Exec(t, db, "INSERT INTO outfuse_messages (topic, message_key, body) SELECT 't', n, repeat('x', 500)::bytea FROM generate_series(1, 5000) n")
	return db, store
}

func wantIndexed(t *testing.T, db *sql.DB, store *postgres.SQLStore) {
	t.Helper()
	suite.Check(t, store.Check(t.Context()))
	const valid = "SELECT string_agg(indisvalid::text, ' ') FROM pg_index WHERE indexrelid::regclass::text ~ '_by_(key|time|chain|fingerprint|owner)$'"
	if got := ask[string](t, db, valid); got != "true true true true true true" {
		t.Errorf("the indexes' validity is %q", got)
	}
}

// stalledBuild starts a migration whose first build waits, until release is called, for an open transaction.
func stalledBuild(t *testing.T, db *sql.DB, store *postgres.SQLStore) (result <-chan error, release func()) {
	t.Helper()
	long, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	suite.Check(t, err)
	t.Cleanup(func() { _ = long.Rollback() })
	_, err = long.ExecContext(t.Context(), "SELECT 1")
	suite.Check(t, err)
	done := make(chan error, 1)
	go func() { done <- store.Migrate(t.Context()) }()
	suite.Eventually(t, "a build is under way", func() bool {
		return ask[bool](t, db, "SELECT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase = 'waiting for old snapshots')")
	})
	return done, func() { suite.Check(t, long.Commit()) }
}

func TestWritersGoOnWhileALargeQueueIsIndexed(t *testing.T) {
	t.Parallel()
	dsn := servers.Postgres(t)
	db, store := largeAtVersion1(t, dsn)
	done, release := stalledBuild(t, db, store)
	writer, _ := newPostgresSQL(t, dsn+"&lock_timeout=1", postgres.Config{})
	suite.Exec(t, writer, "INSERT INTO outfuse_messages (topic) VALUES ('t')")
	release()
	suite.Check(t, <-done)
	wantIndexed(t, db, store)
}

func TestMigrateReplacesTheIndexThatAFailedBuildLeft(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]string{"still large": "SELECT 1", "small by then": "TRUNCATE outfuse_messages"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, store := largeAtVersion1(t, servers.Postgres(t))
			done, release := stalledBuild(t, db, store)
			suite.Exec(t, db, "SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index WHERE datname = current_database()")
			suite.WantAdvice(t, <-done, "build the indexes")
			release()
			suite.WantUnusable(t, store.Check(t.Context()), "outfuse migrate")

			suite.Exec(t, db, then)
			suite.Check(t, store.Migrate(t.Context()))
			wantIndexed(t, db, store)
		})
	}
}

func TestManyProcessesIndexALargeTableAtOnce(t *testing.T) {
	t.Parallel()
	for name, atStart := range largeTables() {
		t.Run(name, func(t *testing.T) {
			dsn := servers.Postgres(t)
			db, store := atStart(t, dsn)
			migrateFromManyProcesses(t, dsn)
			wantIndexed(t, db, store)
		})
	}
}

func migrateFromManyProcesses(t *testing.T, dsn string) {
	var wg sync.WaitGroup
	for _, through := range []string{dsn, servers.PgBouncer(t, dsn)} {
		for range 3 {
			pool, process := newPostgresSQL(t, through, postgres.Config{})
			pool.SetMaxOpenConns(1)
			wg.Go(func() {
				if err := errors.Join(process.Migrate(t.Context()), process.Check(t.Context())); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
}

// The build would wait for the waiting process's statement, and one of the two would die in a deadlock.
func TestMigrateDoesNotQueueBehindAnothersBuild(t *testing.T) {
	t.Parallel()
	dsn := servers.Postgres(t)
	db, store := largeAtVersion1(t, dsn)
	done, release := stalledBuild(t, db, store)
	_, second := newPostgresSQL(t, dsn+"&lock_timeout=1", postgres.Config{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := second.Migrate(ctx); ctx.Err() == nil {
		t.Errorf("it stopped waiting early: %v", err)
	}
	release()
	suite.Check(t, <-done)
	wantIndexed(t, db, store)
}

// Writers wait while the script holds its lock, so its time must not grow with the backlog.
func TestThePrintedMigrationLeavesALargeTablesIndexesToTheOperator(t *testing.T) {
	for name, atStart := range largeTables() {
		t.Run(name, func(t *testing.T) {
			db, store := atStart(t, servers.Postgres(t))
			db.SetMaxOpenConns(1)
			_, err := db.ExecContext(t.Context(), printed(t, store, 2))
			suite.WantAdvice(t, err, "outside any transaction")
			for _, statement := range regexp.MustCompile(`(ALTER|CREATE) [^;]+`).FindAllString(err.Error(), -1) {
				suite.Exec(t, db, statement)
			}
			if read := (counted{t, db, store}).rowsReadBy(func() { suite.Exec(t, db, printed(t, store, 2)) }); read > 1000 {
				t.Errorf("the script read %d rows", read)
			}
			wantIndexed(t, db, store)
		})
	}
}

func largeTables() map[string]func(t *testing.T, dsn string) (*sql.DB, *postgres.SQLStore) {
	return map[string]func(*testing.T, string) (*sql.DB, *postgres.SQLStore){"queue": largeAtVersion1, "shelf": largeShelfAtVersion1}
}
