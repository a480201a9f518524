package mysql_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/outbox"
)

// rowsRead counts in the pool's one session.
func rowsRead(t *testing.T, db *sql.DB) func() int {
	db.SetMaxOpenConns(1)
	return func() (total int) {
		rows, err := db.QueryContext(t.Context(), "SHOW SESSION STATUS LIKE 'Handler_read%'")
		suite.Check(t, err)
		defer rows.Close()
		for rows.Next() {
			var n int
			suite.Check(t, rows.Scan(new(string), &n))
			total += n
		}
		suite.Check(t, rows.Err())
		return total
	}
}

func TestATrippedBacklogIsNotRead(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, b := newBackend(t, server(t))
		suite.TrippedBacklogIsNotRead(t, b, 20_000, rowsRead(t, db))
	})
}

func TestPlansHold(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, b := newBackend(t, server(t))
		suite.Exec(t, db, "ALTER TABLE outfuse_messages STATS_AUTO_RECALC = 0")
		suite.Exec(t, db, "ALTER TABLE outfuse_shelf STATS_AUTO_RECALC = 0")
		suite.PlansHold(t, b, 1, suite.Planner{
			Analyze:  func() { suite.Exec(t, db, "ANALYZE TABLE outfuse_messages, outfuse_shelf") },
			Examined: rowsRead(t, db),
		})
	})
}

func TestReadingByKeyStepsOverNoBacklog(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, b := newBackend(t, server(t))
		suite.Exec(t, db, "ALTER TABLE outfuse_messages STATS_AUTO_RECALC = 0")
		suite.KeyCostsHold(t, b, 150, suite.Planner{
			Analyze:  func() { suite.Exec(t, db, "ANALYZE TABLE outfuse_messages") },
			Examined: rowsRead(t, db),
		})
	})
}

func TestAConsumersReadsStepOverNoBacklog(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, b := newBackend(t, server(t))
		suite.Exec(t, db, "ALTER TABLE outfuse_shelf STATS_AUTO_RECALC = 0")
		// The servers stop a recursion after 1,000 rounds.
		const numbers = `(WITH RECURSIVE few (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM few WHERE n < 99)
			SELECT 100 * a.n + b.n AS n FROM few a, few b) numbers`
		suite.ParkingCostsHold(t, b.Store, 50, suite.Planner{
			Analyze:  func() { suite.Exec(t, db, "ANALYZE TABLE outfuse_shelf") },
			Examined: rowsRead(t, db),
		}, func(shelfID string) { suite.Exec(t, db, suite.CopyShelved(shelfID, "CONCAT(shelf_id, n)", numbers)) })
	})
}

func TestListingManyTopicsSkipsTheirBacklogs(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		db, b := newBackend(t, server(t))
		suite.Exec(t, db, "ALTER TABLE outfuse_messages STATS_AUTO_RECALC = 0")
		examined := rowsRead(t, db)
		add := func(topics, each int) {
			messages := make([]outbox.Message, topics*each)
			for i := range messages {
				messages[i].Topic = fmt.Sprint(i % topics)
			}
			suite.Add(t, b, messages...)
		}
		list := func(statistics string, want int) {
			before := examined()
			topics, err := b.Store.Topics(t.Context(), outbox.TopicsQuery{})
			if n := examined() - before; len(topics) != want || n > 6000 || err != nil {
				t.Errorf("with %s statistics, %d topics were listed and %d rows examined (%v)", statistics, len(topics), n, err)
			}
		}
		add(20, 1)
		suite.Exec(t, db, "ANALYZE TABLE outfuse_messages")
		add(1, 8000)
		list("stale", 20)
		add(100, 100)
		suite.Exec(t, db, "ANALYZE TABLE outfuse_messages")
		list("fresh", 100)
	})
}
