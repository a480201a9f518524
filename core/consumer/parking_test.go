package consumer_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

// mendable fails on poison until it is mended.
func (r *rig) mendable(err error) (_ []consumer.Handler, mend func()) {
	var mended atomic.Bool
	return r.only(func(_ context.Context, m outbox.Message) error {
		if time.Sleep(callTime); isPoison(m) && !mended.Load() {
			return err
		}
		return nil
	}), func() { mended.Store(true) }
}

func (r *rig) replay() {
	r.t.Helper()
	_, err := r.admin.Replay(r.t.Context(), admin.Filter{States: []outbox.State{outbox.Quarantined}}, admin.ReplayOptions{})
	r.ok(err)
}

func TestAKeyWaitsForItsQuarantinedMessageWhichIsReplayedInItsPlace(t *testing.T) {
	for _, failure := range []error{errBad, consumer.Permanent(errBad)} {
		fromEitherSource(t, func(_ *testing.T, r *rig) {
			handlers, mend := r.mendable(failure)
			r.send(1, 1, poison)
			r.send(900, 3)
			r.restart(1, 20*time.Second, consumer.Config{Handlers: handlers})
			r.wantHandled(600)

			r.start(consumer.Config{Handlers: handlers}) // which knows nothing of what the first has parked
			r.send(30, 3)
			time.Sleep(10 * time.Second)
			r.wantHandled(620)
			mend()
			r.replay()
			for range 20 {
				r.send(3, 3)
				time.Sleep(time.Second / 2)
			}
			r.wantHandled(991)
			r.wantAllInOrder()
			r.wantShelf(0, 0)
		})
	}
}

func TestAKeyGoesOnOnceItsQuarantinedMessageIsOutOfTheWay(t *testing.T) {
	for name, free := range map[string]func(r *rig, p process, cfg consumer.Config){
		"dropped": func(r *rig, _ process, _ consumer.Config) {
			// As a released admin does it, which wakes nothing.
			_, err := r.store.Discard(r.t.Context(), outbox.SlotsRequest{Slots: []outbox.Slot{r.shelved(outbox.Quarantined)[0].Slot}})
			r.ok(err)
		},
		"passed by a new setting": func(r *rig, p process, cfg consumer.Config) {
			p.stop()
			cfg.PassQuarantined = true
			r.start(cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			fromEitherSource(t, func(_ *testing.T, r *rig) {
				r.send(1, 1, poison)
				r.send(200, 1)
				cfg := consumer.Config{Handlers: r.failing(consumer.Permanent(errBad))}
				p := r.start(cfg)
				time.Sleep(time.Minute)
				r.wantHandled(0)
				free(r, p, cfg)
				time.Sleep(10 * time.Second)
				r.wantAllInOrder()
			})
		})
	}
}

func TestALetterFromFormatOneBlocksNothing(t *testing.T) {
	fromEitherSource(t, func(_ *testing.T, r *rig) {
		r.ok(r.store.PutShelved(r.t.Context(), outbox.Shelved{
			Slot:    outbox.Slot{ShelfID: outbox.NewID()},
			Label:   outbox.Label{Subscription: "shop", State: outbox.Quarantined, ShelvedAt: time.Now(), Reason: outbox.ReasonExhausted},
			Message: outbox.Message{ID: "old", Topic: topic, Key: "k0"},
		}))
		r.send(3, 1)
		r.start(consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(time.Second)
		r.wantAllInOrder()
	})
}

func TestRestartsInAnOutageKeepEachKeyInOrder(t *testing.T) {
	fromEitherSource(t, func(_ *testing.T, r *rig) {
		r.source.Source = prefetching{Source: r.source.Source, limit: 21}
		email := r.service("email", guard.Config{Cooldown: time.Second})
		email.down.Store(true)
		r.send(400, 8)
		r.restart(25, 3*time.Second, consumer.Config{Handlers: email.only()})
		email.down.Store(false)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(time.Minute)
		r.wantAllInOrder()
		r.wantShelf(0, 0)
	})
}

func TestDeadLetterModeKeepsAKeyInOrderAcrossTypes(t *testing.T) {
	fromEitherSource(t, func(_ *testing.T, r *rig) {
		email, payments := r.service("email", guard.Config{}), r.service("payments", guard.Config{})
		email.down.Store(true)
		for range 60 {
			r.send(10, 10, typed("receipt"))
			r.send(10, 10, typed("charge"))
		}
		r.send(20, 0, typed("charge"), keyed("other"))
		r.start(consumer.Config{Handlers: []consumer.Handler{email.handler("receipt"), payments.handler("charge")}, WhileOpen: consumer.DeadLetter})
		time.Sleep(20 * time.Second)
		r.wantHandled(20)
		email.down.Store(false)
		time.Sleep(time.Minute)
		r.wantAllInOrder()
		r.wantShelf(0, 0)
	})
}

func TestPermanentFailuresHoldUpNoHealthyMessage(t *testing.T) {
	fromEitherSource(t, func(_ *testing.T, r *rig) {
		r.send(300, 300, poison)
		r.send(100, 0)
		r.start(consumer.Config{Handlers: r.failing(consumer.Permanent(errBad)), Breaker: r.neverPauses()})
		time.Sleep(time.Second)
		r.wantAllOnce()
		r.wantShelf(0, 300)
	})
}

func TestAThousandParkedWithNoSuccessPauseTheSubscription(t *testing.T) {
	for _, keys := range []int{0, 8} {
		virtually(t, func(t *testing.T, r *rig) {
			handlers, mend := r.mendable(consumer.Permanent(errBad))
			r.send(1500, keys, poison)
			r.send(10, 0)
			c := r.start(consumer.Config{Handlers: handlers})
			time.Sleep(20 * time.Second)
			if n := r.source.acked.Load(); !c.Stats().Paused || n < 1000 || n > 1000+128 {
				t.Errorf("%d keys: %d were parked: %+v", keys, n, c.Stats())
			}
			mend()
			time.Sleep(3 * time.Minute) // with keys, each trial parks a window more, until it finds another key
			r.replay()
			time.Sleep(time.Minute)
			r.wantHandled(1510)
			r.wantAllInOrder()
		})
	}
}

func TestAMessageThatIsParkedTwiceLeavesOneCopy(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, r *rig) {
		handlers, mend := r.mendable(consumer.Permanent(errBad))
		r.send(1, 1, poison)
		r.send(5, 1)
		first := r.startMortal(consumer.Config{Handlers: handlers})
		first.acksNothing.Store(true)
		time.Sleep(time.Second)
		first.kill()
		r.start(consumer.Config{Handlers: handlers})
		time.Sleep(10 * time.Second)
		if mend(); len(r.triesOfFirst()) != 1 {
			t.Errorf("it had %d tries", len(r.triesOfFirst()))
		}
		r.replay()
		time.Sleep(10 * time.Second)
		r.wantHandled(6)
		r.wantAllInOrder()
	})
}

func TestMessagesThatShareAnIDAreAllParked(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 1, poison)
		for i := range 3 {
			r.send(1, 1, withID("1"), func(m *outbox.Message) { m.Body = []byte(strconv.Itoa(i)) })
		}
		r.start(consumer.Config{Handlers: r.failing(consumer.Permanent(errBad))})
		time.Sleep(time.Second)
		r.wantShelf(3, 1)
	})
}

func TestABusyKeyLeavesTheStoreAgainAfterARetry(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var failures atomic.Int64
		r.store.putTime = time.Millisecond
		r.send(1, 1, poison)
		c := r.start(consumer.Config{Handlers: r.only(func(_ context.Context, m outbox.Message) error {
			if time.Sleep(time.Millisecond); isPoison(m) && failures.Add(1) <= 2 {
				return errBad
			}
			return nil
		})})
		for range 100 {
			r.send(20, 1)
			time.Sleep(100 * time.Millisecond)
		}
		r.wantAllInOrder()
		if n := c.Stats().DeadLettered; n == 0 || n > 700 {
			t.Errorf("%d were parked, though the key was held up for only 3 s", n)
		}
	})
}

// counting counts the reads of the shelf that ask about keys.
type counting struct {
	*store
	asked *atomic.Int64
}

func (c counting) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	if q.DueBy.IsZero() && len(q.States) == 0 && q.ShelfID == "" {
		c.asked.Add(1)
	}
	return c.store.ListShelved(ctx, q)
}

func TestWithNothingParkedEachReceiveCostsAtMostOneRead(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		store := counting{r.store, new(atomic.Int64)}
		r.send(2000, 50)
		r.startOn(store, consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(time.Minute)
		r.wantAllInOrder()
		if asked, receives := store.asked.Load(), r.source.receives.Load(); asked == 0 || asked > receives || r.store.puts.Load() > 0 {
			t.Errorf("%d reads and %d writes for %d calls of Receive", asked, r.store.puts.Load(), receives)
		}
	})
}

// chainless is a store from before chains, which ignores what it doesn't know.
type chainless struct{ *store }

func (c chainless) PutShelved(ctx context.Context, m outbox.Shelved) error {
	m.Chain, m.Fingerprint = "", ""
	return c.store.PutShelved(ctx, m)
}

func TestAStoreThatKeepsNoChainsLosesNothing(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 1, poison)
		r.send(300, 2)
		r.startOn(chainless{r.store}, consumer.Config{Handlers: r.failing(errBad)})
		time.Sleep(time.Minute)
		r.wantAllInOrder()
		r.wantQuarantined(outbox.ReasonExhausted, 3)
	})
}

// fussy takes no poison, as if that were too large.
type fussy struct{ *store }

func (s fussy) PutShelved(ctx context.Context, m outbox.Shelved) error {
	if isPoison(m.Message) {
		return errBad
	}
	return s.store.PutShelved(ctx, m)
}

func TestAMessageTooLargeToQuarantineDoesNotKeepItsConsumerFromSubscribingAgain(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 0, poison)
		r.send(10, 0)
		r.startOn(fussy{r.store}, consumer.Config{Handlers: r.failing(consumer.Permanent(errBad))})
		time.Sleep(10 * time.Second)
		r.wantHandled(10)
		r.source.generation.Add(1)
		time.Sleep(10 * time.Second)
		r.send(10, 0)
		time.Sleep(10 * time.Minute)
		r.wantHandled(20)
	})
}

func TestAGuardFindsItsTrialBehindABlockedKeysBacklog(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		s := r.service("bank", guard.Config{})
		h := s.handler("")
		inner := h.Handle
		h.Handle = func(ctx context.Context, m outbox.Message) error {
			if isPoison(m) {
				return consumer.Permanent(errBad)
			}
			return inner(ctx, m)
		}
		r.start(consumer.Config{Handlers: []consumer.Handler{h}})
		r.send(1, 0, poison, keyed("q"))
		time.Sleep(2 * time.Second)
		for range 5 { // a blip that another user of the guard sees
			_ = s.Do(t.Context(), func(context.Context) error { return errDown })
		}
		time.Sleep(time.Second)
		r.send(1300, 0, keyed("q"))
		r.send(10, 10)
		time.Sleep(30 * time.Minute)
		r.wantHandled(10)
	})
}

func TestALongChainThatIsDrainingHoldsUpNoOtherKey(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var mended atomic.Bool
		r.start(consumer.Config{Handlers: r.only(func(_ context.Context, m outbox.Message) error {
			if m.Key != "q" {
				return nil
			}
			if !mended.Load() {
				return consumer.RetryAfter(20 * time.Second)
			}
			time.Sleep(200 * time.Millisecond)
			return nil
		})})
		r.send(900, 0, keyed("q"))
		time.Sleep(10 * time.Second)
		mended.Store(true)
		time.Sleep(12 * time.Second)
		r.send(130, 0, keyed("q"))
		r.send(1, 0, keyed("other"))
		at := time.Now()
		time.Sleep(5 * time.Minute)
		r.mu.Lock()
		defer r.mu.Unlock()
		if waited := r.tries["1031"][0].Sub(at); waited > 3*time.Second {
			t.Errorf("the other key waited %s", waited)
		}
	})
}
