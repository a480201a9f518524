package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// These tests change something between an operator's look and their order.

func (f *fixture) topic(name string) admin.TopicStatus {
	f.t.Helper()
	status, err := f.Status(f.t.Context())
	f.ok(err)
	for _, t := range status.Topics {
		if t.Topic == name {
			return t
		}
	}
	return admin.TopicStatus{BreakerStatus: admin.BreakerStatus{Breaker: breaker.Closed}}
}

func TestAnOrderIsRefusedIfItsBreakerHasChanged(t *testing.T) {
	for _, test := range []struct{ before, meanwhile, order string }{
		{"trip", "hold", "reset"},
		{"hold", "reset hold", "reset"},
		{"trip", "reset trip", "reset"},
		{"trip", "hold", "hold"},
		{"", "hold", "trip"},
		{"", "trip", "trip"},
	} {
		virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
			other, err := admin.New(f.store, admin.Config{Logger: quiet()})
			f.ok(err)
			c, elsewhere := f.serve(admin.HandlerConfig{Token: "right"}), (&fixture{Admin: other, t: f.t}).serve(admin.HandlerConfig{Token: "right"})
			give := func(orders string) (asSeen string) {
				for order := range strings.FieldsSeq(orders) {
					time.Sleep(time.Second)
					elsewhere.want(200, "", "POST /api/"+order+` {"name":"t"}`, bearer)
				}
				seen := (&fixture{Admin: other, t: f.t}).topic("t")
				return fmt.Sprintf(`POST /api/%s {"name":"t","if_breaker":%q,"if_since":%q}`, test.order, seen.Breaker, seen.Since.Format(time.RFC3339Nano))
			}
			stale := give(test.before)
			f.state()
			fresh := give(test.meanwhile)
			c.want(412, "has changed", stale, bearer)
			if now := give(""); now != fresh {
				t.Errorf("%+v: the refused order made it %s", test, now)
			}
			if code := c.do(fresh, bearer).Code; code == 412 {
				t.Errorf("%+v: a fresh look is refused too", test)
			}
		})
	}
}

func TestATrialIsNoChangeToAnOrder(t *testing.T) {
	for name, cfg := range map[string]breaker.Config{
		"shared": {Store: memory.NewStore(memory.Config{})}, "local": {Store: memory.NewStore(memory.Config{}), Mode: breaker.Local}, "no store": {},
	} {
		cfg.Logger = quiet()
		set, err := breaker.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		ctx, topic := t.Context(), breaker.Topic("t")
		wasClosed := set.Status(topic)
		for set.Status(topic).State == breaker.Closed {
			set.Report(ctx, set.Allow(ctx, topic), errors.New("down"))
		}
		wasOpen := set.Status(topic)
		if err := set.Order(ctx, topic, breaker.Order{To: breaker.Held, If: &wasClosed}); !errors.Is(err, breaker.ErrChanged) {
			t.Errorf("%s: the hold gave %v", name, err)
		}
		set.Report(ctx, set.TryNow(ctx, topic), errors.New("still down"))
		set.TryNow(ctx, topic)
		if err := set.Order(ctx, topic, breaker.Order{To: breaker.Closed, If: &wasOpen}); err != nil || set.Status(topic).State != breaker.Closed {
			t.Errorf("%s: the reset gave %v", name, err)
		}
	}
}

// shelveLate adds a dead letter from a process whose clock is an hour behind.
func (f *fixture) shelveLate(id string) {
	f.ok(f.store.PutShelved(f.t.Context(), outbox.Shelved{
		Slot: outbox.Slot{ShelfID: "0"}, Label: outbox.Label{State: outbox.Dead, ShelvedAt: time.Now().Add(-time.Hour)},
		Message: outbox.Message{Topic: "t", ID: id},
	}))
}

func TestALetterFromASlowClockIsNotDroppedInPlaceOfACountedOne(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.shelve("t", "counted", outbox.Label{State: outbox.Dead})
		pinned, _, err := f.Pin(ctx, admin.Filter{Topic: "t"})
		f.ok(err)
		f.shelveLate("late")
		f.wantCount(1)(f.Drop(ctx, pinned, admin.DropOptions{}))
		f.wantListed(admin.Filter{}, "late")
	})
}

func TestTheBatchesOfADryRunNameExactlyWhatItCounted(t *testing.T) {
	for _, action := range []string{"drop", "replay"} {
		virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
			for i := range 1001 {
				f.shelve("t", fmt.Sprint(i), outbox.Label{State: outbox.Dead})
			}
			c, route := f.serve(admin.HandlerConfig{Token: "right"}), "POST /api/dead/"+action
			var found struct{ Batches []json.RawMessage }
			f.ok(json.NewDecoder(c.do(route+` {"all":true,"dry_run":true,"batches":true}`, bearer).Body).Decode(&found))
			if len(found.Batches) != 2 {
				t.Fatalf("there are %d batches", len(found.Batches))
			}
			f.shelveLate("late")
			c.want(200, `"count":1000,`, route+` {"all":true,`+string(found.Batches[0][1:]), bearer)
			c.want(200, `"count":1,`, route+` {"all":true,`+string(found.Batches[1][1:]), bearer)
			f.wantListed(admin.Filter{}, "late")
			c.want(400, "unchanged from a dry run", route+` {"all":true,"only":"AAAA"}`, bearer)
		})
	}
}

func TestASkipSparesAMessageThatWasReplayedMeanwhile(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		b := new(memory.Broker)
		b.Intercept("t", func(_ context.Context, e outbox.Entry) outbox.Result {
			if e.Key == "k" {
				return outbox.Result{Outcome: outbox.Ambiguous, Err: errors.New("HTTP 500")}
			}
			return outbox.Result{Outcome: outbox.Confirmed}
		})
		f.add(outbox.Message{Topic: "t", Key: "k", ID: "1"}, outbox.Message{Topic: "t", Key: "fine"})
		stop := f.start(f.sweeper(b).Run)
		for len(f.topic("t").BlockedKeys) == 0 {
			time.Sleep(time.Second)
		}
		stop()
		skip := fmt.Sprintf(`POST /api/skip {"topic":"t","key":"k","id":"1","if_since":%q}`, f.topic("t").BlockedKeys[0].Since.Format(time.RFC3339Nano))
		c := f.serve(admin.HandlerConfig{Token: "right"})
		c.want(200, `"id":"1"`, skip, bearer)
		f.wantCount(1)(f.Replay(ctx, admin.Filter{}, admin.ReplayOptions{}))
		c.want(412, "no longer blocks", skip, bearer)
		f.wantPending("t", "1")
	})
}

func TestAPurgeIsRefusedIfAnOpenTransactionHasCommittedIntoItsBacklog(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		open := f.store.Begin()
		_, err := f.store.Add(ctx, open, outbox.Message{Topic: "t", ID: "uncounted"})
		f.ok(err)
		f.add(outbox.Message{Topic: "t", ID: "counted"})
		counted := f.backlog()
		f.add(outbox.Message{Topic: "t", ID: "later"})
		f.ok(f.CheckBacklog(ctx, counted))

		f.ok(open.Commit())
		purge := fmt.Sprintf(`POST /api/purge {"topic":"t","through":"%d","if_count":1,"limit":1}`, counted.Highest)
		f.serve(admin.HandlerConfig{Token: "right"}).want(412, "more messages were committed", purge, bearer)
		f.wantPending("t", "uncounted", "counted", "later")
	})
}

func TestADropSparesWhatAConsumerWillRetryUnlessItIsNamed(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		for _, id := range []string{"retrying", "also retrying"} {
			f.shelve("t", id, outbox.Label{State: outbox.Dead, Subscription: "mail", Reason: outbox.ReasonRedelivered, Due: time.Now()})
		}
		f.shelve("t", "hopeless", outbox.Label{State: outbox.Quarantined, Subscription: "mail"})
		f.shelve("t", "refused", outbox.Label{State: outbox.Dead})
		c := f.serve(admin.HandlerConfig{Token: "right"})
		c.want(200, `"count":2,`, `POST /api/dead/drop {"topic":"t","dry_run":true}`, bearer)
		c.want(200, `"count":4,`, `POST /api/dead/replay {"topic":"t","dry_run":true}`, bearer)
		f.wantCount(2)(f.Drop(ctx, admin.Filter{Topic: "t"}, admin.DropOptions{}))
		f.wantListed(admin.Filter{}, "retrying", "also retrying")

		f.wantCount(1)(f.Drop(ctx, admin.Filter{ID: "retrying"}, admin.DropOptions{}))
		c.want(200, `"count":1,`, `POST /api/dead/drop {"topic":"t","states":["dead"]}`, bearer)
	})
}
