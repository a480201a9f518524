package postgres_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// Each writer begins 0.4 s after another, and lasts 1.6 s, so one always has over a second to go.
func TestMigrateGetsItsLockAmongOverlappingTransactions(t *testing.T) {
	t.Parallel()
	db, store := atVersion1(t, servers.Postgres(t))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer cancel()
	writers.Go(func() {
		for tick := time.Tick(400 * time.Millisecond); ctx.Err() == nil; <-tick {
			writers.Go(func() {
				if _, err := db.ExecContext(ctx, "INSERT INTO outfuse_messages (topic) VALUES ('t'); SELECT pg_sleep(1.6)"); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			})
		}
	})
	suite.Eventually(t, "the writers are at work", func() bool { return ask[int](t, db, "SELECT count(*) FROM outfuse_messages") > 0 })
	suite.Check(t, store.Migrate(ctx))
}

func TestAMigrationThatCannotGetItsLockNamesWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	dsn := servers.Postgres(t)
	db, store := atVersion1(t, dsn)
	long, _ := sessions(t, dsn)
	pid := ask[string](t, long, "SELECT pg_backend_pid()::text")
	suite.Exec(t, long, "BEGIN; INSERT INTO outfuse_messages (topic) VALUES ('t')")

	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	_, err := db.ExecContext(ctx, strings.ReplaceAll(printed(t, store, 2), "'30s'", "'1s'")) // to keep the test short
	suite.WantAdvice(t, err, "process ids: "+pid)
	suite.WantAdvice(t, err, "migrate again")
}
