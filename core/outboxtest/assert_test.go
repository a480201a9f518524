package outboxtest_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
	"github.com/outfuse/outfuse/core/sweeper"
)

func TestEachFieldIsMatched(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	at := time.Date(2100, 1, 2, 3, 4, 5, 0, time.UTC)
	add(t, store, outbox.Message{
		ID: "1", Topic: "orders", Key: "k", Type: "placed", ContentType: "text/plain",
		Headers: map[string]string{"a": "1", "b": "2"}, Body: []byte("teapot"), CreatedAt: at, DeliverAt: at,
	})
	for _, c := range []struct {
		field     string
		hit, miss outbox.Message
	}{
		{"ID", outbox.Message{ID: "1"}, outbox.Message{ID: "2"}},
		{"Topic", outbox.Message{Topic: "orders"}, outbox.Message{Topic: "order"}},
		{"Key", outbox.Message{Key: "k"}, outbox.Message{Key: "K"}},
		{"Type", outbox.Message{Type: "placed"}, outbox.Message{Type: "paid"}},
		{"ContentType", outbox.Message{ContentType: "text/plain"}, outbox.Message{ContentType: "text/html"}},
		{"Headers", outbox.Message{Headers: map[string]string{"a": "1"}}, outbox.Message{Headers: map[string]string{"a": "2"}}},
		{"Headers", outbox.Message{Headers: map[string]string{}}, outbox.Message{Headers: map[string]string{"c": ""}}},
		{"Body", outbox.Message{Body: []byte("teapot")}, outbox.Message{Body: []byte("tea")}},
		{"Body", outbox.Message{}, outbox.Message{Body: []byte{}}},
		{"CreatedAt", outbox.Message{CreatedAt: at.Add(time.Microsecond)}, outbox.Message{CreatedAt: at.Add(time.Millisecond)}},
		{"DeliverAt", outbox.Message{DeliverAt: at.Add(-time.Microsecond)}, outbox.Message{DeliverAt: at.Add(-time.Millisecond)}},
	} {
		t.Run(c.field, func(t *testing.T) {
			wantBodies(t, []outbox.Message{box.RequireAdded(t, c.hit)}, "teapot")
			box.RequireNotAdded(t, c.miss)
			wantText(t, watch(t, func(tb testing.TB) { box.RequireAdded(tb, c.miss) }).failure, "no message matches", "`teapot`", "differs in "+c.field)
			wantText(t, watch(t, func(tb testing.TB) { box.RequireNotAdded(tb, c.hit) }).failure, "want no message", "`teapot`")
		})
	}
}

func TestAFailureShowsTheNearestMissFirst(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	add(t, store, outbox.Message{ID: "1", Topic: "emails", Body: []byte{0xff}})
	box.Deliver(t)
	add(t, store, outbox.Message{ID: "2", Topic: "orders", Key: "customer-7", Type: "order.paid", Body: []byte(`{"item":"teapot"}`)})

	got := watch(t, func(tb testing.TB) { box.RequireAdded(tb, outbox.Message{Topic: "orders", Type: "order.placed"}) }).failure
	want := `outboxtest: no message matches {Topic: "orders", Type: "order.placed"}
The outbox holds 2, nearest first:
  pending {Topic: "orders", Key: "customer-7", Type: "order.paid", Body: ` + "`" + `{"item":"teapot"}` + "`" + `, ID: "2"} differs in Type
  delivered {Topic: "emails", Body: "\xff", ID: "1"} differs in Topic, Type`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAFailureStaysShort(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	for range 30 {
		add(t, store, message("orders", "", strings.Repeat("x", 5000)))
	}
	got := watch(t, func(tb testing.TB) { box.RequireAdded(tb, outbox.Message{Topic: "orders"}) }).failure
	wantText(t, got, "want one message", "found 30", "(5000 bytes)", "and 10 more")
	if len(got) > 8000 {
		t.Errorf("the failure has %d bytes", len(got))
	}
}

func TestOnlyCommittedMessagesWereAdded(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	tx := store.Begin()
	_, err := store.Add(t.Context(), tx, message("orders", "", "teapot"))
	check(t, err)
	box.RequireNotAdded(t, outbox.Message{})
	wantText(t, watch(t, func(tb testing.TB) { box.RequireAdded(tb, outbox.Message{}) }).failure, "holds nothing")
	check(t, tx.Commit())
	t.Cleanup(func() { box.RequireAdded(t, outbox.Message{}) })
}

func TestAMessageCountsOnceWhereverItIs(t *testing.T) {
	var broker memory.Broker
	broker.Intercept("refused", func(context.Context, outbox.Entry) outbox.Result {
		return outbox.Result{Outcome: outbox.Refused, Err: errors.New("no")}
	})
	store, box := newBox(outboxtest.Config{Publisher: &broker})
	retaining := sweeper.Config{Retain: time.Hour}
	add(t, store, message("elsewhere", "", ""))
	check(t, newSweeper(t, store, &broker, retaining).Drain(t.Context()))
	add(t, store, message("sent", "", ""), message("refused", "", ""), outbox.Message{Topic: "later", DeliverAt: time.Now().Add(time.Hour)})
	check(t, newSweeper(t, store, box.Publisher(), retaining).Drain(t.Context()))
	add(t, store, message("waiting", "", ""), message("unacknowledged", "", ""))
	page, err := store.Head(t.Context(), outbox.HeadQuery{Topic: "unacknowledged", Limit: 1, MaxBytes: 1})
	check(t, err)
	for range 2 {
		box.Publisher().Publish(t.Context(), outbox.Batch{Topic: "unacknowledged", Entries: page.Entries})
	}
	check(t, store.PutShelved(t.Context(), outbox.Shelved{
		Slot: outbox.Slot{ShelfID: "1"}, Label: outbox.Label{Subscription: "receipts", State: outbox.Dead}, Message: message("received", "", ""),
	}))

	box.RequireNotAdded(t, outbox.Message{Topic: "received"})
	for topic, place := range map[string]string{
		"elsewhere": "dispatched", "sent": "delivered", "refused": "dead", "later": "scheduled", "waiting": "pending", "unacknowledged": "delivered",
	} {
		box.RequireAdded(t, outbox.Message{Topic: topic})
		wantText(t, watch(t, func(tb testing.TB) { box.RequireNotAdded(tb, outbox.Message{Topic: topic}) }).failure, "\n  "+place+" {")
	}
}

func TestOneIDAddedTwiceIsTwoMessages(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	for _, body := range []string{"1", "2"} {
		add(t, store, outbox.Message{Topic: "orders", ID: "same", Body: []byte(body)})
	}
	wantBodies(t, box.Deliver(t), "1", "2")
	wantText(t, watch(t, func(tb testing.TB) { box.RequireAdded(tb, outbox.Message{ID: "same"}) }).failure, "found 2")
}

func TestManyMessagesKeepTheirOrder(t *testing.T) {
	store, box := newBox(outboxtest.Config{})
	later := time.Now().Add(time.Hour)
	var bodies []string
	for i := range 1100 {
		bodies = append(bodies, strconv.Itoa(i))
		m := message("orders", strconv.Itoa(i/2%7), bodies[i])
		add(t, store, m)
		m.Topic, m.DeliverAt = "reminders", later
		add(t, store, m)
	}
	wantBodies(t, box.Added(t, outbox.Message{Topic: "orders"}), bodies...)
	wantBodies(t, box.Deliver(t), bodies...)
	wantBodies(t, box.Added(t, outbox.Message{}), append(bodies, bodies...)...)
	wantBodies(t, box.DeliverBy(t, later), bodies...)
}

// flaky is a store whose reads of the queue go wrong.
type flaky struct {
	*memory.Store
	err        error
	shortPages int
}

func (f *flaky) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := f.Store.Head(ctx, q)
	if f.shortPages--; f.shortPages >= 0 {
		page = outbox.Page{Entries: page.Entries[:1], NextSize: 1}
	}
	return page, errors.Join(err, f.err)
}

func TestAStoreThatCannotBeReadProvesNothing(t *testing.T) {
	store := &flaky{Store: memory.NewStore(memory.Config{}), shortPages: 2}
	box := outboxtest.New(store, outboxtest.Config{})
	add(t, store.Store, message("orders", "", "1"), message("orders", "", "2"))
	box.RequireAdded(t, outbox.Message{Body: []byte("2")})

	absent := func(tb testing.TB) { box.RequireNotAdded(tb, outbox.Message{Key: "absent"}) }
	store.shortPages = 1000
	wantText(t, watch(t, absent).failure, "to be read whole")
	store.shortPages, store.err = 0, errors.New("no such table")
	wantText(t, watch(t, absent).failure, "no such table")
	wantText(t, watch(t, func(tb testing.TB) { box.Deliver(tb) }).failure, "no such table")
}
