package stored_test

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/stores/mongodb"
)

func openMongoDB(t *testing.T) site {
	u, err := url.Parse(servers.MongoDB(t))
	suite.Check(t, err)
	client, err := mongo.Connect(options.Client().ApplyURI(u.String()))
	suite.Check(t, err)
	t.Cleanup(func() { suite.Check(t, client.Disconnect(context.Background())) })
	db := client.Database(strings.TrimPrefix(u.Path, "/"))
	store, err := mongodb.New(db, mongodb.Config{})
	suite.Check(t, err)

	begin := func(context.Context) (storetest.Tx, error) {
		session, err := client.StartSession()
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { session.EndSession(context.Background()) })
		return storetest.Bind(store, session, session.CommitTransaction, session.AbortTransaction), session.StartTransaction()
	}
	return site{
		Backend: storetest.Backend{Store: store, Begin: begin, Inbox: storetest.BindInbox(store)},
		schema:  store,
		addPlain: func() {
			_, err := db.Collection("outfuse_messages").InsertOne(t.Context(), bson.M{"topic": plain().Topic, "id": plain().ID, "position": bson.Timestamp{}})
			suite.Check(t, err)
		},
		dump:    func() []byte { return dumpMongoDB(t, db) },
		restore: func(dump []byte) { restoreMongoDB(t, db, dump) },
	}
}

// mongoDump has what mongodump would keep, in canonical Extended JSON, which loses no type.
type mongoDump struct {
	Collections []mongoCollection `bson:"collections"`
}

type mongoCollection struct {
	Name      string   `bson:"name"`
	Options   bson.D   `bson:"options"`
	Indexes   []bson.D `bson:"indexes"`
	Documents []bson.D `bson:"documents"`
}

func dumpMongoDB(t *testing.T, db *mongo.Database) []byte {
	ctx := t.Context()
	var dump mongoDump
	cursor, err := db.ListCollections(ctx, bson.D{})
	suite.Check(t, err)
	suite.Check(t, cursor.All(ctx, &dump.Collections))
	for i := range dump.Collections {
		c := &dump.Collections[i]
		cursor, err = db.Collection(c.Name).Indexes().List(ctx)
		suite.Check(t, err)
		suite.Check(t, cursor.All(ctx, &c.Indexes))
		cursor, err = db.Collection(c.Name).Find(ctx, bson.D{})
		suite.Check(t, err)
		suite.Check(t, cursor.All(ctx, &c.Documents))
	}
	text, err := bson.MarshalExtJSONIndent(dump, true, false, "", " ")
	suite.Check(t, err)
	return append(text, '\n')
}

func restoreMongoDB(t *testing.T, db *mongo.Database, text []byte) {
	ctx := t.Context()
	var dump mongoDump
	suite.Check(t, bson.UnmarshalExtJSON(text, true, &dump))
	for _, c := range dump.Collections {
		suite.Check(t, db.RunCommand(ctx, append(bson.D{{Key: "create", Value: c.Name}}, c.Options...)).Err())
		suite.Check(t, db.RunCommand(ctx, bson.D{{Key: "createIndexes", Value: c.Name}, {Key: "indexes", Value: c.Indexes}}).Err())
		_, err := db.Collection(c.Name).InsertMany(ctx, c.Documents)
		suite.Check(t, err)
	}
}
