package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestAnOutageCostsNothing(t *testing.T) {
	for _, keys := range []int{0, 100} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.store.writeTime = time.Second // calls must stop before the trip is stored
				email := r.service("email", guard.Config{})
				r.send(2000, keys)
				c := r.start(consumer.Config{Handlers: email.only(), TTL: time.Minute})
				time.Sleep(305 * time.Millisecond)
				email.down.Store(true)
				before := int64(len(r.handledSoFar()))
				time.Sleep(10 * time.Minute)

				const threshold, inFlight, window = 5, 16, 128
				trials := email.trips.Load() - 1
				if n := email.failures.Load(); n < threshold+trials-1 || n > threshold+inFlight+trials+1 || trials < 15 || trials > 20 {
					t.Errorf("the outage got %d calls, with %d trials", n, trials)
				}
				if taken := r.source.received.Load() - before; taken > window+email.failures.Load() {
					t.Errorf("%d messages were taken in the outage", taken)
				}
				if !c.Stats().Paused && email.Ready() != nil {
					t.Error("it doesn't say that it is paused")
				}
				email.down.Store(false)
				time.Sleep(2 * time.Minute)
				r.wantAllInOrder()
				r.wantShelf(0, 0)
			})
		})
	}
}

func TestAnOutageOnAFewKeysKeepsTheirOrderAndMostOfTheBacklogInTheBroker(t *testing.T) {
	for _, keys := range []int{1, 3, 8} {
		virtually(t, func(t *testing.T, r *rig) {
			email := r.service("email", guard.Config{})
			email.down.Store(true)
			r.send(2500, keys)
			r.start(consumer.Config{Handlers: email.only(), TTL: time.Minute})
			time.Sleep(100 * time.Second)
			if taken := r.source.received.Load(); taken > 1000+6*128 { // a window in hand, one for each of three breaks, and two of overshoot
				t.Errorf("%d keys: %d messages were taken in the outage", keys, taken)
			}
			email.down.Store(false)
			time.Sleep(2 * time.Minute)
			r.wantAllInOrder()
			r.wantShelf(0, 0)
		})
	}
}

func TestItTripsAtTheThreshold(t *testing.T) {
	for _, successes := range []int{0, 100_000} {
		virtually(t, func(t *testing.T, r *rig) {
			email := r.service("email", guard.Config{})
			for range successes {
				r.ok(email.Do(t.Context(), func(context.Context) error { return nil }))
			}
			email.down.Store(true)
			r.send(100, 100)
			r.start(consumer.Config{Handlers: email.only(), Concurrency: 1})
			time.Sleep(29 * time.Second)
			if n := email.failures.Load(); n != 5 {
				t.Errorf("after %d successes it tripped on failure %d", successes, n)
			}
		})
	}
}

func TestAHundredPausesGiveNothingBack(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Cooldown: time.Second})
		r.send(5000, 50)
		r.start(consumer.Config{Handlers: email.only()})
		for range 100 {
			email.down.Store(true)
			r.until(func() bool { return email.Status().State == breaker.Open })
			email.down.Store(false)
			r.until(func() bool { return email.Status().State == breaker.Closed })
			time.Sleep(2 * callTime)
		}
		time.Sleep(time.Minute)
		r.wantAllInOrder()
		r.wantShelf(0, 0)
		if n := r.source.redelivered.Load(); n != 0 {
			t.Errorf("%d redeliveries", n)
		}
	})
}

func (r *rig) until(done func() bool) {
	r.t.Helper()
	for start := time.Now(); !done(); time.Sleep(callTime / 2) {
		if time.Since(start) > 5*time.Minute {
			r.t.Fatal("it never happened")
		}
	}
}

func TestDeadLetterModeLetsOtherTypesGoOn(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email, payments := r.service("email", guard.Config{}), r.service("payments", guard.Config{})
		email.down.Store(true)
		for range 300 {
			r.send(1, 0, typed("receipt"))
			r.send(1, 1, typed("charge"))
		}
		r.start(consumer.Config{
			Handlers: []consumer.Handler{email.handler("receipt"), payments.handler("charge")}, WhileOpen: consumer.DeadLetter, TTL: time.Minute,
		})
		time.Sleep(20 * time.Second)
		r.wantHandled(300)
		r.wantShelf(300, 0)
		if m := r.shelved(outbox.Dead)[299]; m.Reason != "circuit open" || m.Attempts != 0 || m.LastError == "" {
			t.Errorf("set aside as %+v", m.Label)
		}

		time.Sleep(5 * time.Minute)
		if n := email.failures.Load(); n > 5+16+11 {
			t.Errorf("the outage got %d calls", n)
		}
		email.down.Store(false)
		time.Sleep(time.Minute)
		r.wantAllOnce()
		r.wantShelf(0, 0)
	})
}

func TestAProbeRisksNoMessage(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var email *service
		var probes atomic.Int64
		email = r.service("email", guard.Config{Probe: func(ctx context.Context) error {
			probes.Add(1)
			return email.call(ctx, outbox.Message{ID: "synthetic"})
		}})
		email.down.Store(true)
		r.send(100, 100)
		r.start(consumer.Config{Handlers: email.only(), Concurrency: 1})
		time.Sleep(100 * time.Second)
		if n := email.failures.Load(); probes.Load() != 3 || n != 5+3 {
			t.Errorf("%d calls, %d of them probes", n, probes.Load())
		}
		email.down.Store(false)
		time.Sleep(30 * time.Second)
		r.wantAllOnce()
	})
}

func TestAConsumerThatWasStoppedStaysStopped(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Manual: true})
		email.down.Store(true)
		r.send(500, 10)
		first := r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(time.Minute)
		first.stop()

		taken := r.source.received.Load()
		r.start(consumer.Config{Handlers: r.service("email", guard.Config{Manual: true}).only()})
		time.Sleep(10 * time.Minute)
		if n := r.source.received.Load() - taken; n != 0 {
			t.Fatalf("it took %d messages", n)
		}
		r.ok(r.admin.Reset(t.Context(), breaker.Dependency("email")))
		time.Sleep(5 * time.Second)
		r.wantAllInOrder()
	})
}

func TestAnOperatorHoldsASubscription(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.start(consumer.Config{Handlers: r.failing(nil)})
		r.ok(r.admin.Hold(t.Context(), breaker.Subscription("shop"), ""))
		time.Sleep(2 * time.Second)
		r.send(10, 2)
		time.Sleep(time.Minute)
		r.wantHandled(0)
		r.ok(r.admin.Reset(t.Context(), breaker.Subscription("shop")))
		time.Sleep(2 * time.Second)
		r.wantAllInOrder()
	})
}

func TestProcessesShareOneTrial(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(5000, 0)
		var services []*service
		for range 5 {
			email := r.service("email", guard.Config{})
			email.down.Store(true)
			services = append(services, email)
			r.start(consumer.Config{Handlers: email.only()})
		}
		calls := func() (n int64) {
			for _, s := range services {
				n += s.failures.Load()
			}
			return n
		}
		time.Sleep(10 * time.Second)
		before := calls()
		time.Sleep(5 * time.Minute)
		if trials := calls() - before; trials != 10 {
			t.Errorf("%d trials in ten breaks", trials)
		}
	})
}

func TestATypeHasABreakerOfItsOwn(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Types: map[string]guard.Policy{"newsletter": {Threshold: 2, Cooldown: time.Hour}}})
		r.send(10, 0, typed("newsletter"), poison)
		r.send(10, 0, typed("receipt"))
		r.start(consumer.Config{Handlers: email.only(), Concurrency: 1, WhileOpen: consumer.DeadLetter})
		time.Sleep(time.Minute)
		r.wantAllOnce()
		email.wantState(breaker.Closed)
		if s := email.For("newsletter").Status(); s.State != breaker.Open || s.Name.Name != "email/newsletter" || email.failures.Load() != 2 {
			t.Errorf("after %d failures: %+v", email.failures.Load(), s)
		}
	})
}

func TestAnUndeclaredGuardChargesNothing(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		email.down.Store(true)
		r.send(200, 20)
		r.start(consumer.Config{Handlers: r.only(email.call), TTL: time.Minute})
		time.Sleep(5 * time.Minute)
		email.down.Store(false)
		time.Sleep(2 * time.Minute)
		r.wantAllInOrder()
		r.wantShelf(0, 0)
	})
}

func TestALongPauseNeverReachesTheBrokersLimit(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Cooldown: 5 * time.Second})
		email.down.Store(true)
		r.send(20, 10)
		r.start(consumer.Config{Handlers: email.only()})
		for range 25 {
			time.Sleep(15 * time.Second)
			r.source.generation.Add(1) // as a broker's timeout for acknowledgements does
		}
		if n := r.source.received.Load(); n != 20*11 {
			t.Errorf("%d deliveries of 20 messages", n)
		}
		r.wantShelf(20, 0)
		email.down.Store(false)
		time.Sleep(time.Minute)
		r.wantAllInOrder()
	})
}

func TestACallThatHangsPastItsDeadlineIsTheDependencysFailure(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		back := make(chan struct{})
		r.send(4, 2)
		r.start(consumer.Config{Timeout: time.Second, Handlers: []consumer.Handler{{
			Calls: []*guard.Guard{email.Guard},
			Handle: r.handle(func(ctx context.Context, _ outbox.Message) error {
				return email.Do(ctx, func(ctx context.Context) error { <-back; return ctx.Err() }) // as net/smtp does
			}),
		}}})
		time.Sleep(5 * time.Minute)
		close(back)
		time.Sleep(time.Minute)
		r.wantShelf(0, 0)
		r.wantAllInOrder()
	})
}

func TestACallFromBeforeAnOpeningIsNotChargedAfterIt(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Cooldown: time.Second})
		recovery := time.Now().Add(2 * time.Second)
		r.send(1, 1)
		r.start(consumer.Config{MaxAttempts: 1, Timeout: 5 * time.Second, Handlers: r.only(func(ctx context.Context, _ outbox.Message) error {
			return email.Do(ctx, func(ctx context.Context) error {
				if time.Now().Before(recovery) {
					<-ctx.Done()
				}
				return ctx.Err()
			})
		})})
		time.Sleep(time.Second)
		r.ok(email.Trip(t.Context(), "down"))
		time.Sleep(2 * time.Second)
		r.trickle(10 * time.Second)
		r.wantShelf(0, 0)
		r.wantAllOnce()
	})
}

func TestAPausedConsumerTakesOnlyItsWindowAndHandlesNothing(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.start(consumer.Config{Handlers: email.only(), Window: 8})
		time.Sleep(time.Second)
		r.ok(email.Hold(t.Context(), "maintenance"))
		r.trickle(5 * time.Second)
		if n := r.source.received.Load(); n > 8 {
			t.Errorf("it took %d messages", n)
		}
		r.wantHandled(0)
		r.source.generation.Add(1)
		if time.Sleep(time.Minute); r.source.subscribed.Load() != 1 {
			t.Error("it subscribed again, which fills a prefetch buffer")
		}
		r.ok(email.Reset(t.Context()))
		time.Sleep(time.Second)
		r.wantAllOnce()
	})
}

func TestWaitingMessagesAreNotPickedWhileATrialRuns(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Cooldown: 10 * time.Second})
		var runs atomic.Int64
		r.send(10, 10)
		r.start(consumer.Config{Concurrency: 2, Handlers: []consumer.Handler{{
			Calls: []*guard.Guard{email.Guard},
			Handle: func(ctx context.Context, m outbox.Message) error {
				runs.Add(1)
				time.Sleep(2 * time.Second) // what it does before its call
				return email.call(ctx, m)
			},
		}}})
		time.Sleep(time.Second)
		r.ok(email.Trip(t.Context(), "down"))
		time.Sleep(9 * time.Second)
		before := runs.Load()
		if time.Sleep(2 * time.Second); runs.Load() != before+1 {
			t.Errorf("%d handlers ran for one trial", runs.Load()-before)
		}
	})
}

func TestASuccessFromBeforeAnOutageChargesNothing(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		email.down.Store(true)
		r.send(1, 0, typed("slow"))
		r.start(consumer.Config{MaxAttempts: 1, Handlers: []consumer.Handler{email.handler(""), {
			Type: "slow",
			Handle: func(ctx context.Context, _ outbox.Message) error {
				return email.Do(ctx, func(context.Context) error { time.Sleep(time.Second); return nil })
			},
		}}})
		time.Sleep(time.Second / 2)
		r.send(1, 1)
		time.Sleep(time.Minute)
		r.wantShelf(1, 0)
	})
}

func TestARelapseQuarantinesNothingAndNewMessagesOpenTheBreakerAgain(t *testing.T) {
	for _, c := range []struct{ threshold, messages int }{{5, 5}, {1, 12}, {1, 2}} {
		virtually(t, func(t *testing.T, r *rig) {
			email := r.service("email", guard.Config{Threshold: c.threshold})
			h := email.handler("")
			h.Handle = r.handle(func(ctx context.Context, m outbox.Message) error {
				defer email.down.Store(true)
				return email.call(ctx, m)
			})
			email.down.Store(true)
			r.send(c.messages, c.messages)
			r.start(consumer.Config{Handlers: []consumer.Handler{h}, TTL: 5 * time.Minute})
			time.Sleep(100 * time.Second)
			email.down.Store(false) // for one call
			time.Sleep(10 * time.Minute)
			r.wantHandled(1)
			r.trickle(time.Second)
			if n := len(r.shelved(outbox.Quarantined)); n > 0 || email.Status().State == breaker.Closed {
				t.Errorf("%+v: %d are quarantined, and it is %s", c, n, email.Status().State)
			}
		})
	}
}

func TestADependencyThatAsksForTimeExpiresNothing(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.send(1, 1)
		r.start(consumer.Config{TTL: time.Minute, Handlers: r.only(func(ctx context.Context, _ outbox.Message) error {
			return email.Do(ctx, func(context.Context) error { return &outbox.RetryAfterError{Err: errDown, Delay: time.Minute} })
		})})
		time.Sleep(10 * time.Minute)
		r.wantShelf(1, 0)
	})
}

// unreachable is a store of breakers that can be down.
type unreachable struct {
	breaker.Store
	down *atomic.Bool
}

func (u unreachable) GetRecord(ctx context.Context, q outbox.RecordQuery) (outbox.Record, error) {
	if u.down.Load() {
		return outbox.Record{}, errDown
	}
	return u.Store.GetRecord(ctx, q)
}

func TestAHoldIsKeptWhenTheBreakersOwnStoreIsDownAtTheStart(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.ok(email.Hold(t.Context(), "maintenance"))
		breakers := unreachable{r.store, new(atomic.Bool)}
		breakers.down.Store(true)
		var err error
		email.Guard, err = guard.New("email", breakers, guard.Config{Logger: quiet}) // as a new process has it
		r.ok(err)

		r.send(5, 0)
		r.start(consumer.Config{Handlers: email.only(), Breaker: consumer.BreakerConfig{Store: breakers}})
		time.Sleep(time.Minute)
		breakers.down.Store(false)
		time.Sleep(time.Minute)
		r.wantHandled(0)
		r.ok(email.Reset(t.Context()))
		time.Sleep(time.Second)
		r.wantAllOnce()
	})
}
