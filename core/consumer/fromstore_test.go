package consumer_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func (r *rig) wantPending(topic string, want int) {
	r.t.Helper()
	backlog, err := r.store.Count(r.t.Context(), outbox.CountQuery{Topics: []string{topic}, Limit: 1e6})
	if r.ok(err); backlog[0].Count != want {
		r.t.Fatalf("%d messages are pending on %s, want %d", backlog[0].Count, topic, want)
	}
}

func TestAMessageInTheStoreIsHandledAtOnce(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		r.start(consumer.Config{Handlers: r.taking(0)})
		time.Sleep(1234 * time.Millisecond)
		r.send(1, 1)
		time.Sleep(5 * time.Millisecond)
		r.wantHandled(1)
		time.Sleep(20 * time.Millisecond)
		r.wantPending(topic, 0)
	})
}

func TestOnceTakesTheMessageOffTheQueueInItsOwnTransaction(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		r.send(50, 5)
		r.send(1, 5, withID("1")) // added twice
		m := &mortal{store: r.store}
		m.acksNothing.Store(true)
		r.revive(m, consumer.Config{Handlers: []consumer.Handler{{Handle: consumer.Once(m, func(ctx context.Context, tx *memory.Tx, _ outbox.Message) error {
			_, err := r.store.Add(ctx, tx, outbox.Message{Topic: "effects"})
			return err
		})}}}, false)
		time.Sleep(time.Second)
		r.wantPending("effects", 50)
		r.wantPending(topic, 1) // the duplicate, which had no transaction
	})
}

func TestOnceCommitsNothingForAMessageThatWasPurgedMeanwhile(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		r.send(1, 1)
		r.start(consumer.Config{Handlers: []consumer.Handler{{Handle: consumer.Once(r.store, func(ctx context.Context, tx *memory.Tx, _ outbox.Message) error {
			time.Sleep(time.Second / 2)
			_, err := r.store.Add(ctx, tx, outbox.Message{Topic: "effects"})
			return err
		})}}})
		time.Sleep(time.Second / 4)
		r.purge()
		time.Sleep(time.Minute)
		r.wantPending("effects", 0)
		r.wantShelf(0, 0)
	})
}

func (r *rig) purge() {
	backlog, err := r.admin.Backlog(r.t.Context(), topic)
	r.ok(err)
	_, err = r.admin.Purge(r.t.Context(), backlog, admin.PurgeOptions{})
	r.ok(err)
}

func TestAPurgeReachesMessagesThatWaitInAPause(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(time.Second)
		r.ok(email.Hold(r.t.Context(), "maintenance"))
		r.send(300, 200)
		time.Sleep(10 * time.Second)
		r.purge()
		time.Sleep(3 * time.Second) // one may be lent a second after it was read, and is looked up a second after that
		r.ok(email.Reset(r.t.Context()))
		time.Sleep(10 * time.Second)
		r.wantHandled(0)
	})
}

// byPosition hides that a store can read by key.
type byPosition struct{ outbox.Store }

func TestNeitherABusyKeyNorABlockedOneHoldsUpOthersInTheStore(t *testing.T) {
	for _, byKey := range []bool{true, false} {
		fromTheStore(t, func(t *testing.T, r *rig) {
			r.send(1, 0, poison, keyed("blocked"))
			r.send(2500, 0, keyed("blocked"))
			r.send(2500, 0, keyed("busy"))
			r.send(600, 300)
			var store consumer.Store = r.store
			if !byKey {
				store = byPosition{r.store}
			}
			r.startOn(store, consumer.Config{Handlers: r.failing(consumer.Permanent(errBad)), Breaker: r.neverPauses()})
			time.Sleep(2 * time.Second)
			others := 0
			for _, m := range r.handledSoFar() {
				if strings.HasPrefix(m.Key, "k") {
					others++
				}
			}
			if busy := len(r.handledSoFar()) - others; others != 600 || busy < 120 {
				t.Errorf("by key %t: %d of the others, and %d of the busy key", byKey, others, busy)
			}
			r.wantShelf(0, 1) // the rest of its key stays in the queue
		})
	}
}

func TestAScheduledMessageNeedsNoSweeper(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		r.send(3, 1, func(m *outbox.Message) { m.DeliverAt = time.Now().Add(time.Minute) })
		r.send(1, 1)
		r.start(consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(59 * time.Second)
		r.wantHandled(1)
		time.Sleep(2 * time.Second)
		r.wantHandled(4)
	})
}

func TestAHoldOfTheTopicStopsItsConsumer(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		r.ok(r.admin.Hold(r.t.Context(), breaker.Topic(topic), ""))
		r.send(10, 2)
		r.start(consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(time.Minute)
		r.wantHandled(0)
		r.ok(r.admin.Reset(r.t.Context(), breaker.Topic(topic)))
		time.Sleep(3 * time.Second)
		r.wantAllInOrder()
	})
}

func TestOnlyOneSubscriptionReadsATopicInTheStore(t *testing.T) {
	fromTheStore(t, func(t *testing.T, r *rig) {
		r.restart(1, time.Second, consumer.Config{Handlers: r.taking(0)})
		other, err := consumer.New(r.store, consumer.FromStore(r.store, topic), consumer.Config{Name: "other", Handlers: r.taking(0), Logger: quiet})
		r.ok(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := other.Run(ctx); err == nil || !strings.Contains(err.Error(), `reserved for subscription "shop"`) {
			t.Errorf("Run returned %v", err)
		}
	})
}

// oneAtATime fails the test if a key's handlers overlap.
func (r *rig) oneAtATime(takes time.Duration) []consumer.Handler {
	var running sync.Map
	return r.only(func(_ context.Context, m outbox.Message) error {
		if _, overlaps := running.LoadOrStore(m.Key, true); overlaps && m.Key != "" {
			r.t.Errorf("two messages of key %s ran at once", m.Key)
		}
		defer running.Delete(m.Key)
		time.Sleep(takes)
		return nil
	})
}

func TestProcessesJoinAndLeaveWithNoDuplicateOrOverlap(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		cfg := consumer.Config{Handlers: r.oneAtATime(300 * time.Millisecond)}
		r.send(2000, 100)
		first := r.start(cfg)
		for _, change := range []func(){func() { r.start(cfg) }, func() { r.start(cfg) }, first.stop, func() { r.start(cfg) }} {
			time.Sleep(3 * time.Second)
			change()
		}
		time.Sleep(20 * time.Second)
		r.wantAllInOrder()
		r.wantPending(topic, 0)
	})
}

func TestAKilledProcesssKeysMoveInOrder(t *testing.T) {
	fromTheStore(t, func(_ *testing.T, r *rig) {
		cfg := consumer.Config{Handlers: r.taking(100 * time.Millisecond)}
		r.send(2000, 100)
		victim := r.startMortal(cfg)
		r.start(cfg)
		time.Sleep(3 * time.Second)
		victim.kill()
		time.Sleep(15 * time.Second)
		r.firstArrivals()
		r.wantAllInOrder()
	})
}

func TestThreeProcessesShareTheWork(t *testing.T) {
	for _, keys := range []int{0, 500} {
		fromTheStore(t, func(t *testing.T, r *rig) {
			const takes, concurrency, span = 200 * time.Millisecond, 16, 10 * time.Second
			r.send(5000, keys)
			for range 3 {
				r.start(consumer.Config{Handlers: r.taking(takes)})
			}
			time.Sleep(5 * time.Second)
			before := len(r.handledSoFar())
			time.Sleep(span)
			if done, alone := len(r.handledSoFar())-before, int(concurrency*span/takes); 10*done < 29*alone {
				t.Errorf("%d keys: they did %d, and one does %d", keys, done, alone)
			}
		})
	}
}

func TestAKeyDoesNotPassAMessageThatAnotherProcessHasJustQuarantined(t *testing.T) {
	fromTheStore(t, func(t *testing.T, r *rig) {
		r.send(3, 1)
		r.start(consumer.Config{Handlers: []consumer.Handler{{Handle: consumer.Once(r.store, func(ctx context.Context, tx *memory.Tx, m outbox.Message) error {
			time.Sleep(time.Second / 2)
			_, err := r.store.Add(ctx, tx, outbox.Message{Topic: "effects", ID: m.ID})
			return err
		})}}})
		time.Sleep(time.Second / 4)
		// This is what the key's last owner does, if it doesn't know yet that it has lost its slot.
		lot := parking.Lot{Shelf: r.store, Subscription: "shop"}
		_, err := lot.Put(t.Context(), r.sent[0], outbox.Label{
			Subscription: "shop", State: outbox.Quarantined, ShelvedAt: time.Now(), Chain: parking.ChainOf("shop", topic, "k0"),
		})
		r.ok(err)
		r.ok(r.store.Ack(t.Context(), outbox.AckRequest{Topic: topic, Handles: []outbox.Handle{{Position: 1, Key: "k0", ID: "1"}}}))
		time.Sleep(10 * time.Second)
		r.wantPending("effects", 0)
		r.replay()
		time.Sleep(10 * time.Second)
		r.wantPending("effects", 3)
	})
}

func TestDrainChargesAFailureInAGuardedCall(t *testing.T) {
	fromTheStore(t, func(t *testing.T, r *rig) {
		s := r.service("bank", guard.Config{})
		c, err := consumer.New(r.store, consumer.FromStore(r.store, topic), consumer.Config{Name: "shop", Logger: quiet, Handlers: s.only()})
		r.ok(err)
		r.send(1, 0, poison)
		for range 20 {
			r.send(1, 0)
			_, err := c.Drain(t.Context(), consumer.DrainOptions{})
			r.ok(err)
		}
		r.wantShelf(0, 1)
	})
}

func TestAHoldOfTheTopicStopsItsParkedMessagesToo(t *testing.T) {
	fromTheStore(t, func(t *testing.T, r *rig) {
		var mended atomic.Bool
		r.start(consumer.Config{Handlers: r.only(func(context.Context, outbox.Message) error {
			if !mended.Load() {
				return consumer.RetryAfter(time.Minute)
			}
			return nil
		})})
		r.send(20, 0)
		time.Sleep(10 * time.Second)
		r.ok(r.admin.Hold(t.Context(), breaker.Topic(topic), "stop"))
		time.Sleep(5 * time.Second)
		mended.Store(true)
		time.Sleep(2 * time.Minute)
		r.wantHandled(0)
		r.ok(r.admin.Reset(t.Context(), breaker.Topic(topic)))
		time.Sleep(5 * time.Second)
		r.wantAllOnce()
	})
}
