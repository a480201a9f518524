package breaker_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// unsteady is a store whose writes, while it is shaken, fail before or after they take effect.
type unsteady struct {
	breaker.Store
	dice   *rand.Rand
	shaken bool
}

func (s *unsteady) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	return s.write(func() error { return s.Store.SwapRecord(ctx, r) })
}

func (s *unsteady) DeleteRecord(ctx context.Context, r outbox.DeleteRequest) error {
	return s.write(func() error { return s.Store.DeleteRecord(ctx, r) })
}

func (s *unsteady) write(apply func() error) error {
	if !s.shaken || s.dice.IntN(2) == 0 {
		return apply()
	}
	if s.dice.IntN(2) == 0 {
		_ = apply() // nobody hears the answer
	}
	return errDown
}

// fleet is three processes that share one breaker, and act on it at random.
type fleet struct {
	t         *testing.T
	seed      uint64
	store     *unsteady
	processes [3]*process
	// trials has when each was allowed.
	trials []time.Time
}

// forAllFleets needs trials to have been allowed, or the walks never got far.
func forAllFleets(t *testing.T, property func(f *fleet)) {
	trials := 0
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			f := &fleet{t: t, seed: seed, store: &unsteady{Store: newStore(), dice: rand.New(rand.NewPCG(seed, 0))}}
			for i := range f.processes {
				f.restart(i)
			}
			property(f)
			trials += len(f.trials)
		})
	}
	if trials == 0 {
		t.Fatal("no walk came to a trial")
	}
}

const fleetCooldown = 3

func (f *fleet) restart(i int) {
	f.processes[i] = start(f.t, breaker.Config{Store: f.store, Threshold: 2, CooldownCount: fleetCooldown})
}

// walk makes calls whose results are drawn from those given, and loses some of the reports.
func (f *fleet) walk(results ...error) {
	dice := f.store.dice
	for range 80 {
		time.Sleep(time.Nanosecond) // a process knows its own write by its time, which real clocks never share
		i := dice.IntN(len(f.processes))
		switch p := f.processes[i]; dice.IntN(10) {
		case 0:
			f.restart(i)
		case 1, 2, 3:
			time.Sleep(time.Second)
			p.sweep()
		default:
			permit := p.Allow(f.t.Context(), orders)
			if permit.Trial {
				f.trials = append(f.trials, time.Now())
			}
			if dice.IntN(5) > 0 {
				p.Report(f.t.Context(), permit, results[dice.IntN(len(results))])
			}
		}
	}
}

// settle steadies the store, and returns the state on which all must then agree.
func (f *fleet) settle() breaker.State {
	f.store.shaken = false
	for range 2 {
		for _, p := range f.processes {
			p.sweep()
		}
	}
	stored := start(f.t, breaker.Config{Store: f.store}).Status(orders)
	for i, p := range f.processes {
		if got := p.Status(orders); got.State != stored.State || got.Trips != stored.Trips {
			f.t.Fatalf("seed %d: process %d has %+v, and the store %+v", f.seed, i, got, stored)
		}
	}
	return stored.State
}

func TestAFleetAllowsOneTrialInEachBreak(t *testing.T) {
	forAllFleets(t, func(f *fleet) {
		f.walk(errDown)
		for i := 1; i < len(f.trials); i++ {
			if gap := f.trials[i].Sub(f.trials[i-1]).Round(time.Millisecond); gap < fleetCooldown*time.Second {
				f.t.Fatalf("seed %d: trial %d came %s after the one before", f.seed, i, gap)
			}
		}
	})
}

func TestAFleetAgreesAndRecoversAfterWritesInDoubt(t *testing.T) {
	forAllFleets(t, func(f *fleet) {
		f.store.shaken = true
		f.walk(errDown, errDown, nil)
		f.settle()
		time.Sleep(fleetCooldown * time.Second)
		f.processes[0].call(nil)
		if state := f.settle(); state != breaker.Closed {
			f.t.Fatalf("seed %d: it is %s after a break and a success", f.seed, state)
		}
	})
}

func TestNothingThatAFleetDoesEndsAHold(t *testing.T) {
	forAllFleets(t, func(f *fleet) {
		f.store.shaken = true
		f.walk(errDown, errDown, nil)
		if err := start(f.t, breaker.Config{Store: f.store.Store}).Hold(f.t.Context(), orders, "maintenance"); err != nil {
			f.t.Fatal(err)
		}
		f.walk(errDown, nil)
		if state := f.settle(); state != breaker.Held {
			f.t.Fatalf("seed %d: it is %s", f.seed, state)
		}
	})
}
