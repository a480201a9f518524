// Command mongodb saves each order and its message in one MongoDB transaction. An order whose id is
// taken rolls back, and so its message is never published. Transactions need a replica set.
//
//	DATABASE_URL='mongodb://localhost/?replicaSet=rs0' go run ./examples/mongodb A B A
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/mongodb"
)

func main() {
	database := flag.String("database", "shop", "the database's `name`")
	flag.Parse()
	if err := run(context.Background(), os.Getenv("DATABASE_URL"), *database, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, database string, ids []string) error {
	// A sweeper sees only what a majority has.
	client, err := mongo.Connect(options.Client().ApplyURI(url).SetWriteConcern(writeconcern.Majority()))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	db := client.Database(database)
	store, err := mongodb.New(db, mongodb.Config{})
	if err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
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

func placeOrder(ctx context.Context, db *mongo.Database, store *mongodb.Store, id string) error {
	session, err := db.Client().StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if _, err := store.Add(ctx, session, outbox.Message{Topic: "orders", Key: id, Body: []byte("order " + id)}); err != nil {
			return nil, err
		}
		// Only this ctx puts the insert in the transaction.
		return db.Collection("orders").InsertOne(ctx, bson.D{{Key: "_id", Value: id}})
	})
	return err
}

// announce stands in for a publisher from transports/.
func announce(_ context.Context, e outbox.Entry) outbox.Result {
	fmt.Printf("published to %s: %s\n", e.Topic, e.Body)
	return outbox.Result{Outcome: outbox.Confirmed}
}
