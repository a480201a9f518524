package sweeper_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// freezer stops a sweeper's every call to the store and the broker, as a paused process would.
type freezer struct {
	*rig
	frozen atomic.Bool
	thawed chan struct{}
	sends  atomic.Int64
}

func (f *freezer) pause() {
	if f.frozen.Load() {
		<-f.thawed
	}
}

func (f *freezer) Publish(ctx context.Context, batch outbox.Batch) []outbox.Result {
	f.sends.Add(1)
	time.Sleep(10 * ms)
	f.pause()
	return f.rig.Publish(context.WithoutCancel(ctx), batch)
}

func TestAFrozenOwnerIsReplacedAndStopsWhenItResumes(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.delay("orders", 100*ms)
		r.add("orders", 1000, 5)
		f := &freezer{rig: r, thawed: make(chan struct{})}
		r.run(r.sweeperOn(hooked{r.store, func(context.Context, string, string) error { f.pause(); return nil }}, f, sweeper.Config{Name: "first"}))
		wait(400 * ms)
		r.run(r.sweeper(sweeper.Config{Name: "second"}))
		wait(1605 * ms) // just after a heartbeat, and in the middle of a batch
		f.frozen.Store(true)
		wait(10 * time.Second)
		if owner := r.status("orders").Owner; owner != "second" {
			t.Fatalf("ten seconds on, the owner is %q", owner)
		}

		sends := f.sends.Load()
		close(f.thawed)
		wait(time.Minute)
		if f.sends.Load() != sends {
			t.Errorf("the first owner sent %d more times", f.sends.Load()-sends)
		}
		if got, duplicates := r.arrivals("orders"); got != 1000 || duplicates > 15 {
			t.Errorf("%d arrived, with %d duplicates; want all, and no more than a batch twice", got, duplicates)
		}
	})
}

func TestAnOwnerThatCannotRenewStopsInMidBatch(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.delay("orders", 10*ms)
		r.add("orders", 100, 1)
		r.run(r.sweeperOn(hooked{r.store, func(_ context.Context, method, _ string) error {
			if method == "SwapRecord" && time.Since(r.began) > 0 {
				return errors.New("cut off")
			}
			return nil
		}}, r, sweeper.Config{LeaseTTL: 120 * ms}))
		wait(5 * time.Second)
		r.wantArrived("orders", 12)
	})
}

func TestAStoppedSweeperFinishesItsSendsAndHandsOverAtOnce(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.delay("orders", 300*ms)
		r.add("orders", 100, 2)
		stop := r.run(r.sweeper(sweeper.Config{Name: "first"}))
		r.run(r.sweeper(sweeper.Config{Name: "second"}))
		wait(2 * time.Second)
		stop()
		wait(time.Second)
		if owner := r.status("orders").Owner; owner != "second" {
			t.Fatalf("the owner is %q", owner)
		}
		wait(15 * time.Second)
		r.wantWhole("orders")
		if got := len(r.attemptsOn("orders")); got != 100 {
			t.Errorf("100 messages took %d attempts", got)
		}
	})
}

func TestShutdownCancelsAfterTheGracePeriodAndChargesNothing(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.delay("orders", forever)
		r.add("orders", 10, 10)
		strict := neverOpens(t)
		strict.Threshold = 1
		r.run(r.sweeper(sweeper.Config{Breaker: strict}))()
		if took := time.Since(r.began); took != 5*time.Second {
			t.Errorf("stopping took %s", took)
		}
		if records, err := r.store.ListRecords(t.Context(), outbox.RecordsQuery{}); err != nil || len(records) != 0 {
			t.Errorf("it left %d records (%v)", len(records), err)
		}
	})
}

func TestALateSweeperGetsItsShareWithoutDuplicates(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		for i := range 9 {
			r.delay(fmt.Sprint(i), 50*ms)
			r.add(fmt.Sprint(i), 600, 2)
		}
		for _, name := range []string{"a", "b", "c"} {
			r.run(r.sweeper(sweeper.Config{Name: name}))
			wait(4 * time.Second)
		}
		shares := make(map[string]int)
		for i := range 9 {
			shares[r.status(fmt.Sprint(i)).Owner]++
		}
		if shares["a"] < 2 || shares["b"] < 2 || shares["c"] < 2 {
			t.Errorf("the shares are %v", shares)
		}
		wait(10 * time.Second)
		for i := range 9 {
			r.wantWhole(fmt.Sprint(i))
		}
	})
}

func TestIdleCostDoesNotGrowWithTheTopicsSeen(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		for i := range 500 {
			r.add(fmt.Sprint(i), 1, 0)
		}
		var calls atomic.Int64
		r.run(r.sweeperOn(hooked{r.store, func(context.Context, string, string) error { calls.Add(1); return nil }}, r, sweeper.Config{}))
		wait(10 * time.Second)
		r.wantWhole("499")
		calls.Store(0)
		if wait(time.Minute); calls.Load() > 5*60 {
			t.Errorf("an idle minute took %d calls", calls.Load())
		}
		wait(5 * time.Minute) // for its traffic to be forgotten
		if records, err := r.store.ListRecords(t.Context(), outbox.RecordsQuery{}); err != nil || len(records) != 1 {
			t.Errorf("there are %d records (%v), want only the heartbeat", len(records), err)
		}
	})
}

func TestASweeperOutlastsItsStoreWithoutDuplicatesOrTrips(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.delay("orders", 70*ms)
		r.add("orders", 1000, 10)
		r.run(r.sweeperOn(hooked{r.store, func(context.Context, string, string) error {
			if time.Since(r.began)%(20*time.Second) < 17*time.Second { // from the very start
				return errors.New("connection refused")
			}
			return nil
		}}, r, sweeper.Config{Breaker: neverOpens(t)}))
		wait(2 * time.Minute)
		r.wantWhole("orders")
	})
}

// busyHolder runs a sweeper with ten seconds of work, and returns the switch that cuts it off.
func (r *rig) busyHolder() *atomic.Bool {
	var dead atomic.Bool
	r.delay("orders", 100*ms)
	r.add("orders", 100, 1)
	r.run(r.sweeperOn(hooked{r.store, func(context.Context, string, string) error {
		if dead.Load() {
			return errors.New("killed")
		}
		return nil
	}}, r, sweeper.Config{}))
	return &dead
}

func TestDrainTakesOverFromALiveOrADeadHolder(t *testing.T) {
	for _, dies := range []bool{false, true} {
		virtually(t, func(t *testing.T, r *rig) {
			dead := r.busyHolder()
			wait(time.Second)
			dead.Store(dies)
			s := r.sweeper(sweeper.Config{})
			r.ok(s.Drain(t.Context()))
			if got, duplicates := r.arrivals("orders"); got != 100 || s.Stats().Sent == 0 || !dies && duplicates > 0 {
				t.Errorf("%d arrived and %d twice, with Drain sending %d", got, duplicates, s.Stats().Sent)
			}
		})
	}
}

func TestSweepOutlastsADeadHolderAndLeavesALiveOneAlone(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		dead := r.busyHolder()
		for _, dies := range []bool{false, true} {
			dead.Store(dies)
			s := r.sweeper(sweeper.Config{})
			if r.ok(s.Sweep(t.Context())); (s.Stats().Sent > 0) != dies {
				t.Errorf("with the holder dead %t, it sent %d", dies, s.Stats().Sent)
			}
		}
	})
}

func TestALongDrainServesNewTopicsAndHandsOver(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.delay("slow", 500*ms)
		r.add("slow", 600, 1)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { _ = r.sweeper(sweeper.Config{}).Drain(t.Context()) })
		wait(1500 * ms)
		r.add("new", 1, 0)
		wait(time.Second)
		r.wantWhole("new")

		r.wantCleared(r.sweeper(sweeper.Config{}), false, r.add("slow", 1, 1), sweeper.Blocked)
		if took := time.Since(r.began); took > 5*time.Second {
			t.Errorf("Clear returned after %s", took)
		}
	})
}

func TestALeaseHandedToSomeoneWhoNoLongerWantsItIsFreed(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.run(r.sweeperOn(r.store, outbox.Router{Exact: map[string]outbox.Publisher{"orders": r}}, sweeper.Config{}))
		r.delay("orders", 400*ms)
		r.delay("other", forever)
		app, other := r.sweeper(sweeper.Config{Timeout: time.Minute}), r.add("other", 1, 0)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { _, _ = app.Clear(t.Context(), other, sweeper.ClearOptions{}) }) // keeps its heartbeat going

		refs := r.add("orders", 1, 0)
		wait(10 * ms)
		r.wantCleared(app, false, refs, sweeper.Gone)
		wait(2 * time.Second)
		r.add("orders", 10, 0)
		wait(5 * time.Second)
		r.wantWhole("orders")
	})
}

// lateRelease makes the first release of a lease time out, and take effect ten seconds later.
type lateRelease struct {
	outbox.Store
	begun *atomic.Bool
}

func (s lateRelease) DeleteRecord(ctx context.Context, r outbox.DeleteRequest) error {
	if r.Name == "lease/0/orders" && !s.begun.Swap(true) {
		time.AfterFunc(10*time.Second, func() { _ = s.Store.DeleteRecord(context.Background(), r) })
		return context.DeadlineExceeded
	}
	return s.Store.DeleteRecord(ctx, r)
}

func TestAReleaseThatLandsLateMakesNoSecondHolder(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.delay("orders", 100*ms)
		r.add("orders", 1, 1)
		store := lateRelease{r.store, new(atomic.Bool)}
		r.run(r.sweeperOn(store, r, sweeper.Config{}))
		for !store.begun.Load() {
			wait(100 * ms)
		}
		r.add("orders", 300, 1)
		wait(time.Second)
		r.run(r.sweeper(sweeper.Config{}))
		wait(time.Minute)
		r.wantWhole("orders")
	})
}

func TestDrainEndsAfterAFailedTrial(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 10, 10)
		r.answer("orders", http503)
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.wantStatus("orders", breaker.Open, 10, 0)

		// Each trial hangs for longer than the cooldown, and meanwhile the other sweeper asks for the topic.
		r.delay("orders", forever)
		wait(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				if err := r.sweeper(sweeper.Config{}).Drain(ctx); err != nil {
					t.Errorf("Drain: %v", err)
				}
			})
		}
		both.Wait()
	})
}

func TestATrialThatIsUnderWayAtAHandoverStillCounts(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.add("orders", 20, 20)
		r.answer("orders", http503)
		r.run(r.sweeper(sweeper.Config{}))
		wait(5 * time.Second)
		r.delay("orders", 3*time.Second)
		for r.status("orders").Breaker != breaker.HalfOpen {
			wait(10 * ms)
		}
		wait(300 * ms)
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.wantWhole("orders")
	})
}
