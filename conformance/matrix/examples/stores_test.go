package examples_test

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/dynamodb"
	"github.com/outfuse/outfuse/stores/mongodb"
	"github.com/outfuse/outfuse/stores/postgres"
	"github.com/outfuse/outfuse/stores/sqlite"
)

// backend is an empty store, and a way to commit messages to it.
type backend struct {
	store outbox.Store
	add   func(...outbox.Message) error
}

func postgresBackend(t *testing.T) backend {
	pool, err := pgxpool.New(t.Context(), servers.Postgres(t))
	suite.Check(t, err)
	t.Cleanup(pool.Close)
	store, err := postgres.New(pool, postgres.Config{})
	suite.Check(t, err)
	suite.Check(t, store.Migrate(t.Context()))
	return backend{store, func(messages ...outbox.Message) error {
		return pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			_, err := store.Add(t.Context(), tx, messages...)
			return err
		})
	}}
}

func sqliteBackend(t *testing.T, path string) backend {
	db, err := sqlite.Open(path)
	suite.Check(t, err)
	t.Cleanup(func() { db.Close() })
	store, err := sqlite.New(db, sqlite.Config{})
	suite.Check(t, err)
	suite.Check(t, store.Migrate(t.Context()))
	return backend{store, func(messages ...outbox.Message) error {
		tx, err := db.BeginTx(t.Context(), nil)
		suite.Check(t, err)
		_, err = store.Add(t.Context(), tx, messages...)
		suite.Check(t, err)
		return tx.Commit()
	}}
}

func mongoDatabase(t *testing.T, address string) *mongo.Database {
	u, err := url.Parse(address)
	suite.Check(t, err)
	client, err := mongo.Connect(options.Client().ApplyURI(address).SetWriteConcern(writeconcern.Majority()))
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, client.Disconnect(context.Background())) })
	return client.Database(strings.TrimPrefix(u.Path, "/"))
}

func mongoBackend(t *testing.T) backend {
	db := mongoDatabase(t, servers.MongoDB(t))
	store, err := mongodb.New(db, mongodb.Config{})
	suite.Check(t, err)
	suite.Check(t, store.Migrate(t.Context()))
	return backend{store, func(messages ...outbox.Message) error {
		session, err := db.Client().StartSession()
		suite.Check(t, err)
		defer session.EndSession(t.Context())
		_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) { return store.Add(ctx, session, messages...) })
		return err
	}}
}

func dynamoStore(t *testing.T, client *sdk.Client, table string) *dynamodb.Store {
	store, err := dynamodb.New(client, dynamodb.Config{Table: table})
	suite.Check(t, err)
	return store
}

func dynamoBackend(t *testing.T) backend {
	client := sdk.NewFromConfig(servers.AWSConfig(servers.DynamoDB(t)))
	store := dynamoStore(t, client, rand.Text())
	suite.Check(t, store.Migrate(t.Context()))
	return backend{store, func(messages ...outbox.Message) error {
		var tx sdk.TransactWriteItemsInput
		_, err := store.Add(t.Context(), &tx, messages...)
		suite.Check(t, err)
		_, err = client.TransactWriteItems(t.Context(), &tx)
		return err
	}}
}
