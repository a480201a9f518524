package stored_test

import (
	"regexp"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/postgres"
)

func openPostgres(t *testing.T) site {
	url := servers.Postgres(t)
	db := connect(t, "pgx", url)
	store, err := postgres.NewSQL(db, postgres.Config{})
	suite.Check(t, err)

	s := sqlSite(t, db, store)
	s.dump = func() []byte {
		// The first two need psql, and the last PostgreSQL 17.
		unportable := regexp.MustCompile(`(?m)^(\\restrict|\\unrestrict|SET transaction_timeout) .*\n`)
		return unportable.ReplaceAll(output(t, "pg_dump", "--column-inserts", "--no-owner", url), nil)
	}
	// A dump changes its session's settings, and so gets a pool of its own.
	s.restore = func(dump []byte) { suite.Exec(t, connect(t, "pgx", url), string(dump)) }
	return s
}
