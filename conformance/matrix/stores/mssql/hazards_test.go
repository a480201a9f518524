package mssql_test

import (
	"database/sql"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mssql"
)

// onSQLServerItself returns a migrated store, and skips the test on Babelfish.
func onSQLServerItself(t *testing.T, lacking string) (*sql.DB, *mssql.Store) {
	db := connect(t, servers.SQLServer(t), "")
	if isBabelfish(t, db) {
		t.Skip("SKIPPED: Babelfish lacks " + lacking)
	}
	store := newStore(t, db, mssql.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	return db, store
}

func TestTheDocumentedCastOfAnNvarcharGivesUTF8(t *testing.T) {
	db, store := onSQLServerItself(t, "UTF-8 collations")
	for _, text := range suite.AwkwardJSON() {
		suite.Exec(t, db, insert+suite.CastToUTF8+")", text)
	}
	suite.WantBodies(t, store, "orders", suite.AwkwardJSON()...)
}

func TestAnIdentityThatIsBehindIsRefusedUntilMigrateMendsIt(t *testing.T) {
	db, store := onSQLServerItself(t, "a reseed to the highest row")
	suite.Exec(t, db, "INSERT INTO outfuse_messages (topic) VALUES ('a'), ('z'); DBCC CHECKIDENT ('outfuse_messages', RESEED, 1000)")
	suite.Exec(t, db, `INSERT INTO outfuse_messages (topic, message_key, body, queued_at)
		VALUES ('orders', 'k', @p1, DATEADD(minute, -1, SYSDATETIMEOFFSET()))`, []byte("1"))
	suite.Exec(t, db, "DBCC CHECKIDENT ('outfuse_messages', RESEED, 5)")
	suite.Exec(t, db, insert+"@p1)", []byte("2"))
	suite.WantUnusable(t, store.Check(t.Context()), "is behind")

	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, insert+"@p1)", []byte("3"))
	suite.WantBodies(t, store, "orders", "1", "2", "3")
}

func TestASecurityPolicyThatFiltersRowsIsNamed(t *testing.T) {
	db, store := onSQLServerItself(t, "security policies")
	suite.Exec(t, db, "CREATE FUNCTION dbo.visible(@topic nvarchar(255)) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS yes WHERE @topic = N'public'")
	suite.Exec(t, db, "CREATE SECURITY POLICY dbo.tenants ADD FILTER PREDICATE dbo.visible(topic) ON dbo.outfuse_messages WITH (STATE = ON)")
	suite.WantUnusable(t, store.Check(t.Context()), "row security can hide rows of outfuse_messages")
	suite.Exec(t, db, "ALTER SECURITY POLICY dbo.tenants WITH (STATE = OFF)")
	suite.Check(t, store.Check(t.Context()))
}

func TestTheRefusalOutlastsAnIdentityThatCatchesUp(t *testing.T) {
	db := connect(t, servers.SQLServer(t), "")
	store := newStore(t, db, mssql.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	suite.Exec(t, db, "INSERT INTO outfuse_messages (topic, queued_at) VALUES ('other', DATEADD(minute, -2, SYSDATETIMEOFFSET()))")
	suite.Exec(t, db, "DBCC CHECKIDENT ('outfuse_messages', RESEED, 9)")
	suite.Exec(t, db, `INSERT INTO outfuse_messages (topic, message_key, body, queued_at)
		VALUES ('orders', 'k', @p1, DATEADD(minute, -1, SYSDATETIMEOFFSET()))`, []byte("created"))
	suite.Exec(t, db, "DBCC CHECKIDENT ('outfuse_messages', RESEED, 1)")
	suite.Exec(t, db, insert+"@p1)", []byte("paid"))
	suite.WantUnusable(t, store.Check(t.Context()), "is behind")

	for range 9 {
		suite.Exec(t, db, "INSERT INTO outfuse_messages (topic) VALUES ('other')")
	}
	suite.Exec(t, db, insert+"@p1)", []byte("shipped"))
	suite.WantUnusable(t, newStore(t, db, mssql.Config{}).Check(t.Context()), "is behind")
	suite.Check(t, store.Migrate(t.Context()))
	suite.WantBodies(t, store, "orders", "created", "paid", "shipped")
}
