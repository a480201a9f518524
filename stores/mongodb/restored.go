package mongodb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/outfuse/outfuse/core/outbox"
)

// Messages that are restored from another replica set keep the positions that its clock gave them.
// If this one's clock is behind, new messages get lower positions, and would overtake them. No client
// may set the clock forward, so Migrate moves the restored messages back instead.

// firstMovedCounter is far above any that the server reaches within a second, so that a message
// never moves to a position that another has had.
const firstMovedCounter = 1 << 30

var errMovedMeanwhile = errors.New("a message was moved or sent meanwhile")

func (s *Store) checkPositions(ctx context.Context) error {
	tails, err := s.tails(ctx)
	if err != nil {
		return err
	}
	return s.checkTails(ctx, tails)
}

func (s *Store) checkTails(ctx context.Context, tails []tail) error {
	ahead, err := s.aheadOfClock(ctx, tails)
	if len(ahead) == 0 {
		return err
	}
	return fmt.Errorf("%w: the server's clock is behind the positions of the pending messages, as after a restore from another replica set, "+
		"so new ones would overtake them: run `outfuse migrate` (in Go, Migrate)", outbox.ErrSchema)
}

// aheadOfClock returns those of the tails that this replica set can't have drawn yet.
func (s *Store) aheadOfClock(ctx context.Context, tails []tail) ([]tail, error) {
	if len(tails) == 0 {
		return nil, nil
	}
	now, err := s.lastWrite(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(tails), func(t tail) bool { return !t.position.After(now) }), nil
}

// lastWrite is the primary's logical time, which is past each position that it has drawn and committed.
// Any other member may be catching up, as just after a crash, so for it no position counts as ahead.
func (s *Store) lastWrite(ctx context.Context) (bson.Timestamp, error) {
	var hello struct {
		Primary   bool `bson:"isWritablePrimary"`
		LastWrite struct {
			OpTime struct {
				TS bson.Timestamp `bson:"ts"`
			} `bson:"opTime"`
		} `bson:"lastWrite"`
	}
	err := retry(ctx, func(ctx context.Context) error { return s.db.RunCommand(ctx, field("hello", 1)).Decode(&hello) })
	if !hello.Primary {
		return bson.Timestamp{T: math.MaxUint32, I: math.MaxUint32}, err
	}
	return hello.LastWrite.OpTime.TS, err
}

func (s *Store) mendPositions(ctx context.Context) error {
	for {
		tails, err := s.tails(ctx)
		if hasCode(err, codeUnauthorized) {
			return nil // as in Check
		} else if err != nil {
			return err
		}
		ahead, err := s.aheadOfClock(ctx, tails)
		if len(ahead) == 0 {
			return err
		}
		for _, t := range ahead {
			if err := s.moveRestored(ctx, t.topic); err != nil && !errors.Is(err, errMovedMeanwhile) {
				return fmt.Errorf("mend the positions of %q: %w", t.topic, err)
			}
		}
	}
}

// stored is where a pending message is.
type stored struct {
	position bson.Timestamp
	// record rises in the order in which this server was given the documents.
	record int64
}

// moveRestored puts a topic's restored messages before all its others. It moves them from the first
// to the last, so that they are in order at every step, and sweepers refuse until the last has moved.
func (s *Store) moveRestored(ctx context.Context, topic string) error {
	opts := options.Find().SetSort(bson.M{"position": 1}).SetProjection(bson.M{"position": 1}).SetShowRecordID(true)
	pending, err := collect(ctx, find(s.messages, byPosition, inTopic(topic, bson.M{"$type": "timestamp"}), opts), func(d bson.Raw) stored {
		record, _ := d.Lookup("$recordId").AsInt64OK()
		return stored{positionIn(d), record}
	})
	if len(pending) == 0 {
		return err
	}
	now, err := s.lastWrite(ctx)
	if err != nil {
		return err
	}
	to := bson.Timestamp{T: min(pending[0].position.T, now.T) - 1, I: firstMovedCounter}

	// Older messages of the restore may be behind the clock already. They too were stored before any new one.
	lastRestored := int64(-1)
	for _, m := range pending {
		if m.position.After(now) {
			lastRestored = max(lastRestored, m.record)
		}
	}
	restored := slices.DeleteFunc(pending, func(m stored) bool { return m.record > lastRestored })

	for chunk := range slices.Chunk(restored, maxBatch) {
		moves := each(chunk, func(m stored) mongo.WriteModel {
			to.I++
			return mongo.NewUpdateOneModel().SetHint(byPosition).
				SetFilter(inTopic(topic, bson.M{"$eq": m.position})).SetUpdate(bson.M{"$set": bson.M{"position": to}})
		})
		if err := s.transact(ctx, readconcern.Snapshot(), func(ctx context.Context) error {
			result, err := s.messages.BulkWrite(ctx, moves)
			if err == nil && result.MatchedCount < int64(len(moves)) {
				return errMovedMeanwhile
			}
			return err
		}); err != nil {
			return explain(err)
		}
	}
	return nil
}

func positionIn(document bson.Raw) (t bson.Timestamp) {
	t.T, t.I, _ = document.Lookup("position").TimestampOK()
	return t
}
