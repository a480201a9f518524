package mysql_test

import (
	"context"
	"database/sql"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mysql"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("mysql", "app@tcp(localhost)/shop")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	store, err := mysql.New(db, mysql.Config{})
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
}
