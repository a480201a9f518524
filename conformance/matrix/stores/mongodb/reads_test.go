package mongodb_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
)

// The server's counts are of all its databases, so these tests have one to themselves.
func TestReads(t *testing.T) {
	address := servers.PrivateMongoDB(t).URL
	fresh := func(t *testing.T) site {
		s := open(t, address)
		suite.Check(t, s.db.Drop(t.Context()))
		suite.Check(t, s.Migrate(t.Context()))
		return s
	}
	t.Run("a tripped backlog is not read", func(t *testing.T) {
		s := fresh(t)
		suite.TrippedBacklogIsNotRead(t, s.backend(), 20_000, s.examined)
	})
	t.Run("reading by key passes over no backlog", func(t *testing.T) { backlogsAreNotRead(t, fresh(t)) })
	t.Run("a long chain is not read through", func(t *testing.T) { chainsAreNotRead(t, fresh(t)) })
	// MongoDB has no statistics, but remembers the plans of earlier queries.
	t.Run("plans hold", func(t *testing.T) {
		s := fresh(t)
		suite.PlansHold(t, s.backend(), 1, suite.Planner{Examined: s.examined})
	})
}

func chainsAreNotRead(t *testing.T, s site) {
	chain := func(n int) string { return fmt.Sprintf("%032x", n) }
	var documents []bson.M
	for i := range 6000 {
		documents = append(documents, bson.M{"_id": fmt.Sprintf("%05d", i), "subscription": "billing", "chain": chain(i % 3)})
	}
	_, err := s.db.Collection("outfuse_shelf").InsertMany(t.Context(), documents)
	suite.Check(t, err)
	for want, q := range map[string]outbox.ShelfQuery{
		"00001":       {Chain: chain(1), Limit: 1},
		"05998":       {Chain: chain(1), Limit: 1, Backward: true},
		"00002":       {FirstOf: []string{chain(2)}, Limit: 1},
		"00000 00002": {FirstOf: []string{chain(0), chain(2), chain(9)}, Limit: 3},
		"":            {FirstOf: []string{chain(8), chain(9)}, Limit: 2},
	} {
		q.Subscription = new("billing")
		before := s.examined()
		list, err := s.ListShelved(t.Context(), q)
		suite.Check(t, err)
		var ids []string
		for _, m := range list {
			ids = append(ids, m.ShelfID)
		}
		slices.Sort(ids)
		if got, examined := strings.Join(ids, " "), s.examined()-before; got != want || examined > 20 {
			t.Errorf("%+v examined %d and got %q, want %q", q, examined, got, want)
		}
	}
}

// So many take more than one command.
func TestManyTopicsAreEachCounted(t *testing.T) {
	s, topics := migrated(t, servers.MongoDB(t)), make([]string, 2100)
	var messages []outbox.Message
	for i := range topics {
		topics[i] = fmt.Sprint("customer-", i)
		messages = append(messages, slices.Repeat([]outbox.Message{{Topic: topics[i]}}, i%3)...)
	}
	s.add(messages...)
	backlogs, err := s.Count(t.Context(), outbox.CountQuery{Topics: topics, Limit: 10})
	suite.Check(t, err)
	for i, topic := range topics {
		if b := backlogs[i]; b.Topic != topic || b.Count != i%3 {
			t.Fatalf("%s has %d messages, want %s with %d", b.Topic, b.Count, topic, i%3)
		}
	}
}

func (s site) examined() int {
	counts := s.admin(`{"serverStatus": 1}`).Lookup("metrics", "queryExecutor").Document()
	return int(counts.Lookup("scanned").AsInt64() + counts.Lookup("scannedObjects").AsInt64())
}
