package consumer_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestKeysKeepTheirOrderWithinTheConcurrency(t *testing.T) {
	for _, unordered := range []bool{false, true} {
		virtually(t, func(t *testing.T, r *rig) {
			var mu sync.Mutex
			random, running, most := rand.New(rand.NewPCG(1, 2)), 0, 0
			r.send(1000, 6)
			r.start(consumer.Config{Concurrency: 8, Unordered: unordered, Handlers: r.only(func(context.Context, outbox.Message) error {
				mu.Lock()
				running++
				most = max(most, running)
				delay := time.Duration(random.Int64N(int64(callTime)))
				mu.Unlock()
				time.Sleep(delay)
				mu.Lock()
				defer mu.Unlock()
				running--
				return nil
			})})
			time.Sleep(time.Minute)
			want := 8
			if r.wantAllOnce(); !unordered {
				r.wantAllInOrder()
				want = 6
			}
			if most != want {
				t.Errorf("%d ran at once, want %d", most, want)
			}
		})
	}
}

func TestAStopFinishesOrReturnsEachMessage(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 1})
		r.send(4, 0, typed("quick"))
		r.send(40, 0)
		c := r.start(consumer.Config{MaxAttempts: 1, Concurrency: 8, Handlers: r.only(func(ctx context.Context, m outbox.Message) error {
			if m.Type == "quick" {
				time.Sleep(3 * time.Second)
				return ctx.Err()
			}
			return email.Do(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		})})
		time.Sleep(time.Second)
		began := time.Now()
		c.stop()
		if took := time.Since(began); took != 5*time.Second || email.trips.Load() != 0 || c.Stats().Failed != 0 {
			t.Errorf("it took %s, with %d trips: %+v", took, email.trips.Load(), c.Stats())
		}
		r.wantHandled(4)
		r.wantShelf(0, 0)
		r.start(consumer.Config{Handlers: r.failing(nil)})
		time.Sleep(time.Second)
		r.wantAllOnce()
	})
}

func TestBrokenSubscriptionsLoseAndReorderNothing(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(3000, 7)
		r.start(consumer.Config{Handlers: r.failing(nil)})
		for range 8 {
			time.Sleep(555 * time.Millisecond)
			r.source.generation.Add(1)
		}
		time.Sleep(time.Minute)
		seen := make(map[string]bool)
		r.mu.Lock()
		r.handled = slices.DeleteFunc(r.handled, func(m outbox.Message) bool { defer func() { seen[m.ID] = true }(); return seen[m.ID] })
		r.mu.Unlock()
		r.wantAllInOrder()
		if r.source.redelivered.Load() == 0 {
			t.Error("no subscription was broken")
		}
	})
}

func TestLostDeliveriesAreLeftToTheirNewOwner(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.source.lost = make(chan struct{})
		email := r.service("email", guard.Config{})
		email.down.Store(true)
		r.send(50, 10)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(10 * time.Second)
		close(r.source.lost)
		email.down.Store(false)
		time.Sleep(time.Minute)
		r.wantHandled(0)
		r.wantShelf(0, 0)
		if n := r.source.acked.Load(); n != 0 {
			t.Errorf("%d acknowledged", n)
		}
	})
}

func TestUnknownTypes(t *testing.T) {
	for _, skip := range []bool{false, true} {
		virtually(t, func(t *testing.T, r *rig) {
			r.send(1, 1, typed("new"), poison)
			r.send(1, 0, typed("paid"))
			handlers := r.failing(nil)
			handlers[0].Type = "paid"
			c := r.start(consumer.Config{Handlers: handlers, SkipUnknown: skip})
			time.Sleep(time.Second)
			r.wantHandled(1)
			if !skip {
				r.wantQuarantined(outbox.ReasonUnknownType, 0)
			} else if r.wantShelf(0, 0); c.Stats().Skipped != 1 || r.source.acked.Load() != 2 {
				t.Errorf("%+v", c.Stats())
			}
		})
	}
}

func TestIdentifyAndJSON(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		for _, body := range []string{`{"id":"a","kind":"paid","total":7}`, `{"id":"b","kind":"paid","total":"x"}`, `<xml/>`} {
			r.send(1, 0, func(m *outbox.Message) { m.ID, m.Body = "", []byte(body) })
		}
		var total atomic.Int64
		r.start(consumer.Config{
			Identify: func(m *outbox.Message) error {
				var head struct{ ID, Kind string }
				err := json.Unmarshal(m.Body, &head)
				m.ID, m.Type = head.ID, head.Kind
				return err
			},
			Handlers: []consumer.Handler{{Type: "paid", Handle: consumer.JSON(func(_ context.Context, _ outbox.Message, body struct{ Total int64 }) error {
				total.Add(body.Total)
				return nil
			})}},
		})
		time.Sleep(time.Minute)
		r.wantShelf(0, 2)
		q := r.shelved(outbox.Quarantined)
		if q[0].ID == "b" { // they have no key, and so no order
			q[0], q[1] = q[1], q[0]
		}
		if total.Load() != 7 || q[0].Reason != outbox.ReasonUnknownType || q[0].ID == "" || q[1].Reason != outbox.ReasonPermanent || q[1].ID != "b" {
			t.Errorf("the total is %d, with %+v", total.Load(), q)
		}
	})
}

func TestAnotherProducersOddMessageCanBeShelved(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("k", 300)
		r.send(1, 0, poison, keyed(long), typed("\xff"), func(m *outbox.Message) { m.Headers = map[string]string{"": "a\x00"} })
		r.start(consumer.Config{Handlers: r.failing(consumer.Permanent(errBad))})
		time.Sleep(time.Minute)
		m := r.wantQuarantined(outbox.ReasonPermanent, 1)
		if m.Type != `%"%ff"` || m.Headers[`%""`] != `%"a%00"` || m.Headers["outfuse-full-key"] != long || !strings.HasPrefix(m.Key, "sha256:") {
			t.Errorf("%+v", m.Message)
		}
	})
}

func TestOnce(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		same := func(m *outbox.Message) { m.ID, m.Body = "order", []byte(`"ship"`) }
		r.start(consumer.Config{InboxRetention: 5 * time.Minute, Handlers: []consumer.Handler{{
			Handle: consumer.OnceJSON(r.store, func(ctx context.Context, tx *memory.Tx, _ outbox.Message, next string) error {
				time.Sleep(callTime)
				_, err := r.store.Add(ctx, tx, outbox.Message{Topic: next})
				return err
			}),
		}}})
		wantEffects := func(want int) {
			t.Helper()
			time.Sleep(time.Second)
			backlog, err := r.store.Count(t.Context(), outbox.CountQuery{Topics: []string{"ship"}, Limit: 100})
			if r.ok(err); backlog[0].Count != want {
				t.Fatalf("%d effects, want %d", backlog[0].Count, want)
			}
		}
		r.send(10, 0, same)
		wantEffects(1)
		for _, want := range []int{1, 2} {
			time.Sleep(4 * time.Minute)
			r.send(1, 0, func(m *outbox.Message) { m.Body = []byte(`"other"`) }) // has old ids expired
			time.Sleep(time.Second)
			r.send(1, 0, same)
			wantEffects(want)
		}
	})
}

type brokenInbox struct {
	*memory.Store
	down atomic.Bool
}

func (b *brokenInbox) Once(ctx context.Context, e outbox.InboxEntry, effect func(context.Context, *memory.Tx) error) (bool, error) {
	if b.down.Load() {
		return false, errDown
	}
	return b.Store.Once(ctx, e, effect)
}

func TestTheInboxsOutageIsNotTheMessagesFault(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		inbox := &brokenInbox{Store: r.store.Store}
		inbox.down.Store(true)
		r.send(1, 1)
		r.start(consumer.Config{Handlers: r.only(consumer.Once(inbox, func(context.Context, *memory.Tx, outbox.Message) error { return nil }))})
		time.Sleep(5 * time.Minute)
		inbox.down.Store(false)
		time.Sleep(time.Minute)
		r.wantAllOnce()
	})
}

func TestNewNamesEachMistake(t *testing.T) {
	_, err := consumer.New(nil, nil, consumer.Config{
		Concurrency: -1, WhileOpen: 7, Handlers: []consumer.Handler{{Type: "paid"}}, Breaker: consumer.BreakerConfig{Manual: true},
	})
	for _, want := range []string{"source", "Name", "Concurrency", "WhileOpen", `"paid" has no Handle`, "need a store", "Breaker.Manual"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}

func TestTheHandlerOfALostDeliveryIsStopped(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.source.lost = make(chan struct{})
		var running atomic.Bool
		r.send(1, 1)
		c := r.start(consumer.Config{Handlers: r.only(func(ctx context.Context, _ outbox.Message) error {
			running.Store(true)
			defer running.Store(false)
			<-ctx.Done()
			return ctx.Err()
		})})
		time.Sleep(time.Second)
		close(r.source.lost)
		if time.Sleep(4 * time.Second); !running.Load() {
			t.Error("it got no grace")
		}
		if time.Sleep(2 * time.Second); running.Load() || c.Stats().Failed != 0 {
			t.Errorf("it goes on beside its new owner, or was blamed: %+v", c.Stats())
		}
	})
}

func TestAPanicInIdentifySkipsNothing(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 0)
		r.start(consumer.Config{Handlers: r.failing(nil), SkipUnknown: true, Identify: func(*outbox.Message) error { panic("oops") }})
		time.Sleep(time.Second)
		r.wantQuarantined(outbox.ReasonUnknownType, 0)
	})
}

func TestEachConsumerHasItsOwnInbox(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 0)
		handle := r.failing(nil)[0].Handle
		once := consumer.Once(r.store, func(ctx context.Context, _ *memory.Tx, m outbox.Message) error { return handle(ctx, m) })
		for _, name := range []string{"email", "payments"} {
			r.source = &source{Source: r.broker.Source(topic, name)}
			r.start(consumer.Config{Name: name, Handlers: []consumer.Handler{{Handle: once}}})
		}
		time.Sleep(time.Second)
		r.wantHandled(2)
	})
}

type unmigrated struct{ *store }

func (unmigrated) Check(context.Context) error { return outbox.ErrSchema }

func TestRunRefusesAnUnusableSchema(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		c, err := consumer.New(unmigrated{r.store}, r.source, consumer.Config{Name: "shop", Handlers: r.failing(nil)})
		r.ok(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := c.Run(ctx); !errors.Is(err, outbox.ErrSchema) {
			t.Errorf("Run returned %v", err)
		}
	})
}
