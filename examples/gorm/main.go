// Command gorm saves each order and its message in one GORM transaction, with or without PrepareStmt.
// An order whose id is taken rolls back, and so its message is never published.
//
//	DATABASE_URL=postgres://localhost/orders go run ./examples/gorm -prepare A B A
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	driver "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/postgres"
)

type order struct {
	ID string `gorm:"primaryKey"`
}

func main() {
	prepare := flag.Bool("prepare", false, "turn on GORM's PrepareStmt")
	flag.Parse()
	if err := run(context.Background(), os.Getenv("DATABASE_URL"), *prepare, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, prepare bool, ids []string) error {
	db, err := gorm.Open(driver.Open(url), &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
	if err != nil {
		return err
	}
	pool, err := db.DB() // the store shares GORM's pool
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := postgres.NewSQL(pool, postgres.Config{})
	if err != nil {
		return err
	}
	if err := errors.Join(store.Migrate(ctx), db.AutoMigrate(&order{})); err != nil {
		return err
	}

	for _, id := range ids {
		if err := placeOrder(ctx, db, store, id); err != nil {
			log.Printf("order %s was not placed: %v", id, err)
		}
	}

	sw, err := sweeper.New(store, outbox.PublisherFunc(announce), sweeper.Config{})
	if err != nil {
		return err
	}
	return sw.Drain(ctx) // a service would call Run, in a goroutine
}

func placeOrder(ctx context.Context, db *gorm.DB, store *postgres.SQLStore, id string) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		// Assert the interface, and not *sql.Tx: with PrepareStmt, GORM wraps the transaction.
		conn, ok := tx.Statement.ConnPool.(sqlstore.Tx)
		if !ok {
			return errors.New("not in a transaction")
		}
		if _, err := store.Add(ctx, conn, outbox.Message{Topic: "orders", Key: id, Body: []byte("order " + id)}); err != nil {
			return err
		}
		return tx.Create(&order{ID: id}).Error
	})
}

// announce stands in for a publisher from transports/.
func announce(_ context.Context, e outbox.Entry) outbox.Result {
	fmt.Printf("published to %s: %s\n", e.Topic, e.Body)
	return outbox.Result{Outcome: outbox.Confirmed}
}
