package consumer_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestAnUnwritableDeadLetterStaysInTheBroker(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var log strings.Builder
		cfg := consumer.Config{Handlers: r.failing(errBad), Logger: slog.New(slog.NewTextHandler(&log, nil))}
		c := r.start(cfg)
		time.Sleep(time.Second)
		r.store.full.Store(true)
		r.send(1, 0, poison)
		time.Sleep(time.Minute)
		if fault := c.Stats().Fault; fault == nil || !strings.Contains(fault.Error(), "disk full") {
			t.Errorf("the fault is %v", fault)
		}
		if r.source.acked.Load() != 0 || r.store.puts.Load() < 5 || r.store.puts.Load() > 50 {
			t.Errorf("%d acknowledged, after %d writes", r.source.acked.Load(), r.store.puts.Load())
		}
		c.stop()
		if n := strings.Count(log.String(), "can't park a message"); n != 1 {
			t.Errorf("it was logged %d times:\n%s", n, &log)
		}

		c = r.start(cfg)
		time.Sleep(time.Minute)
		r.store.full.Store(false)
		time.Sleep(2 * time.Minute)
		r.wantQuarantined(outbox.ReasonExhausted, 3)
		if fault := c.Stats().Fault; fault != nil || r.source.acked.Load() != 1 {
			t.Errorf("%d acknowledged, with the fault %v", r.source.acked.Load(), fault)
		}
	})
}

func TestDeadLettersInTheBroker(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.broker.Intercept("retries", func(context.Context, outbox.Entry) outbox.Result {
			return outbox.Result{Outcome: outbox.Faulted, Err: errDown}
		})
		r.send(1, 0, poison, func(m *outbox.Message) { m.Headers = map[string]string{"trace": "7"} })
		c := r.start(consumer.Config{
			DeadLetters: &consumer.DeadLetters{Publisher: r.broker, Topic: "retries", Source: r.broker.Source("retries", "shop"), Quarantine: "review"},
			Handlers: r.only(func(_ context.Context, m outbox.Message) error {
				if m.Topic != topic || len(m.Headers) != 1 {
					t.Errorf("the handler got %+v", m)
				}
				return errBad
			}),
		})
		time.Sleep(10 * time.Second)
		if c.Stats().Fault == nil || r.source.acked.Load() != 0 {
			t.Fatalf("%d acknowledged: %+v", r.source.acked.Load(), c.Stats())
		}
		r.broker.Intercept("retries", nil)
		time.Sleep(time.Minute)

		r.wantShelf(0, 0)
		review, tries := r.broker.Messages("review"), r.triesOfFirst()
		if len(review) != 1 || len(tries) != 3 || tries[2].Sub(tries[0]) < 10*time.Second {
			t.Fatalf("%d quarantined, after tries at %v", len(review), tries)
		}
		for name, want := range map[string]string{
			"trace": "7", "outfuse-dead-reason": "exhausted", "outfuse-dead-attempts": "3", "outfuse-dead-error": "bad message",
			"outfuse-dead-topic": topic, "outfuse-dead-subscription": "shop",
		} {
			if got := review[0].Headers[name]; got != want || !isPoison(review[0]) {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	})
}

func (r *rig) shelve(owner string) {
	r.t.Helper()
	id := outbox.NewID()
	r.ok(r.store.PutShelved(r.t.Context(), outbox.Shelved{
		Slot:    outbox.Slot{ShelfID: id},
		Label:   outbox.Label{Subscription: owner, State: outbox.Dead, ShelvedAt: time.Now(), Due: time.Now(), Reason: outbox.ReasonFailed},
		Message: outbox.Message{ID: id, Topic: topic},
	}))
}

func TestOneProcessRetriesEachDeadLetter(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		for range 20 {
			r.shelve("shop")
		}
		r.shelve("another")
		for range 3 {
			r.start(consumer.Config{Timeout: time.Hour, Concurrency: 4, Window: 8, Handlers: r.only(func(context.Context, outbox.Message) error {
				time.Sleep(2 * time.Minute) // several claims long
				return nil
			})})
		}
		time.Sleep(10 * time.Minute)
		r.wantHandled(20)
		r.wantShelf(1, 0)
	})
}

func TestADroppedDeadLetterStaysDropped(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.shelve("shop")
		c := r.start(consumer.Config{Handlers: r.only(func(context.Context, outbox.Message) error { time.Sleep(3 * time.Second / 2); return errBad })})
		time.Sleep(time.Second)
		_, err := r.admin.Drop(t.Context(), admin.Filter{States: []outbox.State{outbox.Dead}}, admin.DropOptions{All: true})
		r.ok(err)
		time.Sleep(time.Minute)
		r.wantShelf(0, 0)
		if stats := c.Stats(); stats.Failed != 1 || stats.Fault != nil {
			t.Errorf("%+v", stats)
		}
	})
}

func TestADeadLetterDroppedInAPauseIsNotHandled(t *testing.T) {
	for name, wait := range map[string]time.Duration{"after a reset": 0, "as the trial": 5 * time.Second} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				email := r.service("email", guard.Config{Cooldown: 5 * time.Second})
				r.holdALetter(r.store, email)
				_, err := r.admin.Drop(t.Context(), admin.Filter{States: []outbox.State{outbox.Dead}}, admin.DropOptions{All: true})
				r.ok(err)
				if wait == 0 {
					r.ok(email.Reset(t.Context()))
				}
				time.Sleep(time.Minute)
				r.wantHandled(0)
			})
		})
	}
}

// holdALetter starts a consumer, and leaves it with a dead letter that waits for the open breaker.
func (r *rig) holdALetter(store consumer.Store, s *service) {
	r.t.Helper()
	other := r.service("other", guard.Config{}) // whose due trial keeps the consumer looking for letters
	r.ok(other.Trip(r.t.Context(), "down"))
	time.Sleep(time.Minute)
	r.ok(s.Trip(r.t.Context(), "down"))
	r.shelve("shop")
	r.startOn(store, consumer.Config{Handlers: []consumer.Handler{s.handler(""), other.handler("other")}})
	time.Sleep(2 * time.Second)
}

// cutOff is one process's view of a shelf that it may be unable to reach.
type cutOff struct {
	*store
	down atomic.Bool
}

func (c *cutOff) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	if c.down.Load() {
		return errDown
	}
	return c.store.Relabel(ctx, r)
}

func TestADeadLetterWhoseClaimRanOutIsLeftToItsNewOwner(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		view := &cutOff{store: r.store}
		r.shelve("shop")
		r.startOn(view, consumer.Config{Handlers: r.only(func(context.Context, outbox.Message) error {
			time.Sleep(20 * time.Second)
			return consumer.Permanent(errBad)
		})})
		time.Sleep(time.Second)
		view.down.Store(true)
		r.start(consumer.Config{Handlers: r.failing(nil)})
		time.Sleep(2 * time.Minute)
		view.down.Store(false)
		time.Sleep(time.Minute)
		r.wantHandled(1)
		r.wantShelf(0, 0)
	})
}

func TestADroppedDeadLetterIsNotReportedAsQuarantined(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.shelve("shop")
		c := r.start(consumer.Config{MaxAttempts: 1, Handlers: r.only(func(context.Context, outbox.Message) error { time.Sleep(2 * time.Second); return errBad })})
		time.Sleep(time.Second)
		_, err := r.admin.Drop(t.Context(), admin.Filter{States: []outbox.State{outbox.Dead}}, admin.DropOptions{All: true})
		r.ok(err)
		if time.Sleep(time.Minute); c.Stats().Quarantined != 0 {
			t.Errorf("%+v", c.Stats())
		}
	})
}

func TestAStopLetsADeadLetterBeWritten(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.store.putTime = time.Second
		r.send(1, 0, poison)
		c := r.start(consumer.Config{Handlers: r.failing(errBad)})
		r.until(func() bool { return r.store.puts.Load() > 0 })
		c.stop()
		if r.wantShelf(1, 0); r.source.acked.Load() != 1 {
			t.Error("it is both on the shelf and in the broker")
		}
	})
}

func TestADeadLetterIsNeverSkipped(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.shelve("shop") // by a newer release, which has a handler for it
		handlers := r.failing(nil)
		handlers[0].Type = "paid"
		r.start(consumer.Config{Handlers: handlers, SkipUnknown: true})
		time.Sleep(time.Second)
		r.wantQuarantined(outbox.ReasonUnknownType, 0)
	})
}

func TestWhatIdentifyFindsOnAReplayIsKept(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var fixed atomic.Bool
		handlers := r.failing(errBad)
		handlers[0].Type = "paid"
		r.send(1, 0, poison)
		r.start(consumer.Config{Handlers: handlers, Identify: func(m *outbox.Message) error {
			if !fixed.Load() {
				return errBad
			}
			m.ID, m.Type = "order", "paid"
			return nil
		}})
		time.Sleep(time.Second)
		fixed.Store(true)
		_, err := r.admin.Replay(t.Context(), admin.Filter{}, admin.ReplayOptions{})
		r.ok(err)
		time.Sleep(time.Minute)
		if m := r.wantQuarantined(outbox.ReasonExhausted, 3); m.ID != "order" || m.Type != "paid" {
			t.Errorf("quarantined as %+v", m.Message)
		}
	})
}

func TestADeadLetterWhoseReplyIsLostIsKeptOnce(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.store.losesReply.Store(true)
		r.send(1, 0, poison)
		c := r.start(consumer.Config{Handlers: r.failing(consumer.Permanent(errBad))})
		time.Sleep(time.Minute)
		if r.wantShelf(0, 1); r.source.acked.Load() != 1 {
			t.Errorf("it is still in the broker: %+v", c.Stats())
		}
	})
}
