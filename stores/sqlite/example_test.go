package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/sqlite"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shop")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "shop.db"))
	if err != nil {
		panic(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, "CREATE TABLE orders (item TEXT)"); err != nil {
		panic(err)
	}
	store, err := sqlite.New(db, sqlite.Config{})
	if err != nil {
		panic(err)
	}
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		panic(err)
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders (item) VALUES ('teapot')"); err != nil {
		panic(err)
	}
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		fmt.Printf("%s: %s\n", e.Topic, e.Body)
		return outbox.Result{Outcome: outbox.Confirmed}
	})
	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}
	// Output: orders: one teapot
}
