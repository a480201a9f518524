package servers

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// MongoDBPair is a replica set of two members.
type MongoDBPair struct {
	tb                 testing.TB
	primary, secondary *Server
}

// PrivateMongoDBPair starts a pair for this test alone. It never runs in containers.
func PrivateMongoDBPair(tb testing.TB) *MongoDBPair {
	tb.Helper()
	member := mongoDB
	member.name, member.image = "MongoDB-pair", nil
	p := &MongoDBPair{tb: tb, primary: member.private(tb, nil)}
	// The second must not start a replica set of its own.
	member.ping = func(ctx context.Context, url string) error { return runOnMongo(ctx, url, bson.M{"ping": 1}) }
	p.secondary = member.private(tb, nil)

	p.until(func(ctx context.Context) error {
		return runOnMongo(ctx, p.primary.URL, bson.M{"replSetReconfig": bson.M{
			"_id": "rs0", "version": 2, "settings": bson.M{"heartbeatIntervalMillis": 200},
			"members": bson.A{bson.M{"_id": 0, "host": p.primary.port.addr()}, bson.M{"_id": 1, "host": p.secondary.port.addr()}},
		}})
	})
	return p
}

// Primary is the member that takes writes, until the next switchover. Its URL reaches it alone.
func (p *MongoDBPair) Primary() *Server { return p.primary }

// URL names both members, so that a client finds the primary by itself.
func (p *MongoDBPair) URL() string {
	u := url.URL{Scheme: "mongodb", Host: p.primary.port.addr() + "," + p.secondary.port.addr(), Path: "/", RawQuery: "replicaSet=rs0"}
	return u.String()
}

// SwitchOver makes the secondary the primary. The old primary stays up, and keeps its connections.
func (p *MongoDBPair) SwitchOver() {
	p.tb.Helper()
	p.primary, p.secondary = p.secondary, p.primary
	p.until(func(ctx context.Context) error {
		// This is refused until the member has caught up, which the check for a primary then shows.
		stepUp := runOnMongo(ctx, p.primary.URL, bson.M{"replSetStepUp": 1})
		if err := withMongo(ctx, p.primary.URL, becomePrimary); err != nil {
			return errors.Join(stepUp, err)
		}
		return nil
	})
}

func (p *MongoDBPair) until(succeeds func(context.Context) error) {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := succeeds(ctx)
	for ; err != nil && ctx.Err() == nil; err = succeeds(ctx) {
		time.Sleep(10 * pingInterval)
	}
	mongoDB.require(p.tb, err)
}

func runOnMongo(ctx context.Context, url string, command bson.M) error {
	return withMongo(ctx, url, func(ctx context.Context, client *mongo.Client) error {
		return client.Database("admin").RunCommand(ctx, command).Err()
	})
}
