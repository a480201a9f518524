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
