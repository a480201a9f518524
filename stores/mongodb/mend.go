package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/outfuse/outfuse/core/outbox"
)

// firstMovedCounter is far above any that the server reaches within a second, so that a message
// never moves to a position that another has had.
const firstMovedCounter = 1 << 30

// mendPositions mends each topic that was restored from ahead of the clock.
func (s *Store) mendPositions(ctx context.Context) error {
	for {
		tails, err := s.tails(ctx)
		if hasCode(err, codeUnauthorized) {
			return nil // as in Check
		} else if err != nil {
			return err
		}
		topics, err := s.restoredTopics(ctx, tails)
		if len(topics) == 0 || err != nil {
			return err
		}
		for _, topic := range topics {
			// These two errors mean that another process has been at work on the topic, so we look again.
			if err := s.mendTopic(ctx, topic); err != nil && !errors.Is(err, outbox.ErrConflict) && !errors.Is(err, outbox.ErrNotFound) {
				return fmt.Errorf("mend the positions of %q: %w", topic, err)
			}
		}
	}
}

// mendTopic puts a topic's restored messages before all its others, and then deletes its record.
// It moves them from the first to the last, so that a mend that is cut short can be run again.
func (s *Store) mendTopic(ctx context.Context, topic string) error {
	record, err := s.GetRecord(ctx, outbox.RecordQuery{Name: restoredPrefix + topic})
	if err != nil {
		return err
	}
	newestRestored, err := time.Parse(time.RFC3339Nano, string(record.Value))
	if err != nil {
		return err
	}
	pending, err := s.readStored(ctx, topic, bson.M{"$type": "timestamp"})
	if err != nil {
		return err
	}
	now, err := s.lastWrite(ctx)
	if err != nil {
		return err
	}
	to := bson.Timestamp{T: now.T - 1, I: firstMovedCounter}
	if len(pending) > 0 {
		to.T = min(to.T, pending[0].position.T-1)
	}
	restored := slices.DeleteFunc(pending, func(m stored) bool { return m.written.After(newestRestored) && !m.position.After(now) })

	for chunk := range slices.Chunk(restored, maxBatch) {
		moves := each(chunk, func(m stored) mongo.WriteModel {
			to.I++
			return mongo.NewUpdateOneModel().SetHint(byPosition).
				SetFilter(inTopic(topic, bson.M{"$eq": m.position})).SetUpdate(bson.M{"$set": bson.M{"position": to}})
		})
		if err := s.moveUnlessChanged(ctx, record, moves); err != nil {
			return explain(err)
		}
		record.Version++
	}
	return s.DeleteRecord(ctx, outbox.DeleteRequest{Name: record.Name, Version: record.Version})
}

// moveUnlessChanged raises the record's version along with the moves. If another process has moved messages
// since the record was read, our list of them may have gaps, and it fails with [outbox.ErrConflict].
func (s *Store) moveUnlessChanged(ctx context.Context, record outbox.Record, moves []mongo.WriteModel) error {
	return s.transact(ctx, readconcern.Snapshot(), func(ctx context.Context) error {
		result, err := s.records.UpdateOne(ctx, bson.M{"_id": record.Name, "version": record.Version}, bson.M{"$set": bson.M{"version": record.Version + 1}})
		if err != nil {
			return err
		}
		if result.MatchedCount == 0 {
			return outbox.ErrConflict
		}
		_, err = s.messages.BulkWrite(ctx, moves)
		return err
	})
}
