package mongodb_test

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mongodb"
)

func Example() {
	ctx := context.Background()
	client, err := mongo.Connect(options.Client().ApplyURI("mongodb://localhost/?replicaSet=rs0&w=majority"))
	if err != nil {
		panic(err)
	}
	defer func() { _ = client.Disconnect(ctx) }()
	db := client.Database("shop")
	store, err := mongodb.New(db, mongodb.Config{})
	if err != nil {
		panic(err)
	}
	if err := store.Migrate(ctx); err != nil {
		panic(err)
	}

	session, err := client.StartSession()
	if err != nil {
		panic(err)
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if _, err := db.Collection("orders").InsertOne(ctx, bson.D{{Key: "item", Value: "teapot"}}); err != nil {
			return nil, err
		}
		return store.Add(ctx, session, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")})
	})
	if err != nil {
		panic(err)
	}
}
