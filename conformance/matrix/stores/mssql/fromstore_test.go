package mssql_test

import (
	"database/sql"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	suite.FromStore[*sql.Tx](t, migrated(t, connect(t, servers.SQLServer(t), "")))
}
