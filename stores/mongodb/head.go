package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// firstBatch is how many messages the server looks at before we know how large they tend to be.
const firstBatch = 32

// Head implements [outbox.Queue]. A message counts as large as its document.
func (s *Store) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	if err := s.refusal.InspectIfRefusing(ctx, s.checkPositions); err != nil {
		return outbox.Page{}, err
	}
	return storekit.ReadSized(ctx, q, s.head)
}

// head reads a page from one snapshot.
func (s *Store) head(ctx context.Context, q outbox.HeadQuery, largest int) (page outbox.Page, whole bool, err error) {
	pipeline := []bson.M{
		{"$match": headFilter(q)},
		{"$sort": bson.M{"position": 1}},
		{"$limit": q.Limit},
		{"$replaceWith": bson.M{"$cond": bson.A{atMost(documentSize(), largest), "$$ROOT", bson.M{"size": documentSize()}}}},
	}
	err = retry(ctx, func(ctx context.Context) error {
		cursor, err := s.messages.Aggregate(ctx, pipeline, options.Aggregate().SetHint(byPosition).SetBatchSize(firstBatch))
		if err != nil {
			return err
		}
		defer cursor.Close(ctx)
		page, whole = outbox.Page{}, true
		for used := 0; cursor.Next(ctx); {
			size, withheld := len(cursor.Current), cursor.Current.Lookup("position").IsZero()
			if withheld {
				size = intOf(cursor.Current.Lookup("size"))
			}
			if used += size; used > q.MaxBytes {
				page.NextSize = size
				break
			}
			page.Entries, whole = append(page.Entries, entryOf(cursor.Current)), whole && !withheld
			likelyToFit := (q.MaxBytes - used) / (used / len(page.Entries))
			cursor.SetBatchSize(int32(min(likelyToFit, q.Limit, maxBatch) + 1))
		}
		return cursor.Err()
	})
	if err != nil {
		return outbox.Page{}, false, err
	}
	return page, whole, nil
}

func headFilter(q outbox.HeadQuery) bson.M {
	filter := inTopic(q.Topic, anyPosition())
	// A larger one got past the validator. It could never become a dead letter, so it would stall the topic.
	filter["$expr"] = atMost(documentSize(), maxDocumentBytes)
	if q.Without.Len() > 0 {
		filter["$nor"] = selected(q.Without)
	}
	if q.Only.Len() > 0 {
		filter["$or"] = selected(q.Only)
	}
	return filter
}

// selected returns conditions of which a selected message meets one.
func selected(s outbox.Selection) []bson.M {
	noKey := bson.M{"$not": bson.M{"$gt": ""}}
	return []bson.M{
		{"key": bson.M{"$in": append([]string{}, s.Keys...)}},
		{"key": noKey, "position": oneOf(s.Positions)},
	}
}

func documentSize() bson.M { return bson.M{"$bsonSize": "$$ROOT"} }

func atMost(expression bson.M, limit int) bson.M { return bson.M{"$lte": bson.A{expression, limit}} }
