package failover_test

import (
	"context"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mongodb"
)

func openMongoDB(t *testing.T, url, prefix string) app {
	client, err := mongo.Connect(options.Client().ApplyURI(url).SetMinPoolSize(poolSize))
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, client.Disconnect(context.Background())) })
	store, err := mongodb.New(client.Database("shop"), mongodb.Config{CollectionPrefix: prefix})
	suite.Check(t, err)
	return app{
		store: store,
		begin: func(context.Context) (storetest.Tx, error) {
			session, err := client.StartSession()
			if err != nil {
				return nil, err
			}
			return storetest.Bind(store, session, session.CommitTransaction, session.AbortTransaction), session.StartTransaction()
		},
		once: func(ctx context.Context, e outbox.InboxEntry) (bool, error) {
			return store.Once(ctx, e, func(context.Context, *mongo.Session) error { return nil })
		},
		fillPool: func() { suite.Check(t, client.Ping(t.Context(), nil)) },
	}
}

// The driver does this by itself, if it is told the replica set.
func TestAppsFollowMongoDBWhenThePrimaryStepsDown(t *testing.T) {
	pair := servers.PrivateMongoDBPair(t)
	suite.Check(t, openMongoDB(t, pair.URL(), "outfuse_").store.Migrate(t.Context()))
	f := startFleet(t, openMongoDB, pair.URL(), pair.URL(), "outfuse_")
	f.fillPools()
	pair.SwitchOver()
	f.wantOnNewPrimary(t, "MongoDB")
}
