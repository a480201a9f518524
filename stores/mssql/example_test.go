package mssql_test

import (
	"context"
	"database/sql"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mssql"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlserver", "sqlserver://app@localhost?database=shop")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	store, err := mssql.New(db, mssql.Config{})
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
