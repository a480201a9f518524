package mongodb_test

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestMessagesRestoredFromAheadOfTheClockAreRefusedUntilMigrateMendsThem(t *testing.T) {
	address := servers.MongoDB(t)
	s, running := migrated(t, address), open(t, address)
	var want []string
	next := func() string {
		want = append(want, strconv.Itoa(len(want)))
		return want[len(want)-1]
	}
	// The other replica set's clock was an hour ahead. Its oldest message is in our past all the same,
	// and the rest take more than one transaction to move.
	var dump []bson.M
	restore := func(at time.Time) {
		position := bson.Timestamp{T: uint32(at.Unix()), I: uint32(len(dump) + 1)}
		dump = append(dump, bson.M{"topic": "orders", "key": "k", "position": position, "body": next()})
	}
	restore(time.Now().Add(-time.Hour))
	for range 2001 {
		restore(time.Now().Add(time.Hour))
	}
	_, err := s.messages().InsertMany(t.Context(), dump)
	suite.Check(t, err)
	add := func() { s.add(outbox.Message{Topic: "orders", Key: "k", Body: []byte(next())}) }
	add()
	s.add(outbox.Message{Topic: "early"}, outbox.Message{Topic: "quiet"})

	const reason = "clock is behind"
	suite.WantUnusable(t, s.Check(t.Context()), reason)
	_, err = running.Topics(t.Context(), outbox.TopicsQuery{})
	suite.WantUnusable(t, err, reason)
	_, err = running.Head(t.Context(), outbox.HeadQuery{Topic: "orders", Limit: 1, MaxBytes: 1 << 20})
	suite.WantUnusable(t, err, reason)

	errs := make([]error, 3)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = s.Migrate(t.Context()) })
	}
	add()
	all.Wait()
	suite.Check(t, errors.Join(errs...))
	add()
	if got := len(running.pending("orders")); got != len(want) {
		t.Errorf("the running store reads %d messages, want %d", got, len(want))
	}
	suite.WantBodies(t, s.Store, "orders", want...)
}

// restored is a message from a replica set whose clock was off by so much when it drew the position.
func restored(offset time.Duration, queuedAt time.Time, body string) bson.M {
	position := bson.Timestamp{T: uint32(time.Now().Add(offset).Unix()), I: 1}
	return bson.M{"topic": "orders", "key": "k", "position": position, "queued_at": queuedAt, "body": body}
}

func TestTheRefusalOutlastsAClockThatCatchesUp(t *testing.T) {
	address := servers.MongoDB(t)
	s := migrated(t, address)
	first := restored(3*time.Second, time.Now().Add(-time.Minute), "1")
	_, err := s.messages().InsertOne(t.Context(), first)
	suite.Check(t, err)
	s.add(outbox.Message{Topic: "orders", Key: "k", Body: []byte("2")})
	suite.WantUnusable(t, s.Check(t.Context()), "clock is behind")

	suite.Eventually(t, "the clock has caught up", func() bool { return time.Now().Unix() > int64(first["position"].(bson.Timestamp).T) })
	s.add(outbox.Message{Topic: "orders", Key: "k", Body: []byte("3")})
	restarted := open(t, address)
	_, err = restarted.Topics(t.Context(), outbox.TopicsQuery{})
	suite.WantUnusable(t, err, "clock is behind")
	suite.Check(t, restarted.Migrate(t.Context()))
	suite.WantBodies(t, s.Store, "orders", "1", "2", "3")
}

// A restore with several workers inserts the documents in any order.
func TestMendingDoesNotDependOnTheOrderOfTheRestore(t *testing.T) {
	s := migrated(t, servers.MongoDB(t))
	_, err := s.messages().InsertMany(t.Context(), []bson.M{
		restored(time.Hour, time.Now().Add(-time.Minute), "2"), restored(-time.Hour, time.Now().Add(-2*time.Hour), "1"),
	})
	suite.Check(t, err)
	s.add(outbox.Message{Topic: "orders", Key: "k", Body: []byte("3")})
	suite.Check(t, s.Migrate(t.Context()))
	suite.WantBodies(t, s.Store, "orders", "1", "2", "3")
}
