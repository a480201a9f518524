package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

func (c counted) copyRow(shelfID string) {
	suite.Exec(c.t, c.db, suite.CopyShelved(shelfID, "shelf_id || n", "generate_series(1, 20000) n"))
}

func TestAConsumersReadsStepOverNoBacklog(t *testing.T) {
	for name, cfg := range map[string]postgres.Config{"kept plans": {}, "fresh plans": {DisableNotify: true}} {
		t.Run(name, func(t *testing.T) {
			c := newCounted(t)
			var err error
			c.store, err = postgres.NewSQL(c.db, cfg)
			suite.Check(t, err)
			planner := suite.Planner{Analyze: func() { suite.Exec(t, c.db, "VACUUM ANALYZE outfuse_shelf") }, Examined: c.rowsRead}
			suite.ParkingCostsHold(t, c.store, 10, planner, c.copyRow)
		})
	}
}

func firstOf(chain string) outbox.ShelfQuery {
	return outbox.ShelfQuery{Subscription: new("billing"), FirstOf: []string{chain}, Limit: 1}
}

func TestLookingForChainsKeepsItsPlanAndLeavesNoSettingBehind(t *testing.T) {
	c := newCounted(t)
	for range 10 {
		_, err := c.store.ListShelved(t.Context(), firstOf(strings.Repeat("a", 32)))
		suite.Check(t, err)
	}
	if n := ask[int](t, c.db, "SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'chain = [a]sked'"); n != 1 {
		t.Errorf("%d statements are prepared", n)
	}
	if sorting := ask[string](t, c.db, "SHOW enable_sort"); sorting != "on" {
		t.Errorf("the application's connection was left with enable_sort %s", sorting)
	}
}

// Until a vacuum, a deleted row stays in the index. The first read that meets it marks it as dead.
func TestADrainedChainsRowsAreExaminedOnlyOnce(t *testing.T) {
	c, chain := newCounted(t), strings.Repeat("a", 32)
	suite.Check(t, c.store.PutShelved(t.Context(), outbox.Shelved{
		Slot:    outbox.Slot{ShelfID: "a"},
		Label:   outbox.Label{Subscription: "billing", State: outbox.Waiting, ShelvedAt: time.Now(), Chain: chain},
		Message: outbox.Message{Topic: "orders", ID: "a", CreatedAt: time.Now()},
	}))
	c.copyRow("a")
	suite.Exec(t, c.db, "DELETE FROM outfuse_shelf")
	// Another test's transaction can keep the rows alive for a moment.
	suite.Eventually(t, "a read examines no deleted row", func() bool {
		return c.rowsReadBy(func() {
			_, err := c.store.ListShelved(t.Context(), firstOf(chain))
			suite.Check(t, err)
		}) == 0
	})
}

// largeShelfAtVersion1 has a shelf that is too large to index while writers wait, and an empty queue.
func largeShelfAtVersion1(t *testing.T, dsn string) (*sql.DB, *postgres.SQLStore) {
	t.Helper()
	db, store := atVersion1(t, dsn)
	suite.Exec(t, db, `INSERT INTO outfuse_shelf
		SELECT n, 1, '', 'dispatched', now(), now(), 0, '', '', 't', '', n, '', '', now(), NULL, NULL, repeat('x', 500)::bytea FROM generate_series(1, 5000) n`)
	return db, store
}

func TestWritersAndSweepersGoOnWhileALargeShelfIsIndexed(t *testing.T) {
	t.Parallel()
	dsn := servers.Postgres(t)
	db, store := largeShelfAtVersion1(t, dsn)
	done, release := stalledBuild(t, db, store)
	impatient, _ := newPostgresSQL(t, dsn+"&lock_timeout=1", postgres.Config{})
	suite.Exec(t, impatient, "INSERT INTO outfuse_messages (topic) VALUES ('t'); DELETE FROM outfuse_shelf WHERE shelf_id = '1'")
	release()
	suite.Check(t, <-done)
	wantIndexed(t, db, store)
}

func TestWritersGoOnWhileMigrateWaitsForAReaderOfTheShelf(t *testing.T) {
	t.Parallel()
	for name, atStart := range map[string]func(*testing.T, string) (*sql.DB, *postgres.SQLStore){"small": atVersion1, "large": largeShelfAtVersion1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := servers.Postgres(t)
			db, store := atStart(t, dsn)
			reader, _ := sessions(t, dsn)
			suite.Exec(t, reader, "BEGIN; SELECT count(*) FROM outfuse_shelf")
			done := make(chan error, 1)
			go func() { done <- store.Migrate(t.Context()) }()

			writer, _ := newPostgresSQL(t, dsn+"&lock_timeout=700ms", postgres.Config{})
			suite.Eventually(t, "the migration steps back", func() bool {
				suite.Exec(t, writer, "INSERT INTO outfuse_messages (topic) VALUES ('t')")
				return ask[bool](t, db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep')")
			})
			suite.Exec(t, reader, "COMMIT")
			suite.Check(t, <-done)
			wantIndexed(t, db, store)
		})
	}
}

// A sweeper that retains messages locks the queue and then the shelf, and one that releases them does the reverse.
func TestMigrateGetsItsLocksAmongSweepersThatMoveMessages(t *testing.T) {
	t.Parallel()
	db, store := atVersion1(t, servers.Postgres(t))
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	const move = "SELECT FROM outfuse_%s; SELECT pg_sleep(0.005); SELECT FROM outfuse_%s"
	stopped := make(chan error, 2)
	for pause, sweep := range map[time.Duration]string{0: fmt.Sprintf(move, "messages", "shelf"), 50 * time.Millisecond: fmt.Sprintf(move, "shelf", "messages")} {
		go func() {
			var err error
			for ; err == nil; time.Sleep(pause) {
				_, err = db.ExecContext(ctx, sweep)
			}
			stopped <- err
		}()
	}
	suite.Check(t, store.Migrate(ctx))
	if len(stopped) > 0 {
		t.Errorf("a sweeper failed: %v", <-stopped)
	}
	cancel()
	<-stopped
	<-stopped
}
