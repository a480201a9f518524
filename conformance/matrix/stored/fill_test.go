package stored_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// fill has today's code store the contents of a fixture.
func fill(t *testing.T, s site) {
	suite.Check(t, s.schema.Migrate(t.Context()))
	blockAndCrash(t, s)
	a := newAdmin(t, s.Store, s.Store)
	// Only for a message that is not on the shelf yet does a skip leave a standing order.
	suite.Check(t, a.SkipDelivery(t.Context(), subscription, newShelf().skipped.ID))
	for _, m := range newShelf().all() {
		shelve(t, s, m)
	}
	giveOrders(t, a)
	suite.Add(t, s.Backend, append(held(), unseen(), twin())...)
	s.addPlain()
	record(t, s, handled())
}

// blockAndCrash leaves a blocked key, and the leases of a sweeper that never gave them up.
func blockAndCrash(t *testing.T, s site) {
	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		if e.ID == blocked()[0].ID {
			return outbox.Result{Outcome: outbox.Ambiguous, Err: errors.New(awkward)}
		}
		return outbox.Result{Outcome: outbox.Confirmed}
	})
	// The next sweeper waits out the TTL.
	crashing, err := sweeper.New(unforgetting{s.Store}, publisher, sweeper.Config{Name: "crashed", LeaseTTL: time.Second, Logger: logger(t)})
	suite.Check(t, err)
	suite.Add(t, s.Backend, blocked()...)
	suite.Eventually(t, "a key is blocked", func() bool {
		suite.Add(t, s.Backend, outbox.Message{Topic: blockedTopic}) // only others' success gets a message blamed
		suite.Check(t, crashing.Drain(t.Context()))
		status, err := newAdmin(t, s.Store, s.Store).Status(t.Context())
		suite.Check(t, err)
		return slices.ContainsFunc(status.Topics, func(ts admin.TopicStatus) bool { return len(ts.BlockedKeys) > 0 && ts.Pending == len(blocked()) })
	})
}

type unforgetting struct{ outbox.Store }

func (unforgetting) DeleteRecord(context.Context, outbox.DeleteRequest) error { return nil }

// shelve takes the path that the message's owner would.
func shelve(t *testing.T, s site, m outbox.Shelved) {
	ctx := t.Context()
	if m.Subscription != "" {
		suite.Check(t, s.Store.PutShelved(ctx, m))
		for version := int64(1); version < m.Version; version++ {
			suite.Check(t, s.Store.Relabel(ctx, outbox.RelabelRequest{Slot: outbox.Slot{ShelfID: m.ShelfID, Version: version}, Label: m.Label}))
		}
		return
	}
	suite.Add(t, s.Backend, m.Message)
	handles, err := s.Store.Lookup(ctx, outbox.LookupQuery{Topic: m.Topic, Refs: []outbox.Ref{m.Ref()}})
	suite.Check(t, err)
	_, err = s.Store.Shelve(ctx, outbox.ShelveRequest{Topic: m.Topic, Moves: []outbox.Move{{Handle: handles[0], ShelfID: m.ShelfID, Label: m.Label}}})
	suite.Check(t, err)
}

func giveOrders(t *testing.T, a *admin.Admin) {
	for _, o := range orders() {
		give := a.Trip
		if o.State == breaker.Held {
			give = a.Hold
		}
		suite.Check(t, give(admin.WithOperator(t.Context(), operator), o.Name, o.Cause))
	}
}

// record reports whether the entry is new to the inbox.
func record(t *testing.T, s site, e outbox.InboxEntry) bool {
	committed, err := s.Inbox.Once(t.Context(), e, func(context.Context, storetest.Adder) error { return nil })
	suite.Check(t, err)
	return committed
}
