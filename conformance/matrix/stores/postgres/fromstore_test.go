package postgres_test

import (
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

func TestConsumersReadStraightFromTheStore(t *testing.T) {
	t.Run("pgx", func(t *testing.T) { suite.FromStore[pgx.Tx](t, postgresBackend(t)) })
	t.Run("sql", func(t *testing.T) { suite.FromStore[*sql.Tx](t, postgresSQLBackend(t)) })
}
