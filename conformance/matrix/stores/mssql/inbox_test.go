package mssql_test

import (
	"database/sql"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mssql"
)

func TestInbox(t *testing.T) {
	suite.Inbox(t, func(t *testing.T) string {
		url := servers.SQLServer(t)
		db := connect(t, url, "")
		migrated(t, db)
		suite.Exec(t, db, suite.CreateLedger)
		return url
	}, func(t *testing.T, url string) suite.App[*sql.Tx] {
		db := connect(t, url, "SET NOCOUNT ON") // so that a new entry seems to affect no row
		return suite.SQLApp(t, db, newStore(t, db, mssql.Config{}))
	})
}

func TestTakingAMessageHoldsNobodyUp(t *testing.T) {
	eachMode(t, func(t *testing.T, newURL func(*testing.T) string) {
		suite.TakingHoldsNobodyUp(t, migrated(t, connect(t, newURL(t), "")))
	})
}

func TestExpiryWaitsForNoHandler(t *testing.T) {
	eachMode(t, func(t *testing.T, newURL func(*testing.T) string) {
		suite.ExpiryWaitsForNoHandler(t, migrated(t, connect(t, newURL(t), "")).Inbox)
	})
}

func TestHangingHandlersLeaveAConnection(t *testing.T) {
	db := connect(t, servers.SQLServer(t), "")
	db.SetMaxOpenConns(suite.SmallPool)
	b := migrated(t, db)
	suite.HangingHandlersLeaveAConnection(t, b.Store, b.Inbox)
}
