package consumer_test

import (
	"cmp"
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

func (r *rig) neverPauses() consumer.BreakerConfig {
	return consumer.BreakerConfig{Hooks: breaker.Hooks{OnOpen: func(_ context.Context, t breaker.Transition) {
		r.t.Errorf("the subscription's breaker opened: %s", t.To.Cause)
	}}}
}

func TestABlipThatItsGuardToleratesPausesNothing(t *testing.T) {
	for _, afterCall := range []time.Duration{time.Millisecond, 5 * time.Second} {
		virtually(t, func(_ *testing.T, r *rig) {
			email := r.service("email", guard.Config{Threshold: 10})
			r.start(consumer.Config{Breaker: r.neverPauses(), Handlers: r.only(func(ctx context.Context, m outbox.Message) error {
				err := email.call(ctx, m)
				if err == nil {
					time.Sleep(afterCall)
				}
				return err
			})})
			email.down.Store(true)
			r.send(6, 6)
			time.Sleep(100 * time.Millisecond)
			email.down.Store(false)
			r.trickle(time.Second)
			time.Sleep(time.Minute)
			r.wantAllOnce()
		})
	}
}

func TestAnOutageExpiresNoMessageThatWasChargedBeforeIt(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.send(1, 1, poison)
		r.start(consumer.Config{Handlers: email.only(), TTL: 5 * time.Minute})
		r.trickle(500 * time.Millisecond)
		email.down.Store(true)
		r.trickle(time.Second)
		time.Sleep(10 * time.Minute)
		email.wantState(breaker.Open)
		if n := len(r.shelved(outbox.Quarantined)); n != 0 {
			r.t.Errorf("%d quarantined", n)
		}
	})
}

func TestChargedDeadLettersOpenNoBreakerAfterARestart(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		for range 5 {
			r.send(1, 0, poison)
			r.send(40, 0)
		}
		cfg := consumer.Config{Handlers: r.failing(errBad), Breaker: r.neverPauses(), RetryDelay: 5 * time.Second}
		first := r.start(cfg)
		time.Sleep(6 * time.Second)
		first.stop()
		r.wantShelf(5, 0)
		r.start(cfg)
		time.Sleep(2 * time.Minute)
		r.wantShelf(0, 5)
	})
}

func TestAHandlerThatFailsOnEverythingInAHealthyDependencyPauses(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 100})
		h := email.handler("")
		h.Handle = func(ctx context.Context, m outbox.Message) error {
			return cmp.Or(email.call(ctx, m), email.call(ctx, outbox.Message{Body: []byte("poison")}))
		}
		r.send(3000, 0)
		c := r.start(consumer.Config{Handlers: []consumer.Handler{h}})
		if time.Sleep(20 * time.Second); !c.Stats().Paused || r.source.received.Load() > 1000+2*128 {
			t.Errorf("%d were received: %+v", r.source.received.Load(), c.Stats())
		}
	})
}

func TestOneMessagesRetriesOpenNoBreaker(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 2})
		h := email.handler("")
		h.Handle = r.handle(func(ctx context.Context, m outbox.Message) error {
			return cmp.Or(email.call(ctx, m), email.call(ctx, m), email.call(ctx, m)) // a retry loop of its own
		})
		r.send(1, 1, poison)
		cfg := consumer.Config{Handlers: []consumer.Handler{h}, Breaker: r.neverPauses(), TTL: time.Minute}
		r.restart(1, time.Minute, cfg)
		r.start(cfg)
		time.Sleep(5 * time.Minute)
		// With no other call to compare it with, this may be an outage, and so nothing is charged.
		if r.wantShelf(1, 0); email.trips.Load() != 0 || len(r.triesOfFirst()) < 10 || r.shelved(outbox.Dead)[0].Attempts != 0 {
			t.Errorf("%d trips after %d tries: %+v", email.trips.Load(), len(r.triesOfFirst()), r.shelved(outbox.Dead)[0].Label)
		}
	})
}

func TestAProbeFindsAnOutageThatTooFewMessagesMeet(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{Probe: func(context.Context) error { return errDown }})
		email.down.Store(true)
		r.send(1, 1)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(40 * time.Second)
		email.wantState(breaker.Open)
	})
}
