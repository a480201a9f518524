// Command sqlc saves each order and its message in one database/sql transaction, which it shares
// with typed queries in the style of sqlc. An order whose id is taken rolls back, and so its message
// is never published.
//
//	DATABASE_URL=postgres://localhost/orders go run ./examples/sqlc A B A
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/postgres"
)

func main() {
	if err := run(context.Background(), os.Getenv("DATABASE_URL"), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, ids []string) error {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := postgres.NewSQL(db, postgres.Config{})
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY)"); err != nil {
		return err
	}

	s := shop{db: db, queries: New(db), store: store}
	for _, id := range ids {
		if err := s.placeOrder(ctx, id); err != nil {
			log.Printf("order %s was not placed: %v", id, err)
		}
	}

	sw, err := sweeper.New(store, outbox.PublisherFunc(announce), sweeper.Config{})
	if err != nil {
		return err
	}
	return sw.Drain(ctx) // a service would call Run, in a goroutine
}

type shop struct {
	db      *sql.DB
	queries *Queries
	store   *postgres.SQLStore
}

func (s shop) placeOrder(ctx context.Context, id string) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after a commit

	// The store and the queries take the same *sql.Tx.
	if _, err := s.store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: id, Body: []byte("order " + id)}); err != nil {
		return err
	}
	if err := s.queries.WithTx(tx).CreateOrder(ctx, id); err != nil {
		return err
	}
	return tx.Commit()
}

// announce stands in for a publisher from transports/.
func announce(_ context.Context, e outbox.Entry) outbox.Result {
	fmt.Printf("published to %s: %s\n", e.Topic, e.Body)
	return outbox.Result{Outcome: outbox.Confirmed}
}
