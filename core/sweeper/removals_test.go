package sweeper_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// swallowing is a store on which one method reports success and does nothing, until it is mended.
type swallowing struct {
	outbox.Store
	method string
	mended atomic.Bool
	calls  atomic.Int64
}

// errStorm ends a loop that takes no virtual time, and so would hang the test.
var errStorm = errors.New("too many calls")

func swallow(s *swallowing, method string, claimed int, call func() (int, error)) (int, error) {
	switch {
	case method != s.method || s.mended.Load():
		return call()
	case s.calls.Add(1) > 200:
		return 0, errStorm
	default:
		return claimed, nil
	}
}

func (s *swallowing) Ack(ctx context.Context, r outbox.AckRequest) error {
	_, err := swallow(s, "Ack", 0, func() (int, error) { return 0, s.Store.Ack(ctx, r) })
	return err
}

func (s *swallowing) Shelve(ctx context.Context, r outbox.ShelveRequest) (int, error) {
	return swallow(s, "Shelve", 0, func() (int, error) { return s.Store.Shelve(ctx, r) })
}

// Requeue even claims to have moved them all.
func (s *swallowing) Requeue(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	return swallow(s, "Requeue", len(r.Slots), func() (int, error) { return s.Store.Requeue(ctx, r) })
}

func (s *swallowing) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	return swallow(s, "Discard", 0, func() (int, error) { return s.Store.Discard(ctx, r) })
}

func wantNotRemoved(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "look for a trigger") {
		t.Errorf("%s is %v, want an error that says why", what, err)
	}
}

// removalCase is a way in which messages leave the queue.
type removalCase struct {
	method string
	cfg    sweeper.Config
	delay  time.Duration
	answer outbox.Result
	// attempts is how often each message is sent, and dead whether it ends as a dead letter.
	attempts int
	dead     bool
}

func removalCases() map[string]removalCase {
	return map[string]removalCase{
		"acknowledged": {method: "Ack", answer: confirmed, attempts: 1},
		"retained":     {method: "Shelve", answer: confirmed, attempts: 1, cfg: sweeper.Config{Retain: time.Hour}},
		"unsendable":   {method: "Shelve", answer: outbox.Result{Outcome: outbox.Unsendable, Err: errors.New("too large")}, attempts: 1, dead: true},
		"expired":      {method: "Shelve", dead: true, cfg: sweeper.Config{MaxAge: time.Second}},
		"scheduled":    {method: "Shelve", delay: time.Hour},
	}
}

func (c removalCase) prepare(r *rig) (*swallowing, *sweeper.Sweeper) {
	for range 3 {
		r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now().Add(c.delay)})
	}
	r.answer("orders", c.answer)
	wait(2 * time.Second)
	store := &swallowing{Store: r.store, method: c.method}
	return store, r.sweeperOn(store, r, c.cfg)
}

func TestMessagesThatTheStoreDoesNotRemoveAreNotSentAgain(t *testing.T) {
	for name, c := range removalCases() {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				store, s := c.prepare(r)
				r.run(s)
				wait(time.Minute)
				wantNotRemoved(t, "the fault", s.Stats().Fault)
				if calls := store.calls.Load(); calls > 70 {
					t.Errorf("the store had %d calls in a minute", calls)
				}

				store.mended.Store(true)
				wait(10 * time.Second)
				dead := 0
				if c.dead {
					dead = 3
				}
				r.wantStatus("orders", breaker.Closed, 0, dead)
				if sends, stats := len(r.attemptsOn("orders")), s.Stats(); sends != 3*c.attempts || stats.Fault != nil || stats.DeadLettered != int64(dead) {
					t.Errorf("after %d sends, the stats are %+v", sends, stats)
				}
			})
		})
	}
}

func TestDrainFailsIfTheStoreDoesNotRemoveMessages(t *testing.T) {
	for name, c := range removalCases() {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				_, s := c.prepare(r)
				wantNotRemoved(t, "the first result", s.Drain(t.Context()))
				wantNotRemoved(t, "the second result", s.Drain(t.Context()))
				if sends := len(r.attemptsOn("orders")); sends != 3*c.attempts {
					t.Errorf("there were %d sends", sends)
				}
			})
		})
	}
}

func TestClearDoesNotMakeASweeperForgetWhatWasNotRemoved(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		_, s := removalCases()["acknowledged"].prepare(r)
		r.run(s)
		for range 5 {
			wait(time.Second)
			_, err := s.Clear(t.Context(), r.add("orders", 1, 0), sweeper.ClearOptions{})
			r.ok(err)
		}
		wait(time.Minute)
		r.wantArrived("orders", 8)
	})
}

func TestClearFailsIfTheStoreDoesNotShelveAScheduledMessage(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		refs := r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now().Add(time.Hour)})
		s := r.sweeperOn(&swallowing{Store: r.store, method: "Shelve"}, r, sweeper.Config{})
		_, err := s.Clear(t.Context(), refs, sweeper.ClearOptions{})
		wantNotRemoved(t, "the result", err)
	})
}

func TestMessagesThatTheStoreDoesNotReleaseArePostponedAndFailADrain(t *testing.T) {
	for _, due := range []int{3, 10} { // less than a page, and a whole one
		virtually(t, func(t *testing.T, r *rig) {
			r.stickyShelf(due, 0)
			r.add("other", 1, 0)
			store := &swallowing{Store: r.store, method: "Requeue"}
			s := r.sweeperOn(store, r, sweeper.Config{BatchSize: 10})
			wantNotRemoved(t, "the result", s.Drain(t.Context()))
			r.wantWhole("other")

			r.run(s)
			wait(10 * time.Minute)
			wantNotRemoved(t, "the error on the shelf", errors.New(r.shelved(outbox.Scheduled)[0].LastError))
			if calls := store.calls.Load(); calls > 40 {
				t.Errorf("the store had %d calls in ten minutes", calls)
			}
			store.mended.Store(true)
			wait(time.Minute + 5*time.Second)
			r.wantWhole("orders")
		})
	}
}

func TestRetainedMessagesThatTheStoreDoesNotDeleteFailADrain(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 10, 0)
		s := r.sweeperOn(&swallowing{Store: r.store, method: "Discard"}, r, sweeper.Config{BatchSize: 10, Retain: time.Minute})
		r.ok(s.Drain(t.Context()))
		wait(time.Hour)
		wantNotRemoved(t, "the result", s.Drain(t.Context()))
	})
}

// overtaken is a store on which another sweeper always removes the messages first.
type overtaken struct{ outbox.Store }

func (s overtaken) Shelve(ctx context.Context, r outbox.ShelveRequest) (int, error) {
	_, err := s.Store.Shelve(ctx, r)
	return 0, err
}

func (s overtaken) Requeue(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	_, err := s.Store.Requeue(ctx, r)
	return 0, err
}

func TestRemovingNothingIsNormalIfAnotherSweeperWasQuicker(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.stickyShelf(25, 0)
		s := r.sweeperOn(overtaken{r.store}, r, sweeper.Config{BatchSize: 10, Retain: time.Hour})
		r.ok(s.Drain(t.Context()))
		r.ok(s.Stats().Fault)
		r.wantWhole("orders")
	})
}
