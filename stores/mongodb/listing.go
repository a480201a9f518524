package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/core/outbox"
)

// ListShelved implements [outbox.Shelf].
func (s *Store) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	index, order := byID, ascending("_id")
	switch {
	case len(q.FirstOf) > 0:
		return collect(ctx, aggregate(s.shelf, byChain, firstOfEachChain(q)), shelvedOf)
	case q.Chain != "" && q.Backward:
		index, order = byChain, field("_id", -1)
	case q.Chain != "":
		index = byChain
	case q.ShelfID != "":
	case !q.DueBy.IsZero():
		index, order = byDue, ascending("due", "_id")
	case len(q.States) > 0:
		index = byState
	}
	opts := options.Find().SetSort(order).SetLimit(int64(q.Limit))
	if !q.Content {
		opts.SetProjection(withoutContent())
	}
	return collect(ctx, find(s.shelf, index, shelfFilter(q), opts), shelvedOf)
}

// firstOfEachChain has the server hop along the index from one chain to the next, however long each is.
func firstOfEachChain(q outbox.ShelfQuery) []bson.M {
	pipeline := []bson.M{
		{"$match": bson.M{"chain": bson.M{"$in": q.FirstOf}}},
		{"$sort": ascending("chain", "_id")},
		{"$group": bson.M{"_id": "$chain", "first": bson.M{"$first": "$$ROOT"}}},
		{"$replaceWith": "$first"},
	}
	if !q.Content {
		pipeline = append(pipeline, bson.M{"$project": withoutContent()})
	}
	return pipeline
}

func withoutContent() bson.M { return bson.M{"headers": 0, "body": 0} }

func shelfFilter(q outbox.ShelfQuery) bson.M {
	filter := bson.M{}
	for field, value := range map[string]string{"topic": q.Topic, "id": q.ID, "reason": string(q.Reason), "chain": q.Chain} {
		if value != "" {
			filter[field] = value
		}
	}
	switch {
	case q.ShelfID != "":
		filter["_id"] = bson.M{"$eq": q.ShelfID, "$gt": q.After}
	case q.After != "":
		filter["_id"] = bson.M{"$gt": q.After}
	}
	if len(q.States) > 0 {
		filter["state"] = bson.M{"$in": q.States}
	}
	if q.Subscription != nil {
		filter["subscription"] = *q.Subscription
	}
	if !q.Since.IsZero() {
		filter["shelved_at"] = bson.M{"$gte": q.Since}
	}
	if !q.DueBy.IsZero() {
		filter["due"] = bson.M{"$lte": q.DueBy}
	}
	return filter
}

// CountShelved implements [outbox.Shelf].
func (s *Store) CountShelved(ctx context.Context, q outbox.TallyQuery) ([]outbox.Tally, error) {
	pipeline := []bson.M{
		{"$match": bson.M{"state": q.State}},
		{"$limit": q.Limit},
		{"$group": bson.M{"_id": bson.M{"subscription": "$subscription", "topic": "$topic"}, "count": bson.M{"$sum": 1}}},
	}
	return collect(ctx, aggregate(s.shelf, byState, pipeline), func(d bson.Raw) outbox.Tally {
		return outbox.Tally{Subscription: textOf(d.Lookup("_id", "subscription")), Topic: textOf(d.Lookup("_id", "topic")), Count: intOf(d.Lookup("count"))}
	})
}
