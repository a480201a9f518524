package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

// counted is a store on one connection, whose backend counts the rows that it examines.
type counted struct {
	t     *testing.T
	db    *sql.DB
	store suite.SQLStore
}

func newCounted(t *testing.T) counted {
	db, store := newPostgresSQL(t, servers.Postgres(t), postgres.Config{})
	db.SetMaxOpenConns(1)
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, "ALTER TABLE outfuse_messages SET (autovacuum_enabled = false); ALTER TABLE outfuse_shelf SET (autovacuum_enabled = false)")
	return counted{t, db, store}
}

func (c counted) rowsRead() (n int) {
	c.flushCounts()
	suite.Check(c.t, c.db.QueryRowContext(c.t.Context(),
		"SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)").Scan(&n))
	return n
}

// flushCounts returns once the statistics have all that the connection has read.
func (c counted) flushCounts() {
	number := func(query string) (n int) {
		suite.Check(c.t, c.db.QueryRowContext(c.t.Context(), query).Scan(&n))
		return n
	}
	if number("SELECT count(*) FROM pg_proc WHERE proname = 'pg_stat_force_next_flush'") > 0 {
		suite.Exec(c.t, c.db, "SELECT pg_stat_force_next_flush()")
		return
	}
	// Before version 15, a backend reports twice a second. So scan an empty table, and wait for that to
	// show. A report can come in parts, and only the next one proves that all of them have arrived.
	suite.Exec(c.t, c.db, "CREATE TABLE IF NOT EXISTS beacon ()")
	const scans = "SELECT pg_stat_get_numscans('beacon'::regclass)"
	for range 2 {
		before := number(scans)
		suite.Exec(c.t, c.db, "SELECT FROM beacon")
		suite.Eventually(c.t, "the scan is counted", func() bool { return number(scans) > before })
	}
}

func (c counted) rowsReadBy(f func()) int {
	before := c.rowsRead()
	f()
	return c.rowsRead() - before
}

func TestATrippedBacklogIsNotRead(t *testing.T) {
	c := newCounted(t)
	suite.TrippedBacklogIsNotRead(t, storetest.Backend{Store: c.store, Begin: suite.BeginSQL(c.db, c.store)}, 20_000, c.rowsRead)
}

func TestASweepReadsAlmostNothingOfATrippedTopicOrOfDispatchedMessages(t *testing.T) {
	c := newCounted(t)
	suite.Exec(t, c.db, `
		INSERT INTO outfuse_messages (topic, body) SELECT n % 200, repeat('x', 256)::bytea FROM generate_series(1, 20000) n;
		ANALYZE;
		DELETE FROM outfuse_messages WHERE topic <> '1';
		INSERT INTO outfuse_messages (topic, message_key, body) SELECT '1', n % 99, repeat('x', 256)::bytea FROM generate_series(1, 100000) n;
		INSERT INTO outfuse_shelf SELECT n, 1, '', 'dispatched', now(), now() + '1 day', 0, '', '', 't', '', n, '', '', now(), NULL, NULL, ''
		FROM generate_series(1, 100000) n`)
	var broker memory.Broker
	broker.Intercept("1", func(context.Context, outbox.Entry) outbox.Result { return outbox.Result{Outcome: outbox.Faulted} })
	sweep := func() { suite.Drain(t, c.store, &broker) }

	for _, statistics := range []string{"stale", "fresh"} {
		suite.Exec(t, c.db, "DELETE FROM outfuse_records")
		// The bound on tripping allows for one pass over the deleted rows.
		if tripping, idle := c.rowsReadBy(sweep), c.rowsReadBy(sweep); tripping < 3000 || tripping > 50_000 || idle > 100 {
			t.Errorf("with %s statistics, tripping read %d rows and an idle sweep %d", statistics, tripping, idle)
		}
		suite.Exec(t, c.db, "VACUUM ANALYZE")
	}
}

func TestPlansFromWhenTheQueueWasEmptyAreNotKept(t *testing.T) {
	c := newCounted(t)
	suite.Exec(t, c.db, "VACUUM ANALYZE")
	use := func() {
		_, topicsErr := c.store.Topics(t.Context(), outbox.TopicsQuery{})
		_, headErr := c.store.Head(t.Context(), outbox.HeadQuery{Topic: "quiet", Limit: 1000, MaxBytes: 1 << 20})
		suite.Check(t, errors.Join(topicsErr, headErr, c.store.Ack(t.Context(), outbox.AckRequest{Topic: "quiet", Handles: []outbox.Handle{{Position: 1}}})))
	}
	for range 10 {
		use()
	}
	suite.Exec(t, c.db, "INSERT INTO outfuse_messages (topic) SELECT 'busy' FROM generate_series(1, 50000)")
	if read := c.rowsReadBy(use); read > 100 {
		t.Errorf("it read %d rows", read)
	}
}

func TestCountingStopsAtItsLimitWithStaleStatistics(t *testing.T) {
	c := newCounted(t)
	suite.Exec(t, c.db, `
		INSERT INTO outfuse_messages (topic, body) SELECT n % 200, repeat('x', 256)::bytea FROM generate_series(1, 20000) n;
		ANALYZE;
		INSERT INTO outfuse_messages (topic, body) SELECT '1', repeat('x', 256)::bytea FROM generate_series(1, 50000)`)
	if n := c.rowsReadBy(func() {
		_, err := c.store.Count(t.Context(), outbox.CountQuery{Topics: []string{"1"}, Limit: 5000})
		suite.Check(t, err)
	}); n > 6000 {
		t.Errorf("counting to 5000 read %d rows", n)
	}
}

func TestABatchReadsOnlyItsOwnRowsWhateverTheStatistics(t *testing.T) {
	const (
		few  = "INSERT INTO outfuse_messages (topic) SELECT n % 200 FROM generate_series(1, 2000) n;"
		many = "INSERT INTO outfuse_messages (topic, message_key, body) SELECT n % 2, n % 999, repeat('x', 256)::bytea FROM generate_series(1, 100000) n;"
	)
	for statistics, load := range map[string]string{
		"none": many, "of an empty table": "ANALYZE;" + many, "of other topics": few + "ANALYZE; DELETE FROM outfuse_messages;" + many, "fresh": many + "ANALYZE",
	} {
		t.Run(statistics, func(t *testing.T) {
			c, ctx := newCounted(t), t.Context()
			suite.Exec(t, c.db, load)
			var handles []outbox.Handle
			head := c.rowsReadBy(func() {
				page, err := c.store.Head(ctx, outbox.HeadQuery{Topic: "1", Limit: 1000, MaxBytes: 1 << 20})
				suite.Check(t, err)
				for _, e := range page.Entries {
					handles = append(handles, e.Handle())
				}
			})
			ack := c.rowsReadBy(func() { suite.Check(t, c.store.Ack(ctx, outbox.AckRequest{Topic: "1", Handles: handles})) })
			if len(handles) != 1000 || head > 1100 || ack < 1000 || ack > 1100 {
				t.Errorf("for %d messages, the head read %d rows and the acknowledgement %d", len(handles), head, ack)
			}
		})
	}
}

func TestPlansThatAreKeptSuitABacklog(t *testing.T) {
	c, ctx := newCounted(t), t.Context()
	use := func() {
		page, err := c.store.Head(ctx, outbox.HeadQuery{Topic: "t", Limit: 100, MaxBytes: 1 << 20})
		suite.Check(t, err)
		handles := []outbox.Handle{{Position: 1}}
		if len(page.Entries) > 0 {
			handles[0] = page.Entries[0].Handle()
		}
		suite.Check(t, c.store.Ack(ctx, outbox.AckRequest{Topic: "t", Handles: handles}))
	}
	const add = "INSERT INTO outfuse_messages (topic, body) SELECT 't', repeat('x', 256)::bytea FROM generate_series(1, %d)"
	// The store goes on to a new pair of statements once it has seen a new file.
	awaitKept := func(statements int) {
		suite.Eventually(t, "plans are kept", func() bool {
			use()
			var kept int
			suite.Check(t, c.db.QueryRowContext(ctx,
				"SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'unnest|LIMIT' AND statement ~ 'lane = [0]'").Scan(&kept))
			return kept == statements
		})
	}
	awaitKept(2) // the migration has made room
	suite.Exec(t, c.db, "SET plan_cache_mode = force_generic_plan")
	for _, vacuum := range []struct {
		left, statements int
		how              string
	}{{0, 2, "ANALYZE"}, {1, 2, "ANALYZE"}, {30, 2, "ANALYZE"}, {1500, 2, "ANALYZE"}, {0, 4, "FULL"}} {
		suite.Exec(t, c.db, "DELETE FROM outfuse_messages;"+fmt.Sprintf(add, vacuum.left))
		suite.Exec(t, c.db, "VACUUM "+vacuum.how+" outfuse_messages")
		use() // the server makes its plans again
		suite.Exec(t, c.db, fmt.Sprintf(add, 20_000))
		awaitKept(vacuum.statements)
		if read := c.rowsReadBy(use); read > 200 {
			t.Errorf("with plans made after %+v, it read %d rows", vacuum, read)
		}
	}
}

func TestASweeperBehindAPoolerPreparesNothing(t *testing.T) {
	db, store := newPostgresSQL(t, servers.Postgres(t), postgres.Config{DisableNotify: true})
	db.SetMaxOpenConns(1)
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, "INSERT INTO outfuse_messages (topic, body) SELECT 't', repeat('x', 256)::bytea FROM generate_series(1, 10000)")
	suite.Drain(t, store, new(memory.Broker))
	var prepared int
	suite.Check(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'lane = [0]'").Scan(&prepared))
	if prepared > 0 {
		t.Errorf("%d statements are prepared", prepared)
	}
}
