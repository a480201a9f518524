// Command pgx saves each order and its message in one pgx transaction. An order whose id is taken
// rolls back, and so its message is never published.
//
//	DATABASE_URL=postgres://localhost/orders go run ./examples/pgx A B A
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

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
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := postgres.New(pool, postgres.Config{})
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY)"); err != nil {
		return err
	}

	for _, id := range ids {
		if err := placeOrder(ctx, pool, store, id); err != nil {
			log.Printf("order %s was not placed: %v", id, err)
		}
	}

	sw, err := sweeper.New(store, outbox.PublisherFunc(announce), sweeper.Config{})
	if err != nil {
		return err
	}
	return sw.Drain(ctx) // a service would call Run, in a goroutine
}

func placeOrder(ctx context.Context, pool *pgxpool.Pool, store *postgres.Store, id string) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: id, Body: []byte("order " + id)}); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", id)
		return err
	})
}

// announce stands in for a publisher from transports/.
func announce(_ context.Context, e outbox.Entry) outbox.Result {
	fmt.Printf("published to %s: %s\n", e.Topic, e.Body)
	return outbox.Result{Outcome: outbox.Confirmed}
}
