package breaker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

var (
	errDown = errors.New("down")
	orders  = breaker.Topic("orders")
)

// process is a set, with the sweeps that drive it.
type process struct {
	*breaker.Set
	t   *testing.T
	log bytes.Buffer
}

func start(t *testing.T, cfg breaker.Config) *process {
	t.Helper()
	p := &process{t: t}
	cfg.Logger = slog.New(slog.NewTextHandler(&p.log, nil))
	var err error
	if p.Set, err = breaker.New(cfg); err != nil {
		t.Fatal(err)
	}
	p.sweep()
	return p
}

func (p *process) sweep() {
	p.Tick(p.t.Context(), breaker.Sweep{Time: time.Now(), Interval: time.Second})
}

func (p *process) call(results ...error) {
	for _, err := range results {
		p.Report(p.t.Context(), p.Allow(p.t.Context(), orders), err)
	}
}

func (p *process) want(state breaker.State) {
	p.t.Helper()
	if got := p.Status(orders); got.State != state {
		p.t.Fatalf("the breaker is %+v, want %s", got, state)
	}
}

// awaitTrial sweeps once per gap, and returns how many sweeps it took to be allowed a trial.
func (p *process) awaitTrial(gap time.Duration) (int, breaker.Permit) {
	p.t.Helper()
	for sweeps := 1; sweeps <= 4000; sweeps++ {
		time.Sleep(gap)
		p.sweep()
		if permit := p.Allow(p.t.Context(), orders); permit.Trial {
			return sweeps, permit
		}
	}
	p.t.Fatal("no trial came")
	return 0, breaker.Permit{}
}

func newStore() breaker.Store { return memory.NewStore(memory.Config{}) }

func TestAPolicyGivesOneBreakerItsOwnSettings(t *testing.T) {
	for _, mode := range []breaker.Mode{breaker.Shared, breaker.Local} {
		synctest.Test(t, func(t *testing.T) {
			p := start(t, breaker.Config{Mode: mode, Store: newStore(), Policy: func(name breaker.Name) breaker.Policy {
				if name != orders {
					panic("no policy")
				}
				return breaker.Policy{Threshold: 1, Cooldown: 2500 * time.Millisecond, Backoff: breaker.Linear(time.Minute)}
			}})
			other := breaker.Topic("other")
			p.Report(t.Context(), p.Allow(t.Context(), other), errDown)
			if got := p.Status(other).State; got != breaker.Closed {
				t.Errorf("another breaker is %s after one failure", got)
			}

			p.call(errDown)
			first, trial := p.awaitTrial(time.Second)
			p.Report(t.Context(), trial, errDown)
			second, _ := p.awaitTrial(time.Second)
			afterLostTrial, trial := p.awaitTrial(time.Second)
			p.Report(t.Context(), trial, nil)
			if err := p.Trip(t.Context(), orders, "by hand"); err != nil {
				t.Fatal(err)
			}
			afterOrder, _ := p.awaitTrial(time.Second)
			if got := []int{first, second, afterLostTrial, afterOrder}; !slices.Equal(got, []int{3, 5, 3, 3}) {
				t.Errorf("in mode %d the breaks lasted %v sweeps", mode, got)
			}
		})
	}
}

func TestOnlyFailuresInARowTrip(t *testing.T) {
	p := start(t, breaker.Config{})
	p.call(errDown, errDown, nil, errDown, errDown)
	p.want(breaker.Closed)
	p.call(errDown)
	p.want(breaker.Open)
	if tripped := p.Tripped(); len(tripped) != 1 || tripped[0].Name != orders || tripped[0].Cause != "down" {
		t.Errorf("Tripped() = %+v", tripped)
	}
	if !p.Allow(t.Context(), breaker.Topic("other")).Allowed || !p.Allow(t.Context(), breaker.Dependency("orders")).Allowed {
		t.Error("another breaker was affected")
	}
}

func TestTrialComesCooldownCountSweepsAfterTheTrip(t *testing.T) {
	for _, tc := range []struct {
		name string
		cfg  breaker.Config
		gap  time.Duration
		want int
	}{
		{"shared", breaker.Config{Store: newStore()}, time.Second, 10},
		{"shared, with sweeps a little early", breaker.Config{Store: newStore(), CooldownCount: 3}, 999 * time.Millisecond, 3},
		{"shared goes by the clock", breaker.Config{Store: newStore()}, 5 * time.Second, 3},
		{"one sweep", breaker.Config{CooldownCount: 1}, time.Second, 1},
		{"local, with fast sweeps", breaker.Config{Mode: breaker.Local}, time.Millisecond, 10},
		{"local, with slow sweeps", breaker.Config{Mode: breaker.Local, CooldownCount: 4}, time.Hour, 4},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := start(t, tc.cfg)
				go func() {
					time.Sleep(tc.gap / 2) // late in the sweep
					p.call(errDown, errDown, errDown)
				}()
				if got, _ := p.awaitTrial(tc.gap); got != tc.want {
					t.Errorf("the trial came after %d sweeps, want %d", got, tc.want)
				}
			})
		})
	}
}

func TestBreaksGrow(t *testing.T) {
	own := func(trip breaker.Trip) time.Duration {
		return time.Duration(trip.Count*len(trip.Err.Error())) * time.Second
	}
	for name, tc := range map[string]struct {
		backoff     breaker.Backoff
		err         error
		least, most []int
	}{
		"fixed":       {nil, errDown, []int{10, 10, 10, 10}, []int{10, 10, 10, 10}},
		"linear":      {breaker.Linear(35 * time.Second), errDown, []int{10, 20, 30, 35}, []int{10, 20, 30, 35}},
		"exponential": {breaker.Exponential(time.Minute), errDown, []int{7, 15, 30, 45}, []int{10, 20, 40, 60}},
		"own":         {own, errDown, []int{4, 8, 12, 16}, []int{4, 8, 12, 16}},
		"panicking":   {func(breaker.Trip) time.Duration { panic("oops") }, errDown, []int{10}, []int{10}},
		"long wait":   {nil, &outbox.RetryAfterError{Err: errDown, Delay: 90 * time.Second}, []int{90}, []int{90}},
		"short wait":  {nil, &outbox.RetryAfterError{Err: errDown, Delay: time.Second}, []int{10}, []int{10}},
		"absurd wait": {nil, &outbox.RetryAfterError{Err: errDown, Delay: 1e6 * time.Hour}, []int{3600}, []int{3600}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := start(t, breaker.Config{Backoff: tc.backoff, Store: newStore()})
				for range 2 { // closing starts the count again
					p.call(tc.err, tc.err, tc.err)
					for i := range tc.least {
						got, trial := p.awaitTrial(time.Second)
						if got < tc.least[i] || got > tc.most[i] {
							t.Errorf("break %d took %d sweeps, want %d to %d", i+1, got, tc.least[i], tc.most[i])
						}
						p.Report(t.Context(), trial, tc.err)
					}
					_, trial := p.awaitTrial(time.Second)
					p.Report(t.Context(), trial, nil)
					p.want(breaker.Closed)
				}
			})
		})
	}
}

func TestExponentialNeverOverflows(t *testing.T) {
	if got := breaker.Exponential(time.Hour)(breaker.Trip{Count: 5000, Cooldown: time.Second}); got < 45*time.Minute || got > time.Hour {
		t.Errorf("the break is %s", got)
	}
}

func TestAnotherTrialFollowsOneWhoseProcessDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		dying := start(t, breaker.Config{Store: store})
		dying.call(errDown, errDown, errDown)
		dying.awaitTrial(time.Second)
		if got, _ := start(t, breaker.Config{Store: store}).awaitTrial(time.Second); got != 10 {
			t.Errorf("the next trial came after %d sweeps, want 10", got)
		}
	})
}

func TestOperatorsTripLastsForTheSweepersCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore()
		p := start(t, breaker.Config{Store: store, CooldownCount: 25})
		if err := start(t, breaker.Config{Store: store}).Trip(t.Context(), orders, "a drill"); err != nil {
			t.Fatal(err)
		}
		if got, _ := p.awaitTrial(time.Second); got != 25 {
			t.Errorf("the trial came after %d sweeps, want 25", got)
		}
	})
}

func TestAWriterWhoseClockIsAheadDoesNotLengthenTheBreak(t *testing.T) {
	store := newStore()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24 * time.Hour)
		start(t, breaker.Config{Store: store}).call(errDown, errDown, errDown)
	})
	synctest.Test(t, func(t *testing.T) { // each bubble starts at the same time
		if got, _ := start(t, breaker.Config{Store: store}).awaitTrial(time.Second); got != 10 {
			t.Errorf("the trial came after %d sweeps, want 10", got)
		}
	})
}

func TestACallFromBeforeTheTripCannotCloseIt(t *testing.T) {
	p := start(t, breaker.Config{})
	early := p.Allow(t.Context(), orders)
	p.call(errDown, errDown, errDown)
	p.Report(t.Context(), early, nil)
	p.want(breaker.Open)
}

func TestErrorsThatDoNotCount(t *testing.T) {
	errNotMine := errors.New("not mine")
	p := start(t, breaker.Config{Threshold: 1, Counts: func(err error) bool { return !errors.Is(err, errNotMine) }})
	p.call(errNotMine)
	p.want(breaker.Closed)
	p.call(errDown)
	p.want(breaker.Open)
}

func TestHooksAndLogHearEveryTransition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		hook := func(name string) func(context.Context, breaker.Transition) {
			return func(_ context.Context, tr breaker.Transition) {
				heard = append(heard, fmt.Sprint(name, " ", tr.From, ">", tr.To.State, " ", tr.Observed))
				panic("a hook's bug")
			}
		}
		store := newStore()
		p := start(t, breaker.Config{Store: store, Hooks: breaker.Hooks{
			OnOpen: hook("OnOpen"), OnHalfOpen: hook("OnHalfOpen"), OnClose: hook("OnClose"), OnHold: hook("OnHold"),
		}})
		p.call(errDown, errDown, errDown)
		_, trial := p.awaitTrial(time.Second)
		p.Report(t.Context(), trial, nil)
		if err := start(t, breaker.Config{Store: store}).Hold(t.Context(), orders, "maintenance"); err != nil {
			t.Fatal(err)
		}
		p.sweep()

		want := []string{"OnOpen closed>open false", "OnHalfOpen open>half-open false", "OnClose half-open>closed false", "OnHold closed>held true"}
		if !slices.Equal(heard, want) {
			t.Errorf("hooks heard %q, want %q", heard, want)
		}
		for _, line := range []string{
			`"breaker open" topic=orders from=closed cause=down`, `"breaker half-open"`,
			`"breaker closed" topic=orders from=half-open cause="the trial passed"`, "cause=maintenance", "a hook's bug",
		} {
			if !strings.Contains(p.log.String(), line) {
				t.Errorf("the log lacks %s:\n%s", line, &p.log)
			}
		}
	})
}

// lateLister answers a listing only after something else has happened.
type lateLister struct {
	breaker.Store
	meanwhile func()
}

func (s *lateLister) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	records, err := s.Store.ListRecords(ctx, q)
	if s.meanwhile != nil {
		s.meanwhile()
	}
	return records, err
}

func TestAStaleListingDoesNotUndoATransition(t *testing.T) {
	store := &lateLister{Store: newStore()}
	p := start(t, breaker.Config{Store: store})
	store.meanwhile = func() { p.call(errDown, errDown, errDown) }
	p.sweep()
	p.want(breaker.Open)
}

// sluggish answers listings after a delay.
type sluggish struct {
	breaker.Store
	delay atomic.Int64
}

func (s *sluggish) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	select {
	case <-time.After(time.Duration(s.delay.Load())):
		return s.Store.ListRecords(ctx, q)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestAStoreThatHangsHoldsUpOnlyOneSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sluggish{Store: newStore()}
		p := start(t, breaker.Config{Store: store})
		store.delay.Store(int64(time.Hour))
		p.sweep()
		for range 10 {
			began := time.Now()
			if p.sweep(); time.Since(began) > 100*time.Millisecond {
				t.Fatalf("a sweep took %s", time.Since(began))
			}
			time.Sleep(time.Second)
		}

		// It is heard again, though it answers later than those sweeps would wait.
		store.delay.Store(int64(500 * time.Millisecond))
		if err := start(t, breaker.Config{Store: store}).Hold(t.Context(), orders, ""); err != nil {
			t.Fatal(err)
		}
		for range 3 {
			p.sweep()
			time.Sleep(time.Second)
		}
		p.want(breaker.Held)
	})
}

func TestLocalTripsStayLocal(t *testing.T) {
	store := newStore()
	p := start(t, breaker.Config{Store: store, Mode: breaker.Local})
	p.call(errDown, errDown, errDown)
	p.sweep()
	p.want(breaker.Open)
	start(t, breaker.Config{Store: store}).want(breaker.Closed)
}

func TestConfigErrorsNameEachSetting(t *testing.T) {
	_, err := breaker.New(breaker.Config{Mode: 7, Threshold: -1, CooldownCount: -2})
	for _, want := range []string{"Mode is 7", "Threshold is -1", "CooldownCount is -2"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}

func TestALocalBreakerMeasuresRetryAfterByTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, breaker.Config{Mode: breaker.Local, Threshold: 1})
		p.call(&outbox.RetryAfterError{Err: errDown, Delay: 5 * time.Minute})
		if got, _ := p.awaitTrial(time.Minute); got != 5 {
			t.Errorf("the trial came after %d minutes, want 5", got)
		}
	})
}
