package sweeper_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func (r *rig) reserve(topic string) {
	r.t.Helper()
	r.ok(reserved.Reserve(r.t.Context(), r.store, topic, "worker"))
}

func TestAReservedTopicIsLeftAloneUntilItIsReleased(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.reserve("jobs")
		refs := r.add("jobs", 2, 0)
		r.add("orders", 1, 0)

		r.ok(r.sweeper(sweeper.Config{}).Sweep(t.Context()))
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.wantCleared(r.sweeper(sweeper.Config{}), false, refs, sweeper.Held, sweeper.Held)
		r.wantCleared(r.sweeper(sweeper.Config{}), true, refs, sweeper.Held, sweeper.Held)
		r.run(r.sweeper(sweeper.Config{}))
		r.add("jobs", 1, 0) // with a hint
		wait(time.Minute)
		r.wantWhole("orders")
		r.wantArrived("jobs", 0)
		r.wantStatus("jobs", breaker.Closed, 3, 0)

		r.ok(reserved.Release(t.Context(), r.store, "jobs"))
		wait(5 * time.Second)
		r.wantWhole("jobs")
	})
}

func TestABusyTopicStopsOnceItIsReserved(t *testing.T) {
	for name, call := range map[string]func(*sweeper.Sweeper, context.Context) error{
		"Run": (*sweeper.Sweeper).Run, "Sweep": (*sweeper.Sweeper).Sweep, "Drain": (*sweeper.Sweeper).Drain,
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.delay("jobs", 100*time.Millisecond)
				r.add("jobs", 1000, 1)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				time.AfterFunc(2500*time.Millisecond, func() { r.reserve("jobs") })
				r.ok(call(r.sweeper(sweeper.Config{Interval: time.Second}), ctx))

				attempts := r.attemptsOn("jobs")
				if last := attempts[len(attempts)-1].at; last > 4*time.Second {
					t.Errorf("the last send was at %s", last)
				}
				r.wantStatus("jobs", breaker.Closed, 1000-len(attempts), 0)
			})
		})
	}
}

type withoutRoutes struct{ outbox.Publisher }

func (withoutRoutes) Route(string) (outbox.Route, bool) { return outbox.Route{}, false }

func TestAReservedTopicNeedsNoRoute(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.reserve("early")
		for _, topic := range []string{"early", "late", "held"} {
			r.add(topic, 1, 0)
		}
		r.run(r.sweeperOn(r.store, withoutRoutes{r}, sweeper.Config{Interval: time.Second}))
		wait(30 * time.Second)
		r.wantStatus("early", breaker.Closed, 1, 0)
		r.wantStatus("late", breaker.Open, 1, 0)

		r.ok(r.admin.Hold(t.Context(), breaker.Topic("held"), ""))
		r.reserve("late")
		r.reserve("held")
		wait(2 * time.Second)
		r.wantStatus("late", breaker.Closed, 1, 0)
		r.wantStatus("held", breaker.Held, 1, 0)
	})
}

// hiddenReservations fails to list the reserved topics while hidden is set.
type hiddenReservations struct {
	*memory.Store
	hidden atomic.Bool
}

func (s *hiddenReservations) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	if s.hidden.Load() && strings.HasPrefix(q.Prefix, "reserved") {
		return nil, errors.New("timeout")
	}
	return s.Store.ListRecords(ctx, q)
}

func TestNothingIsSentUntilTheReservedTopicsAreKnown(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		store := &hiddenReservations{Store: r.store}
		store.hidden.Store(true)
		s := r.sweeperOn(store, r, sweeper.Config{})
		r.run(s)
		if _, err := s.Clear(t.Context(), r.add("orders", 1, 0), sweeper.ClearOptions{}); err == nil {
			t.Error("Clear returned no error")
		}
		wait(time.Minute)
		r.wantArrived("orders", 0)

		store.hidden.Store(false)
		wait(2 * time.Second)
		r.wantWhole("orders")
	})
}

func TestATopicThatIsReservedJustBeforeItsFirstMessageIsLeftAlone(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.run(r.sweeper(sweeper.Config{}))
		wait(1500 * time.Millisecond)
		r.reserve("jobs")
		r.add("jobs", 1, 0) // whose hint comes before the next sweep
		wait(time.Minute)
		r.wantArrived("jobs", 0)
	})
}
