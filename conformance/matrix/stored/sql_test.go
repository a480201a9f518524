package stored_test

import (
	"database/sql"
	"os/exec"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

type sqlStore interface {
	outbox.Store
	outbox.Writer[sqlstore.Tx]
	outbox.Inbox[*sql.Tx]
	migrator
}

// sqlSite has yet to be given its dump and restore.
func sqlSite(t *testing.T, db *sql.DB, store sqlStore) site {
	return site{
		Backend:  storetest.Backend{Store: store, Begin: suite.BeginSQL(db, store), Inbox: storetest.BindInbox(store)},
		schema:   store,
		addPlain: func() { suite.Exec(t, db, insertPlain) },
	}
}

func connect(t *testing.T, driver, dsn string) *sql.DB {
	db, err := sql.Open(driver, dsn)
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	return db
}

func output(t *testing.T, program string, args ...string) []byte {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	suite.Check(t, err)
	return out
}
