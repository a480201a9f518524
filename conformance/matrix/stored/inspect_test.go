package stored_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// drawn has the values that no writer can choose, such as positions and the times of orders.
type drawn map[string]string

func (d drawn) setTime(name string, t time.Time) { d[name] = t.UTC().Format(time.RFC3339Nano) }

// inspect wants a fixture's contents, changes nothing, and returns the values that it couldn't know.
func inspect(t *testing.T, s site) drawn {
	d, a := drawn{}, newAdmin(t, s.Store, s.Store)
	inspectQueue(t, s.Store, d)
	wantShelf(t, s.Store, newShelf().all()...)
	inspectStatus(t, a, d)
	inspectBreakers(t, a, s.Store, d)
	if record(t, s, handled()) {
		t.Fatal("the inbox has forgotten its entry")
	}
	return d
}

func inspectQueue(t *testing.T, store outbox.Store, d drawn) {
	var messages []outbox.Message
	for _, e := range queued(t, store) {
		name := fmt.Sprintf("message %.10s: ", e.ID)
		d[name+"position"] = strconv.FormatInt(e.Position, 10)
		// With another token, a broker would take a retry after the upgrade for a new message.
		d[name+"dedup token"] = e.DedupToken()
		d.setTime(name+"queued", e.QueuedAt)
		if e.ID == plain().ID {
			d.setTime(name+"created", e.CreatedAt)
		}
		messages = append(messages, e.Message)
	}
	sameMessages(t, "pending", messages, slices.Concat(held(), blocked(), []outbox.Message{unseen(), twin(), plain()}))
}

func queued(t *testing.T, store outbox.Store) (entries []outbox.Entry) {
	topics, err := store.Topics(t.Context(), outbox.TopicsQuery{})
	suite.Check(t, err)
	for _, topic := range topics {
		page, err := store.Head(t.Context(), outbox.HeadQuery{Topic: topic, Limit: 100, MaxBytes: 1 << 20})
		suite.Check(t, err)
		entries = append(entries, page.Entries...)
	}
	return entries
}

func wantShelf(t *testing.T, store outbox.Store, want ...outbox.Shelved) {
	t.Helper()
	got, err := store.ListShelved(t.Context(), outbox.ShelfQuery{Limit: 100, Content: true})
	suite.Check(t, err)
	for i, m := range got {
		m.ShelvedAt, m.Due, m.Message = m.ShelvedAt.UTC(), m.Due.UTC(), canonical(m.Message)
		got[i] = m
	}
	if len(got) != len(want) {
		t.Fatalf("the shelf has %d messages, want %d: %+v", len(got), len(want), got)
	}
	for i := range want {
		same(t, "on the shelf", got[i], want[i])
	}
}

func inspectStatus(t *testing.T, a *admin.Admin, d drawn) {
	status, err := a.Status(t.Context())
	suite.Check(t, err)
	type counts struct{ Pending, Scheduled, Dead, Quarantined, Blocked int }
	got := make(map[string]counts)
	for _, s := range status.Topics {
		got[s.Topic] = counts{Pending: s.Pending, Scheduled: s.Scheduled, Dead: s.Dead, Blocked: len(s.BlockedKeys)}
		for _, b := range s.BlockedKeys {
			same(t, "blocked key", []string{b.Key, b.ID, b.LastError}, []string{blocked()[0].Key, blocked()[0].ID, awkward})
			d["blocked key: failures"], d["blocked key: charged"] = strconv.Itoa(b.Failures), strconv.Itoa(b.Charged)
			d.setTime("blocked key: since", b.Since)
			d.setTime("blocked key: next retry", b.NextRetry)
		}
	}
	for _, s := range status.Subscriptions {
		got[s.Subscription] = counts{Dead: s.Dead, Quarantined: s.Quarantined}
	}
	same(t, "status", got, map[string]counts{
		heldTopic: {Pending: 6, Dead: 1}, twinTopic: {Pending: 1}, blockedTopic: {Pending: 2, Blocked: 1},
		"plain": {Pending: 1}, "reminders": {Scheduled: 2}, subscription: {Dead: 2, Quarantined: 1},
	})
}

func inspectBreakers(t *testing.T, a *admin.Admin, store breaker.Store, d drawn) {
	set, err := breaker.New(breaker.Config{Store: store, Logger: logger(t)})
	suite.Check(t, err)
	suite.Check(t, set.Refresh(t.Context()))
	history, err := a.Transitions(t.Context())
	suite.Check(t, err)
	slices.SortStableFunc(history, func(a, b admin.Transition) int { return cmp.Compare(b.Kind, a.Kind) }) // as orders are
	if len(history) != len(orders()) || len(set.Tripped()) != len(orders()) {
		t.Fatalf("got the transitions %+v and the breakers %+v, want one of each for %+v", history, set.Tripped(), orders())
	}
	for i, want := range orders() {
		got, name := set.Status(want.Name), fmt.Sprintf("%s %s: ", want.Name.Kind, want.Name.Name)
		d.setTime(name+"since", got.Since)
		d.setTime(name+"changed", got.Changed)
		d.setTime(name+"ordered", history[i].At)
		d[name+"trips"] = strconv.Itoa(got.Trips)
		want.Since, want.Changed, want.Trips = got.Since, got.Changed, got.Trips
		same(t, "breaker", got, want)
		same(t, "transition", history[i], admin.Transition{
			At: history[i].At, Kind: want.Name.Kind, Name: want.Name.Name, From: breaker.Closed, To: want.State, Cause: want.Cause, By: operator,
		})
	}
}
