package admin_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/skips"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// park has the subscription "billing" park a key's messages of the topic "orders". The first gets the state.
func (f *fixture) park(key string, state outbox.State, ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		label := outbox.Label{
			Subscription: "billing", State: state, Reason: outbox.ReasonFailed, ShelvedAt: time.Now(), Chain: parking.ChainOf("billing", "orders", key),
		}
		if state == outbox.Dead {
			label.Due = time.Now().Add(time.Hour)
		}
		_, err := parking.Lot{Shelf: f.store, Subscription: "billing"}.Put(f.t.Context(), outbox.Message{Topic: "orders", Key: key, ID: id}, label)
		f.ok(err)
		state = outbox.Dead
		time.Sleep(time.Second)
	}
}

// wantParked describes each of the consumer's messages by id, state, and whether it is chained or due.
func (f *fixture) wantParked(want string) {
	f.t.Helper()
	list, err := f.store.ListShelved(f.t.Context(), outbox.ShelfQuery{Subscription: new("billing"), Limit: 100})
	f.ok(err)
	var got []string
	for _, m := range list {
		text := m.ID + " " + string(m.State)
		if m.Chain == "" {
			text += " loose"
		}
		if !m.Due.IsZero() && !m.Due.After(time.Now()) {
			text += " due"
		}
		got = append(got, text)
	}
	if got := strings.Join(got, ", "); got != want {
		f.t.Errorf("the shelf has %q, want %q", got, want)
	}
}

func (f *fixture) wantParkedKeys(want ...string) admin.Status {
	f.t.Helper()
	status, err := f.Status(f.t.Context())
	f.ok(err)
	var got []string
	for _, k := range status.ParkedKeys {
		got = append(got, fmt.Sprint(k.Subscription, " ", k.Topic, " ", k.Key, " ", k.ID, " ", k.State, " ", k.Behind, " ", k.BehindCapped))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the parked keys are %q, want %q", got, want)
	}
	return status
}

func (f *fixture) wantHealth(want admin.Health) {
	f.t.Helper()
	if got := f.Health(f.t.Context()); !reflect.DeepEqual(got, want) {
		f.t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestStatusShowsWhatWaitsBehindEachParkedMessage(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.park("", outbox.Quarantined, "keyless")
		f.park("ann", outbox.Dead, "a1", "a2")
		f.park("bob", outbox.Dead, "b1")
		f.wantHealth(admin.Health{Status: admin.OK})

		f.park("cyd", outbox.Quarantined, "c1", "c2", "c3")
		f.park("dan", outbox.Quarantined, "d1")
		status := f.wantParkedKeys("billing orders cyd c1 quarantined 2 false", "billing orders dan d1 quarantined 0 false", "billing orders ann a1 dead 1 false")
		if s := status.Subscriptions[0]; s.Dead != 2 || s.Quarantined != 3 || s.Waiting != 3 || s.Blocked != 2 || s.BlockedCapped {
			f.t.Errorf("got %+v", s)
		}
		f.wantHealth(admin.Health{Status: admin.Degraded, BlockedSubscriptions: []string{"billing"}})
		f.wantListed(admin.Filter{}, "keyless", "a1", "b1", "c1", "d1")

		c := f.serve(admin.HandlerConfig{Token: "right"})
		c.want(200, `"key":"cyd","id":"c1"`, "GET /api/status", bearer)
		c.want(200, `"id":"c2"`, "GET /api/dead?state=waiting", bearer)
		c.want(200, `"blocks_key":true`, "GET /api/dead")
		c.want(200, `"behind":2`, "GET /api/status")
		c.want(200, `"blocked_subscriptions":["billing"]`, "GET /healthz")
		if body := c.do("GET /api/status").Body.String(); strings.Contains(body, "cyd") || strings.Contains(body, "c1") || strings.Contains(body, "orders") {
			f.t.Errorf("without the token: %s", body)
		}
	})
}

func TestABlockedKeyIsFoundPastTheLimit(t *testing.T) {
	virtually(t, admin.Config{CountLimit: 3}, func(_ context.Context, f *fixture) {
		for _, id := range []string{"old1", "old2", "old3"} {
			f.park("", outbox.Quarantined, id)
		}
		f.park("ann", outbox.Quarantined, "a1", "a2", "a3", "a4", "a5")
		if s := f.wantParkedKeys("billing orders ann a1 quarantined 3 true").Subscriptions[0]; !s.WaitingCapped || !s.BlockedCapped {
			f.t.Errorf("got %+v", s)
		}
		f.wantHealth(admin.Health{Status: admin.Degraded, BlockedSubscriptions: []string{"billing"}})
	})
}

func TestAReservedTopicNeedsNoSweeperAndItsQueueCounts(t *testing.T) {
	virtually(t, admin.Config{CountLimit: 5}, func(ctx context.Context, f *fixture) {
		f.ok(f.Reserve(ctx, "orders", "billing"))
		f.ok(f.Reserve(ctx, "orders", "billing"))
		if err := f.Reserve(ctx, "orders", "audit"); err == nil || !strings.Contains(err.Error(), `"billing"`) {
			f.t.Errorf("a second subscription got %v", err)
		}
		if topics := f.wantParkedKeys().Topics; len(topics) != 1 || topics[0].ReservedFor != "billing" {
			f.t.Errorf("got %+v", topics)
		}
		ann := outbox.Message{Topic: "orders", Key: "ann"}
		f.add(ann, outbox.Message{Topic: "orders", Key: "bob"}, ann, outbox.Message{Topic: "orders", Key: "ann", DeliverAt: time.Now().Add(time.Hour)})
		f.park("ann", outbox.Dead, "a1")
		f.wantHealth(admin.Health{Status: admin.OK})
		f.wantParkedKeys("billing orders ann a1 dead 2 false")
		f.add(ann, ann)
		f.wantParkedKeys("billing orders ann a1 dead 3 true")

		f.ok(f.Release(ctx, "orders"))
		f.wantHealth(admin.Health{Status: admin.Degraded, Problems: []string{"messages are waiting, and no sweeper is running"}})
		if err := f.Release(ctx, "orders"); !errors.Is(err, outbox.ErrNotFound) {
			f.t.Errorf("a second release got %v", err)
		}
	})
}

func TestReplayKeepsAMessageInItsPlace(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.park("ann", outbox.Quarantined, "a1", "a2")
		f.shelve("orders", "b1", outbox.Label{Subscription: "billing", State: outbox.Dead, Reason: outbox.ReasonRunning, Due: time.Now().Add(6 * time.Second)})
		f.serve(admin.HandlerConfig{Token: "right"}).want(200, `"count":0`, `POST /api/dead/replay {"all":true,"states":["waiting"],"dry_run":true}`, bearer)
		f.wantCount(1)(f.Replay(ctx, admin.Filter{States: []outbox.State{outbox.Dead, outbox.Quarantined, outbox.Waiting}}, admin.ReplayOptions{}))
		f.wantParked("a1 dead due, a2 waiting, b1 dead loose")
	})
}

func TestDropFreesAKeyAndSparesWhatWaits(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.park("ann", outbox.Quarantined, "a1", "a2", "a3", "a4")
		f.wantCount(1)(f.Drop(ctx, admin.Filter{ID: "a3"}, admin.DropOptions{}))
		f.wantParked("a1 quarantined, a2 waiting, a4 waiting")
		f.wantCount(1)(f.Drop(ctx, admin.Filter{}, admin.DropOptions{All: true}))
		f.wantParked("a2 dead due, a4 waiting")
	})
}

func TestSkippingAParkedMessageFreesItsKey(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.park("ann", outbox.Quarantined, "a1", "a2", "a3", "a4")
		f.ok(f.SkipDelivery(ctx, "billing", "a3"))
		f.wantParked("a1 quarantined, a2 waiting, a3 quarantined loose, a4 waiting")

		c := f.serve(admin.HandlerConfig{Token: "right"})
		since := f.wantParkedKeys("billing orders ann a1 quarantined 2 false").ParkedKeys[0].Since
		skip := fmt.Sprintf(`POST /api/skip {"subscription":"billing","id":"a1","if_since":%q}`, since.Format(time.RFC3339Nano))
		c.want(200, "a1", skip, bearer)
		f.wantParked("a1 quarantined loose, a2 dead due, a3 quarantined loose, a4 waiting")
		c.want(412, "no longer blocks", skip, bearer)

		f.ok(f.SkipDelivery(ctx, "billing", "a2"))
		f.wantParked("a1 quarantined loose, a2 quarantined loose, a3 quarantined loose, a4 dead due")
		f.wantListed(admin.Filter{Reason: outbox.ReasonSkipped}, "a2", "a3")

		f.ok(f.SkipDelivery(ctx, "billing", "in the broker"))
		for id, want := range map[string]bool{"a1": false, "a2": false, "in the broker": true} {
			if got, err := skips.Has(ctx, f.store, "billing", id); got != want || err != nil {
				f.t.Errorf("a standing order for %q: %t, with error %v", id, got, err)
			}
		}
	})
}

func TestAnOperatorFreesAKeyOfAConsumerThatReadsFromTheStore(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		handled, elsewhere := make(chan string, 10), new(memory.Broker)
		handle := func(_ context.Context, m outbox.Message) error {
			if m.ID == "a1" {
				return consumer.Permanent(errors.New("no such customer"))
			}
			handled <- m.ID
			return nil
		}
		c, err := consumer.New(f.store, consumer.FromStore(f.store, "orders"), consumer.Config{
			Name: "billing", Handlers: []consumer.Handler{{Handle: handle}}, Logger: quiet(),
		})
		f.ok(err)
		f.ok(f.Reserve(ctx, "orders", "billing"))
		f.start(f.sweeper(elsewhere).Run)
		f.start(c.Run)
		for _, id := range []string{"a1", "a2", "a3"} {
			f.add(outbox.Message{Topic: "orders", Key: "ann", ID: id})
		}
		time.Sleep(time.Minute)
		f.wantParkedKeys("billing orders ann a1 quarantined 2 false")
		f.wantHealth(admin.Health{Status: admin.Degraded, BlockedSubscriptions: []string{"billing"}})

		f.ok(f.SkipDelivery(ctx, "billing", "a1"))
		time.Sleep(5 * time.Second)
		f.wantHealth(admin.Health{Status: admin.OK})
		if len(handled) != 2 || <-handled != "a2" || len(elsewhere.Messages("orders")) > 0 {
			f.t.Error("a2 and a3 were not handled in order, by the consumer alone")
		}
	})
}
