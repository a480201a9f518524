package mongodb

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/core/outbox"
)

// Messages that are restored from another replica set keep the positions that its clock gave them.
// If this one's clock is behind, new messages get lower positions, and would overtake them. No client
// may set the clock forward, so Migrate moves the restored messages back instead.

// restoredPrefix and a topic name the record that is stored by whoever first sees that topic ahead of the
// clock. The clock catches up by itself, after which nothing else shows that messages have been overtaken.
// The record's value is the time at which the newest of the messages that were ahead was written.
const restoredPrefix = "positions-behind/"

func (s *Store) checkPositions(ctx context.Context) error {
	tails, err := s.tails(ctx)
	if err != nil {
		return err
	}
	return s.checkTails(ctx, tails)
}

func (s *Store) checkTails(ctx context.Context, tails []tail) error {
	topics, err := s.restoredTopics(ctx, tails)
	if len(topics) == 0 {
		return err
	}
	// If they couldn't be recorded, the hazard stands, and the next inspection tries again.
	return &outbox.UnsafeError{Risks: outbox.RiskOrder, Reason: "the server's clock is behind the positions of the pending messages, or has been, " +
		"as after a restore from another replica set, so new ones would overtake them: run `outfuse migrate` (in Go, Migrate)"}
}

// restoredTopics returns the topics that are or have been ahead of the clock, and records the new ones.
// Along with an error, it returns those that it has found.
func (s *Store) restoredTopics(ctx context.Context, tails []tail) ([]string, error) {
	ahead, now, err := s.aheadOfClock(ctx, tails)
	if err != nil {
		return nil, err
	}
	records, err := s.ListRecords(ctx, outbox.RecordsQuery{Prefix: restoredPrefix})
	topics := each(records, func(r outbox.Record) string { return strings.TrimPrefix(r.Name, restoredPrefix) })
	for _, t := range ahead {
		if slices.Contains(topics, t.topic) {
			continue
		}
		if topics = append(topics, t.topic); err == nil {
			err = s.recordRestored(ctx, t.topic, now)
		}
	}
	return topics, err
}

func (s *Store) recordRestored(ctx context.Context, topic string, now bson.Timestamp) error {
	ahead, err := s.readStored(ctx, topic, bson.M{"$gt": now})
	if len(ahead) == 0 {
		return err
	}
	newest := slices.MaxFunc(ahead, func(a, b stored) int { return a.written.Compare(b.written) })
	record := outbox.Record{Name: restoredPrefix + topic, Version: 1, Value: []byte(newest.written.Format(time.RFC3339Nano))}
	if err := s.SwapRecord(ctx, outbox.SwapRequest{Record: record}); !errors.Is(err, outbox.ErrConflict) {
		return err
	}
	return nil // another process has recorded it
}

// aheadOfClock returns those of the tails that this replica set can't have drawn yet, and its time.
func (s *Store) aheadOfClock(ctx context.Context, tails []tail) (ahead []tail, now bson.Timestamp, err error) {
	if len(tails) == 0 {
		return nil, now, nil
	}
	if now, err = s.lastWrite(ctx); err != nil {
		return nil, now, err
	}
	return slices.DeleteFunc(slices.Clone(tails), func(t tail) bool { return !t.position.After(now) }), now, nil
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

// stored is where a pending message is, and when it was written, by its writer's clock.
type stored struct {
	position bson.Timestamp
	written  time.Time
}

// readStored returns a topic's messages whose position meets a condition, in order.
func (s *Store) readStored(ctx context.Context, topic string, position bson.M) ([]stored, error) {
	opts := options.Find().SetSort(bson.M{"position": 1}).SetProjection(bson.M{"position": 1, "queued_at": 1})
	return collect(ctx, find(s.messages, byPosition, inTopic(topic, position), opts), func(d bson.Raw) stored {
		// A hand-written insert has no queued_at, but its driver puts the time into the _id.
		id, _ := d.Lookup("_id").ObjectIDOK()
		return stored{positionIn(d), cmp.Or(timeOf(d.Lookup("queued_at")), id.Timestamp())}
	})
}

func positionIn(document bson.Raw) (t bson.Timestamp) {
	t.T, t.I, _ = document.Lookup("position").TimestampOK()
	return t
}
