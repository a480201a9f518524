package stored_test

import (
	"context"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestWhatAnEarlierReleaseStoredIsWholeAndDrains(t *testing.T) {
	t.Parallel()
	for _, k := range kinds() {
		k.eachFixture(t, func(t *testing.T, dump []byte, want drawn) {
			s := k.open(t)
			wantReleasedFixtures(t, k, s)
			s.restore(dump)
			suite.Check(t, s.schema.Migrate(t.Context()))
			suite.Check(t, s.Store.Check(t.Context()))
			same(t, "drawn values", inspect(t, s), want)

			a := newAdmin(t, s.Store, s.Store)
			sweep(t, s, a)
			consume(t, s, a)
			expireInbox(t, s)
		})
	}
}

func wantReleasedFixtures(t *testing.T, k kind, s site) {
	migrations, err := s.schema.Migrations()
	suite.Check(t, err)
	if newest := migrations[len(migrations)-1].Version; newest > k.released+1 {
		t.Errorf("%s is at version %d, but a release adds one version at most: has %d been released?", k.name, newest, k.released+1)
	}
	for n := 1; n <= k.released; n++ {
		version := "v" + strconv.Itoa(n)
		if _, err := os.Stat(k.fixture(version).path(k.extension)); err != nil {
			t.Errorf("%v: add it with -run TestFreeze/%s -%s %s", err, k.name, freezeFlag, version)
		}
	}
}

// sweep delivers all of the sweeper's messages, each only once it may be.
func sweep(t *testing.T, s site, a *admin.Admin) {
	shelf := newShelf()
	requeued := func(m outbox.Message) outbox.Message { return at(time.Time{}, m) }
	sameMessages(t, "sent during the hold", drain(t, s.Store, nil), append(blocked(), twin(), plain(), requeued(shelf.overdue.Message)))
	wantShelf(t, s.Store, shelf.scheduled, shelf.dead, shelf.retained, shelf.retried, shelf.skipped, shelf.quarantined)

	// These go last only if positions go on from where they were.
	added := full(heldTopic, orderedKey, "added")
	suite.Add(t, s.Backend, added)
	replay(t, a, admin.Filter{ID: shelf.dead.ID}, 1)
	suite.Check(t, a.Reset(t.Context(), breaker.Topic(heldTopic)))
	sameMessages(t, "sent after the reset", drain(t, s.Store, nil), append(held(), added, shelf.dead.Message))

	replay(t, a, admin.Filter{States: []outbox.State{outbox.Scheduled, outbox.Dispatched}}, 3)
	sameMessages(t, "sent early or again", drain(t, s.Store, nil), []outbox.Message{requeued(shelf.scheduled.Message), requeued(unseen()), shelf.retained.Message})
	same(t, "left in the queue", queued(t, s.Store), nil)
}

// consume handles the consumer's messages, but for the one that it was told to skip.
func consume(t *testing.T, s site, a *admin.Admin) {
	shelf := newShelf()
	suite.Check(t, a.Reset(t.Context(), breaker.Subscription(subscription)))
	replay(t, a, admin.Filter{States: []outbox.State{outbox.Quarantined}}, 1)

	var r receiver
	handle := func(ctx context.Context, m outbox.Message) error {
		if m.ID == shelf.skipped.ID { // a consumer tries it anyway if the store is slow to give the order
			return errors.New("still failing")
		}
		return r.handle(ctx, m)
	}
	c, err := consumer.New(s.Store, new(memory.Broker).Source("invoices", subscription), consumer.Config{
		Name: subscription, Handlers: []consumer.Handler{{Handle: handle}}, MaxAttempts: 10, Logger: logger(t),
	})
	suite.Check(t, err)
	stop := suite.Start(t, c.Run)
	suite.Eventually(t, "no dead letter is left", func() bool {
		dead, err := s.Store.CountShelved(t.Context(), outbox.TallyQuery{State: outbox.Dead, Limit: 1})
		suite.Check(t, err)
		return len(dead) == 0
	})
	stop()
	sameMessages(t, "handled", r.messages, []outbox.Message{shelf.retried.Message, shelf.quarantined.Message})

	left, err := s.Store.ListShelved(t.Context(), outbox.ShelfQuery{Limit: 100})
	suite.Check(t, err)
	if len(left) != 1 || left[0].ID != shelf.skipped.ID || left[0].Reason != outbox.ReasonSkipped {
		t.Errorf("the shelf has %+v, want only the skipped message", left)
	}
}

// expireInbox finds the entry's expiry, which nothing reads back.
func expireInbox(t *testing.T, s site) {
	if s.InboxExpiresItself {
		return
	}
	for want, by := range []time.Time{handled().Expires.Add(-time.Millisecond), handled().Expires} {
		got, err := s.Inbox.ExpireInbox(t.Context(), outbox.ExpireRequest{By: by, Limit: 10})
		suite.Check(t, err)
		same(t, "entries expired by "+by.String(), got, want)
	}
}

func replay(t *testing.T, a *admin.Admin, f admin.Filter, want int) {
	t.Helper()
	got, err := a.Replay(t.Context(), f, admin.ReplayOptions{})
	suite.Check(t, err)
	same(t, "replayed", got, want)
}
