package sqlite_test

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	engine "modernc.org/sqlite"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func TestATrippedBacklogIsNotRead(t *testing.T) {
	const rowsPerPage = 5
	db, b := withSmallPages(t)
	suite.TrippedBacklogIsNotRead(t, b, 10_000, func() int { return rowsPerPage * pagesRead(t, db) })
}

// For a table of one row SQLite likes a scan, and for one of ten a Bloom filter, which takes a scan to make.
func TestPlansHold(t *testing.T) {
	for _, few := range []int{1, 10} {
		t.Run(fmt.Sprint(few), func(t *testing.T) {
			db, b := withSmallPages(t)
			suite.PlansHold(t, b, few, suite.Planner{
				Analyze:  func() { suite.Exec(t, db, "ANALYZE") },
				Examined: func() int { return pagesRead(t, db) },
			})
		})
	}
}

func TestReadingByKeyStepsOverNoBacklog(t *testing.T) {
	db, b := withSmallPages(t)
	suite.KeyCostsHold(t, b, 150, suite.Planner{
		Analyze:  func() { suite.Exec(t, db, "ANALYZE") },
		Examined: func() int { return pagesRead(t, db) },
	})
}

func TestAConsumersReadsStepOverNoBacklog(t *testing.T) {
	db, b := withSmallPages(t)
	const numbers = "(WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT 4000) SELECT n FROM numbers)"
	suite.ParkingCostsHold(t, b.Store, 50, suite.Planner{
		Analyze:  func() { suite.Exec(t, db, "ANALYZE") },
		Examined: func() int { return pagesRead(t, db) },
	}, func(shelfID string) { suite.Exec(t, db, suite.CopyShelved(shelfID, "shelf_id || n", numbers)) })
}

// withSmallPages makes up for SQLite's counting pages, and not rows.
func withSmallPages(t *testing.T) (*sql.DB, storetest.Backend) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "outbox.db")+"?_pragma=page_size(512)")
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	db.SetMaxOpenConns(1) // which does the counting
	store, err := sqlite.New(db, sqlite.Config{})
	suite.Check(t, err)
	suite.Check(t, store.Migrate(t.Context()))
	return db, storetest.Backend{Store: store, Begin: suite.BeginSQL(db, store)}
}

func pagesRead(t *testing.T, db *sql.DB) (pages int) {
	conn, err := db.Conn(t.Context())
	suite.Check(t, err)
	defer conn.Close()
	suite.Check(t, conn.Raw(func(conn any) error {
		hits, _, hitsErr := conn.(engine.DBStatus).Status(engine.DBStatusCacheHit, false)
		misses, _, missesErr := conn.(engine.DBStatus).Status(engine.DBStatusCacheMiss, false)
		pages = hits + misses
		return errors.Join(hitsErr, missesErr)
	}))
	return pages
}
