// Package breakertest checks that breakers work when they share their state through a store.
// The author of a store, or of any other [breaker.Store], calls [Run] from a test:
//
//	func TestBreakers(t *testing.T) {
//		breakertest.Run(t, func(t *testing.T) breaker.Store { return newEmptyStore(t) })
//	}
package breakertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

// Run runs each case as a subtest of t, on an empty store of its own.
// newStore should release what it opens with t.Cleanup.
func Run(t *testing.T, newStore func(t *testing.T) breaker.Store) {
	t.Helper()
	for _, c := range cases() {
		t.Run(c.name, func(t *testing.T) {
			if err := c.check(t.Context(), newStore(t)); err != nil {
				t.Error(err)
			}
		})
	}
}

type testCase struct {
	name string
	run  func(*fleet)
}

// check returns the verdict as a value, so that the suite itself can be tested.
func (c testCase) check(ctx context.Context, store breaker.Store) error {
	f := &fleet{ctx: ctx, store: store}
	var wg sync.WaitGroup
	wg.Go(func() { c.run(f) })
	wg.Wait()
	return f.verdict
}

// fleet stands for processes that share a store. Their sweeps are an hour apart, so no break ends
// unless a case ends it, and no case depends on how fast the store is.
type fleet struct {
	ctx     context.Context
	store   breaker.Store
	verdict error
	// own counts the transitions that the processes have made, leaving out those they observed.
	own atomic.Int64
}

var errDown = errors.New("the destination is down")

func (f *fleet) require(ok bool, format string, args ...any) {
	if !ok {
		f.verdict = fmt.Errorf(format, args...)
		runtime.Goexit()
	}
}

func (f *fleet) ok(err error) { f.require(err == nil, "a call failed: %w", err) }

// start starts a process.
func (f *fleet) start(cfg breaker.Config) *breaker.Set {
	if cfg.Store == nil {
		cfg.Store = f.store
	}
	count := func(_ context.Context, t breaker.Transition) {
		if !t.Observed {
			f.own.Add(1)
		}
	}
	cfg.Logger, cfg.Hooks = slog.New(slog.DiscardHandler), breaker.Hooks{OnOpen: count, OnHalfOpen: count, OnClose: count, OnHold: count}
	set, err := breaker.New(cfg)
	f.ok(err)
	f.sweep(set)
	return set
}

func (f *fleet) startTen() []*breaker.Set {
	sets := make([]*breaker.Set, 10)
	for i := range sets {
		sets[i] = f.start(breaker.Config{})
	}
	return sets
}

func (f *fleet) sweep(sets ...*breaker.Set) {
	for _, set := range sets {
		set.Tick(f.ctx, breaker.Sweep{Time: time.Now(), Interval: time.Hour})
	}
}

func (f *fleet) trip(set *breaker.Set, name breaker.Name) {
	for range 3 {
		set.Report(f.ctx, set.Allow(f.ctx, name), errDown)
	}
}

// tripBriefly leaves a breaker open in the store, with its break already over.
func (f *fleet) tripBriefly(name breaker.Name) {
	set := f.start(breaker.Config{CooldownCount: 1})
	set.Tick(f.ctx, breaker.Sweep{Time: time.Now(), Interval: time.Millisecond})
	f.trip(set, name)
	time.Sleep(time.Until(set.Status(name).NextTrial))
}

func (f *fleet) want(state breaker.State, name breaker.Name, rule string, sets ...*breaker.Set) {
	f.sweep(sets...)
	for _, set := range sets {
		got := set.Status(name).State
		f.require(got == state, "%s: %q is %s, want %s", rule, name, got, state)
	}
}

// together calls f for every set at once.
func together(sets []*breaker.Set, f func(i int, set *breaker.Set)) {
	var wg sync.WaitGroup
	for i, set := range sets {
		wg.Go(func() { f(i, set) })
	}
	wg.Wait()
}
