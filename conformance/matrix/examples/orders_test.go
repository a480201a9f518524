package examples_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestPgx(t *testing.T)  { onPostgres(t, "pgx", nil) }
func TestSqlc(t *testing.T) { onPostgres(t, "sqlc", nil) }
func TestGORM(t *testing.T) { onPostgres(t, "gorm", nil, []string{"-prepare"}) }

// onPostgres runs an example with each set of flags.
func onPostgres(t *testing.T, name string, flagSets ...[]string) {
	servers.Postgres(t) // a skip needs no build
	built := build(t, name)
	for _, flags := range flagSets {
		t.Run(name+strings.Join(flags, ""), func(t *testing.T) {
			url := servers.Postgres(t)
			placeOrders(t, program{t: t, path: built.path, env: append(built.env, "DATABASE_URL="+url)}, flags...)

			conn, err := pgx.Connect(t.Context(), url)
			suite.Check(t, err)
			defer conn.Close(t.Context())
			rows, _ := conn.Query(t.Context(), "SELECT id FROM orders")
			saved, err := pgx.CollectRows(rows, pgx.RowTo[string])
			suite.Check(t, err)
			wantAll(t, "saved", saved, "A", "B", "C")
		})
	}
}

func TestMongoDB(t *testing.T) {
	address := servers.MongoDB(t)
	db := mongoDatabase(t, address)
	placeOrders(t, build(t, "mongodb", "DATABASE_URL="+address), "-database", db.Name())

	var saved []string
	suite.Check(t, db.Collection("orders").Distinct(t.Context(), "_id", bson.D{}).Decode(&saved))
	wantAll(t, "saved", saved, "A", "B", "C")
}

// placeOrders repeats some ids. Each repeat fails after its message has been added.
func placeOrders(t *testing.T, p program, flags ...string) {
	t.Helper()
	out, log := p.run(append(flags, "A", "B", "A")...)
	wantAll(t, "the first run", lines(out), "published to orders: order A", "published to orders: order B")
	wantText(t, log, "order A was not placed")

	out, log = p.run(append(flags, "B", "C")...)
	wantAll(t, "the second run", lines(out), "published to orders: order C")
	wantText(t, log, "order B was not placed")
}
