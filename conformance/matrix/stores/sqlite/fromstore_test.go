package sqlite_test

import (
	"database/sql"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	suite.FromStore[*sql.Tx](t, newBackend(t))
}
