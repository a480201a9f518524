package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

func keyedOrNot(t *testing.T, test func(t *testing.T, r *rig, keys int)) {
	t.Helper()
	for name, keys := range map[string]int{"keyed": 1000, "keyless": 0} {
		t.Run(name, func(t *testing.T) { fromEitherSource(t, func(t *testing.T, r *rig) { test(t, r, keys) }) })
	}
}

func (r *rig) wantNoBreakerOpen() {
	r.t.Helper()
	status, err := r.admin.Status(r.t.Context())
	r.ok(err)
	if len(status.Dependencies) > 0 || len(status.Subscriptions) != 1 || status.Subscriptions[0].Breaker != breaker.Closed {
		r.t.Fatalf("status: %+v", status)
	}
	if s := status.Subscriptions[0]; s.Quarantined != len(r.shelved(outbox.Quarantined)) {
		r.t.Fatalf("status: %+v", s)
	}
}

func TestPoisonIsQuarantinedAfterThreeFailures(t *testing.T) {
	for name, fail := range map[string]func(ctx context.Context) error{
		"error":    func(context.Context) error { return errBad },
		"panic":    func(context.Context) error { panic("bad message") },
		"deadline": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"hang":     func(context.Context) error { time.Sleep(50 * time.Second); return errBad },
	} {
		t.Run(name, func(t *testing.T) {
			keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
				r.send(1, keys, poison)
				r.send(50, min(keys, 5))
				r.start(consumer.Config{PassQuarantined: true, Timeout: time.Second, Handlers: r.only(func(ctx context.Context, m outbox.Message) error {
					if isPoison(m) {
						return fail(ctx)
					}
					return nil
				})})
				time.Sleep(2 * time.Minute)
				r.wantAllInOrder()
				r.wantQuarantined(outbox.ReasonExhausted, 3)
				r.wantNoBreakerOpen()
				if n := len(r.triesOfFirst()); n != 3 {
					t.Errorf("it was tried %d times", n)
				}
			})
		})
	}
}

func TestPoisonInAGuardedCallOpensNoBreaker(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		email := r.service("email", guard.Config{})
		r.send(1, keys, poison)
		r.start(consumer.Config{Handlers: email.only()})
		r.trickle(20 * time.Second)
		r.wantAllOnce()
		r.wantQuarantined(outbox.ReasonExhausted, 3)
		if email.trips.Load() != 0 || email.failures.Load() != 3 {
			t.Errorf("%d trips, %d failures", email.trips.Load(), email.failures.Load())
		}
	})
}

func TestPoisonWithLittleTrafficIsStillCharged(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{})
		r.send(1, 0, poison)
		r.start(consumer.Config{Handlers: email.only(), RetryDelay: 10 * time.Second})
		for range 12 {
			time.Sleep(13 * time.Second) // longer than its first backoff
			r.send(1, 0)
		}
		r.wantQuarantined(outbox.ReasonExhausted, 3)
	})
}

func TestPoisonLeftAloneExpires(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		email := r.service("email", guard.Config{Threshold: 100})
		r.send(1, keys, poison)
		r.start(consumer.Config{Handlers: email.only(), TTL: 5 * time.Minute})
		r.trickle(500 * time.Millisecond)

		// The TTL stands still while the breaker is held.
		time.Sleep(2 * time.Minute)
		r.ok(email.Hold(t.Context(), "maintenance"))
		time.Sleep(10 * time.Minute)
		r.ok(email.Reset(t.Context()))
		time.Sleep(170 * time.Second)
		r.wantShelf(1, 0)
		time.Sleep(80 * time.Second)
		r.wantQuarantined(outbox.ReasonExpired, 1)
		if email.trips.Load() != 0 {
			t.Error("it opened the breaker")
		}
	})
}

func TestPoisonIsNotEveryTrial(t *testing.T) {
	keyedOrNot(t, func(_ *testing.T, r *rig, keys int) {
		email := r.service("email", guard.Config{Threshold: 1})
		r.send(1, keys, poison)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(2 * time.Minute) // with nothing to compare it with, it looks like an outage
		email.wantState(breaker.Open)
		r.trickle(2 * time.Minute)
		email.wantState(breaker.Closed)
		r.wantAllOnce()
		r.wantQuarantined(outbox.ReasonExhausted, 3)
	})
}

func TestOneHandlersPoisonLeavesTheTrialToAnother(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 1})
		r.send(1, 1, poison, typed("a"))
		r.start(consumer.Config{Handlers: []consumer.Handler{email.handler("a"), email.handler("b")}})
		time.Sleep(time.Minute)
		email.wantState(breaker.Open)
		r.send(1, 0, typed("b"))
		time.Sleep(31 * time.Second)
		r.wantAllOnce()
	})
}

func TestAnOperatorSkipsPoisonThatNothingCanPass(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 1})
		r.send(1, 1, poison)
		r.send(200, 1)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(5 * time.Minute)
		if r.wantHandled(0); !strings.Contains(email.Status().Cause, `message "1"`) {
			t.Errorf("the cause doesn't name it: %+v", email.Status())
		}
		r.ok(r.admin.SkipDelivery(t.Context(), "shop", "1"))
		time.Sleep(40 * time.Second)
		r.wantQuarantined(outbox.ReasonSkipped, 0)
		r.wantAllInOrder()

		tries := len(r.triesOfFirst())
		_, err := r.admin.Replay(t.Context(), admin.Filter{}, admin.ReplayOptions{})
		r.ok(err)
		if time.Sleep(2 * time.Second); len(r.triesOfFirst()) == tries {
			t.Error("its replay was skipped too")
		}
	})
}

func TestASkippedMessageIsNotRunAgainAfterARestart(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(1, 1, poison)
		first := r.start(consumer.Config{Handlers: r.failing(errBad)})
		time.Sleep(time.Second / 2)
		first.stop()
		r.ok(r.admin.SkipDelivery(t.Context(), "shop", "1"))
		r.start(consumer.Config{Handlers: r.failing(errBad)})
		time.Sleep(time.Minute)
		if r.wantQuarantined(outbox.ReasonSkipped, 0); len(r.triesOfFirst()) != 1 {
			t.Error("it ran again")
		}
	})
}

func TestAProbeGetsPastPoisonThatNothingCanPass(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email := r.service("email", guard.Config{Probe: func(context.Context) error { return nil }})
		r.send(1, 1, poison)
		r.send(200, 1)
		r.start(consumer.Config{Handlers: email.only(), TTL: 5 * time.Minute, PassQuarantined: true})
		time.Sleep(10 * time.Minute)
		r.wantQuarantined(outbox.ReasonExpired, 0)
		r.wantAllInOrder()
	})
}

func TestABadDeployPausesTheSubscription(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		var fixed atomic.Bool
		r.send(1000, keys)
		c := r.start(consumer.Config{TTL: time.Minute, Handlers: r.only(func(context.Context, outbox.Message) error {
			if time.Sleep(callTime); fixed.Load() {
				return nil
			}
			return errBad
		})})
		time.Sleep(10*time.Minute + 15*time.Second)
		if stats := c.Stats(); !stats.Paused || stats.Quarantined != 0 || stats.Failed > 5+16+20 {
			t.Errorf("%+v", stats)
		}
		for _, m := range r.shelved(outbox.Dead) {
			if m.Attempts != 0 {
				t.Errorf("message %s was charged", m.ID)
			}
		}
		fixed.Store(true)
		time.Sleep(2 * time.Minute)
		r.wantAllInOrder()
		r.wantShelf(0, 0)
	})
}

func TestARunOfBadMessagesIsGotPast(t *testing.T) {
	for _, failure := range []error{errBad, consumer.Permanent(errBad)} {
		keyedOrNot(t, func(_ *testing.T, r *rig, keys int) {
			r.send(12, keys, poison)
			r.send(100, 0)
			r.start(consumer.Config{Handlers: r.failing(failure), Concurrency: 1})
			time.Sleep(10 * time.Minute)
			r.wantAllOnce()
			r.wantShelf(0, 12)
			r.wantNoBreakerOpen()
		})
	}
}

func TestPermanentIsNotRetried(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		email := r.service("email", guard.Config{Threshold: 1})
		r.send(1, 1, poison)
		r.send(5, 1)
		r.start(consumer.Config{PassQuarantined: true, Handlers: r.only(func(ctx context.Context, m outbox.Message) error {
			return email.Do(ctx, func(context.Context) error {
				if isPoison(m) {
					return fmt.Errorf("send: %w", consumer.Permanent(errBad))
				}
				return nil
			})
		})})
		time.Sleep(2 * time.Second)
		r.wantAllInOrder()
		r.wantNoBreakerOpen()
		if m := r.wantQuarantined(outbox.ReasonPermanent, 1); m.LastError != "send: bad message" || len(r.triesOfFirst()) != 1 {
			t.Errorf("%+v, after %d tries", m.Label, len(r.triesOfFirst()))
		}
	})
}

func TestRetriesBackOff(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		r.send(1, keys, poison)
		r.start(consumer.Config{Handlers: r.failing(errBad), MaxAttempts: 6, RetryDelay: 10 * time.Second})
		time.Sleep(5 * time.Minute)
		var gaps []int
		for tries := r.triesOfFirst(); len(tries) > 1; tries = tries[1:] {
			gaps = append(gaps, int(tries[1].Sub(tries[0]).Round(10*time.Second).Seconds()))
		}
		if !slices.Equal(gaps, []int{10, 20, 40, 60, 60}) {
			t.Errorf("retried after %v seconds", gaps)
		}
	})
}

func TestRetryAfterIsNoFailure(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		r.send(10, keys)
		ready := time.Now().Add(100 * time.Second)
		r.start(consumer.Config{Handlers: r.only(func(context.Context, outbox.Message) error {
			if time.Now().Before(ready) {
				return consumer.RetryAfter(20 * time.Second)
			}
			return nil
		})})
		time.Sleep(2 * time.Minute)
		r.wantAllOnce()
		if n := len(r.triesOfFirst()); n != 6 {
			t.Errorf("%d tries", n)
		}
	})
}

func TestAQuarantinedMessageIsWholeAndCanBeReplayed(t *testing.T) {
	keyedOrNot(t, func(t *testing.T, r *rig, keys int) {
		var fixed atomic.Bool
		r.send(1, keys, poison, typed("paid"), func(m *outbox.Message) { m.Headers = map[string]string{"trace": "7"} })
		began := time.Now()
		r.start(consumer.Config{Handlers: r.only(func(_ context.Context, m outbox.Message) error {
			if fixed.Load() {
				return nil
			}
			clear(m.Body)
			clear(m.Headers)
			return errBad
		})})
		time.Sleep(time.Minute)
		m := r.wantQuarantined(outbox.ReasonExhausted, 3)
		if !isPoison(m.Message) || m.Headers["trace"] != "7" || m.Type != "paid" || m.Topic != topic ||
			!strings.Contains(m.LastError, "bad message") || !m.ShelvedAt.After(began) {
			t.Errorf("quarantined as %+v", m)
		}

		fixed.Store(true)
		_, err := r.admin.Replay(t.Context(), admin.Filter{Subscription: "shop"}, admin.ReplayOptions{})
		r.ok(err)
		time.Sleep(2 * time.Second)
		r.wantHandled(1)
		r.wantShelf(0, 0)
	})
}

func TestTwoPoisonMessagesDoNotKeepEachOthersBreakerOpen(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		email, payments := r.service("email", guard.Config{Threshold: 1}), r.service("payments", guard.Config{Threshold: 1})
		r.send(1, 0, poison, keyed("a"), typed("receipt"))
		r.send(1, 0, poison, keyed("b"), typed("charge"))
		r.start(consumer.Config{Handlers: []consumer.Handler{email.handler("receipt"), payments.handler("charge")}})
		time.Sleep(5 * time.Minute)
		email.wantState(breaker.Open)
		payments.wantState(breaker.Open)
		r.send(1, 0, typed("receipt"))
		r.send(1, 0, typed("charge"))
		time.Sleep(5 * time.Minute)
		r.wantAllOnce()
	})
}

func TestLatePoisonTakesTurnsAsTheTrial(t *testing.T) {
	keyedOrNot(t, func(_ *testing.T, r *rig, keys int) {
		email := r.service("email", guard.Config{})
		email.down.Store(true)
		r.send(1, keys)
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(10 * time.Minute)
		r.send(1, 0, poison, keyed("late"))
		email.down.Store(false)
		time.Sleep(2 * time.Minute)
		r.wantAllOnce()
	})
}

func TestABadDeployIsNotChargedWhileItsTripIsBeingStored(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.store.writeTime = 1500 * time.Millisecond
		r.send(20, 20, poison)
		r.start(consumer.Config{Handlers: r.failing(errBad), Concurrency: 1, MaxAttempts: 1})
		time.Sleep(10 * time.Second)
		r.wantShelf(0, 0)
	})
}

type detailedError struct{ cause error }

func (e *detailedError) Error() string { return e.cause.Error() }

func (e *detailedError) Unwrap() error { return e.cause }

func TestANilPointerAsAnErrorIsAFailure(t *testing.T) {
	var broken *detailedError
	for _, err := range []error{broken, fmt.Errorf("send: %w", broken)} {
		virtually(t, func(_ *testing.T, r *rig) {
			r.send(1, 0, poison)
			r.start(consumer.Config{Handlers: r.failing(err)})
			time.Sleep(time.Minute)
			r.wantQuarantined(outbox.ReasonExhausted, 3)
		})
	}
}

func TestPoisonWhoseKeyFillsTheWindowIsStillJudged(t *testing.T) {
	for _, takes := range []time.Duration{0, 10 * time.Second} {
		for _, keys := range []int{2, 10} {
			virtually(t, func(t *testing.T, r *rig) {
				email := r.service("email", guard.Config{})
				h := email.handler("")
				h.Handle = r.handle(func(ctx context.Context, m outbox.Message) error {
					if isPoison(m) {
						time.Sleep(takes)
					}
					return email.call(ctx, m)
				})
				r.send(1, 1, poison)
				r.send(1000, keys)
				r.start(consumer.Config{Handlers: []consumer.Handler{h}, PassQuarantined: true})
				r.trickle(100 * time.Second)
				time.Sleep(time.Second)
				r.wantQuarantined(outbox.ReasonExhausted, 3)
				if r.wantAllInOrder(); email.trips.Load() != 0 || len(r.triesOfFirst()) != 3 {
					t.Errorf("%d trips, %d tries", email.trips.Load(), len(r.triesOfFirst()))
				}
			})
		}
	}
}
