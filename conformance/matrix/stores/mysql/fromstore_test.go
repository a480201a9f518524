package mysql_test

import (
	"database/sql"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	onEachServer(t, func(t *testing.T, server newURL) {
		_, b := newBackend(t, server(t))
		suite.FromStore[*sql.Tx](t, b)
	})
}
