package postgres_test

import (
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/postgres"
)

// sessions returns two pools of one connection each, since a sequence's cache belongs to a session.
func sessions(t *testing.T, dsn string) (a, b *sql.DB) {
	a, _ = newPostgresSQL(t, dsn, postgres.Config{})
	b, _ = newPostgresSQL(t, dsn, postgres.Config{})
	a.SetMaxOpenConns(1)
	b.SetMaxOpenConns(1)
	return a, b
}

func TestAnUnsafeSequenceIsRefusedUntilMigrateMendsIt(t *testing.T) {
	for name, c := range map[string]struct{ spoil, reason string }{
		"CACHE":                  {"ALTER SEQUENCE outfuse_positions CACHE 100", "has CACHE 100"},
		"setval":                 {"SELECT setval('outfuse_positions', 5)", "is behind"},
		"RESTART":                {"ALTER TABLE outfuse_messages ALTER position RESTART", "is behind"},
		"set back among pending": {"SELECT setval('outfuse_positions', 1500)", "is behind"},
		"counting down":          {"ALTER SEQUENCE outfuse_positions INCREMENT -1", "counts down"},
		"below 1":                {"ALTER SEQUENCE outfuse_positions MINVALUE -9 RESTART -1", "MINVALUE"},
		"CYCLE":                  {"ALTER SEQUENCE outfuse_positions MAXVALUE 2001 CYCLE", "has CYCLE"},
		"unlogged":               {"ALTER SEQUENCE outfuse_positions SET UNLOGGED", "is unlogged"},
		"CACHE and behind":       {"ALTER SEQUENCE outfuse_positions CACHE 7 RESTART", "has CACHE 7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := servers.Postgres(t)
			db, store := migrated(t, dsn)
			if name == "unlogged" && ask[int](t, db, "SELECT current_setting('server_version_num')::int") < 150000 {
				wantRefused(t, db, "is not a table", c.spoil) // so it can't happen there
				return
			}
			// The topics on either side have only low positions.
			suite.Exec(t, db, "INSERT INTO outfuse_messages (topic) VALUES ('a'), ('z'); SELECT setval('outfuse_positions', 999)")
			suite.Exec(t, db, insertText, "1")
			suite.Exec(t, db, "SELECT setval('outfuse_positions', 1999)")
			suite.Exec(t, db, insertText, "2")

			suite.Exec(t, db, c.spoil)
			a, b := sessions(t, dsn)
			suite.Exec(t, a, insertText, "3")
			suite.Exec(t, b, insertText, "4")
			suite.Exec(t, a, insertText, "5")
			suite.WantUnusable(t, store.Check(t.Context()), c.reason)
			suite.WantUnusable(t, store.Check(t.Context()), "outfuse migrate")

			var all sync.WaitGroup
			for range 3 {
				all.Go(func() {
					if err := store.Migrate(t.Context()); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
			suite.Exec(t, b, insertText, "6")
			suite.Exec(t, a, insertText, "7")
			suite.WantBodies(t, store, "orders", "1", "2", "3", "4", "5", "6", "7")
		})
	}
}

// A statement that waits for a row's lock, and then adds a message from a trigger, has an earlier
// time than the message before it. Positions that were drawn in order must win over such times.
func TestMendingASequenceThatIsBehindKeepsTheOrderOfOlderMessages(t *testing.T) {
	db, store := migrated(t, servers.Postgres(t))
	suite.Exec(t, db, `INSERT INTO outfuse_messages (topic, message_key, body_text, queued_at)
		VALUES ('orders', 'k', '1', now()), ('orders', 'k', '2', now() - interval '1 s'); SELECT setval('outfuse_positions', 1, false)`)
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, insertText, "3")
	suite.WantBodies(t, store, "orders", "1", "2", "3")
}

func TestASequenceThatIsRestartedAheadIsLeftAlone(t *testing.T) {
	db, store := migrated(t, servers.Postgres(t))
	suite.Exec(t, db, insertText, "1")
	suite.Exec(t, db, "ALTER SEQUENCE outfuse_positions RESTART 2 INCREMENT 10")
	suite.WantBodies(t, store, "orders", "1")
}

func TestARunningSweeperRefusesAnUnsafeSequenceUntilItIsMended(t *testing.T) {
	dsn := servers.Postgres(t)
	db, migrator := migrated(t, dsn)
	_, store := newPostgres(t, dsn, postgres.Config{})
	var broker memory.Broker
	s, err := sweeper.New(store, &broker, sweeper.Config{Interval: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	suite.Check(t, err)
	suite.Start(t, s.Run)
	suite.Exec(t, db, "SELECT setval('outfuse_positions', 1000)")
	suite.Exec(t, db, insertText, "1")
	suite.Eventually(t, "the sweeper is at work", func() bool { return len(broker.Messages("orders")) == 1 })

	suite.Check(t, s.Breakers().Hold(t.Context(), breaker.Topic("orders"), "to build a backlog"))
	suite.Exec(t, db, insertText, "2")
	suite.Exec(t, db, "SELECT setval('outfuse_positions', 1)")
	suite.Exec(t, db, insertText, "3")
	suite.Eventually(t, "the sweeper says why it refuses", func() bool {
		fault := s.Stats().Fault
		return fault != nil && strings.Contains(fault.Error(), "is behind")
	})
	// A hint makes a sweeper read a topic without listing it.
	_, err = marked{t, db, store}.head()
	suite.WantUnusable(t, err, "is behind")

	suite.Check(t, s.Breakers().Reset(t.Context(), breaker.Topic("orders")))
	suite.Check(t, migrator.Migrate(t.Context()))
	suite.Eventually(t, "all have arrived", func() bool { return len(broker.Messages("orders")) == 3 })
	if got := broker.Messages("orders"); string(got[1].Body) != "2" {
		t.Errorf("%s came before %s", got[1].Body, got[2].Body)
	}
}

func TestAnUnloggedTableIsRefused(t *testing.T) {
	db, store := migrated(t, servers.Postgres(t))
	for _, table := range []string{"outfuse_messages", "outfuse_shelf", "outfuse_inbox"} {
		suite.Exec(t, db, "ALTER TABLE "+table+" SET UNLOGGED")
		advice := "ALTER TABLE " + table + " SET LOGGED"
		suite.WantUnusable(t, store.Check(t.Context()), advice)
		suite.WantUnusable(t, store.Migrate(t.Context()), advice)
		suite.Exec(t, db, advice)
		suite.Check(t, store.Check(t.Context()))
	}
}
