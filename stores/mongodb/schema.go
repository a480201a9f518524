package mongodb

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const schemaVersion = 2

// The names of the indexes.
const (
	byID          = "_id_"
	byPosition    = "by_position"
	byKey         = "by_key"
	timedByKey    = "timed_by_key"
	byState       = "by_state"
	byDue         = "by_due"
	byChain       = "by_chain"
	byFingerprint = "by_fingerprint"
	byExpiry      = "by_expiry"
)

// definition is what a collection should be like. Migrate, Migrations and Check all work from it.
type definition struct {
	collection *mongo.Collection
	validator  bson.D
	indexes    []index
}

type index struct {
	Name   string `bson:"name"`
	Key    bson.D `bson:"key"`
	Unique bool   `bson:"unique,omitempty"`
	Only   bson.D `bson:"partialFilterExpression,omitempty"`
	// since is the version of the schema that added the index.
	since int
}

func (s *Store) definitions() []definition {
	return []definition{
		{collection: s.messages, validator: messageValidator(), indexes: []index{
			{Name: byPosition, Key: ascending("topic", "lane", "position"), Unique: true, since: 1},
			// These two start with the lane, so that the server never considers them for Count,
			// whose inner query can't name its index.
			{Name: byKey, Key: keyOrder(), since: 2},
			{Name: timedByKey, Key: ascending("lane", "topic", "key", "position"), Only: field("deliver_at", field("$type", "date")), since: 2},
		}},
		{collection: s.shelf, indexes: []index{
			{Name: byState, Key: ascending("state", "_id"), since: 1},
			{Name: byDue, Key: ascending("state", "due", "_id"), since: 1},
			{Name: byChain, Key: ascending("chain", "_id"), Only: field("chain", field("$exists", true)), since: 2},
			{Name: byFingerprint, Key: ascending("fingerprint"), Unique: true, Only: field("fingerprint", field("$exists", true)), since: 2},
		}},
		{collection: s.records},
		{collection: s.inbox, indexes: []index{{Name: byExpiry, Key: ascending("expires"), since: 1}}},
	}
}

// keyOrder has a topic's messages without a delivery time first, by key, and then the others, soonest first.
func keyOrder() bson.D { return ascending("lane", "topic", "deliver_at", "key", "position") }

// commands take the schema from the version before to this one, and end by recording it. Each can be run again.
func (s *Store) commands(version int) []bson.D {
	var commands []bson.D
	add := func(name string, c *mongo.Collection, arguments ...bson.E) {
		command := append(field(name, c.Name()), arguments...)
		commands = append(commands, append(command, field("writeConcern", field("w", "majority"))...))
	}
	for _, d := range s.definitions() {
		if version == 1 && d.validator == nil {
			add("create", d.collection)
		} else if version == 1 {
			add("create", d.collection, field("validator", d.validator)...)
		}
		if added := slices.DeleteFunc(d.indexes, func(i index) bool { return i.since != version }); len(added) > 0 {
			add("createIndexes", d.collection, field("indexes", added)...)
		}
	}
	record := field("_id", version)
	upsert := bson.D{{Key: "q", Value: record}, {Key: "u", Value: record}, {Key: "upsert", Value: true}}
	add("update", s.migrations, field("updates", bson.A{upsert})...)
	return commands
}

// field is a document of one field. The schema has no maps, whose order would differ from run to run.
func field[T any](name string, value T) bson.D { return bson.D{{Key: name, Value: value}} }

func ascending(fields ...string) bson.D {
	return each(fields, func(name string) bson.E { return bson.E{Key: name, Value: 1} })
}
