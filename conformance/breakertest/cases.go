package breakertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

func cases() []testCase {
	return []testCase{
		{"a trip reaches every process and survives a restart", tripIsShared},
		{"ten processes that fail together trip once", tripHappensOnce},
		{"ten processes cool down no faster than one", cooldownIsShared},
		{"ten processes send one trial between them", oneTrial},
		{"a failed trial opens it again for all", failedTrial},
		{"only an operator ends a hold", holdOutlastsTrial},
		{"orders reach processes in every mode", ordersInEveryMode},
		{"names compare as bytes", namesAreBytes},
		{"only transitions are written", onlyTransitionsAreWritten},
		{"without the store it goes on locally and catches up", outage},
	}
}

func orders() breaker.Name { return breaker.Topic("orders") }

func tripIsShared(f *fleet) {
	a, b := f.start(breaker.Config{}), f.start(breaker.Config{})
	f.trip(a, orders())
	restarted := f.start(breaker.Config{})
	f.want(breaker.Open, orders(), "a trip is shared", a, b, restarted)
	f.require(!b.Allow(f.ctx, orders()).Allowed, "an open breaker allowed a call")
	got, want := restarted.Status(orders()), a.Status(orders())
	f.require(got.Cause == errDown.Error() && got.Trips == 1 && got.NextTrial.Equal(want.NextTrial),
		"a trip is stored whole: got %+v, want %+v", got, want)
}

func tripHappensOnce(f *fleet) {
	sets := f.startTen()
	together(sets, func(_ int, set *breaker.Set) { f.trip(set, orders()) })
	f.want(breaker.Open, orders(), "a trip is shared", sets...)
	f.require(f.own.Load() == 1, "one process makes each transition, but %d did", f.own.Load())
}

func cooldownIsShared(f *fleet) {
	sets := f.startTen()
	f.trip(sets[0], orders())
	deadline := sets[0].Status(orders()).NextTrial
	for range 3 { // thirty sweeps in all, against a cooldown of ten
		f.sweep(sets...)
	}
	for _, set := range sets {
		f.require(!set.Allow(f.ctx, orders()).Allowed && set.Status(orders()).NextTrial.Equal(deadline),
			"the deadline is shared: got %+v, want it to stay %s", set.Status(orders()), deadline)
	}
}

// claimTrial lets ten processes race for a trial, and returns them with the winner first.
func claimTrial(f *fleet) ([]*breaker.Set, breaker.Permit) {
	f.tripBriefly(orders())
	sets := f.startTen()
	permits := make([]breaker.Permit, len(sets))
	together(sets, func(i int, set *breaker.Set) { permits[i] = set.Allow(f.ctx, orders()) })
	winner := slices.IndexFunc(permits, func(p breaker.Permit) bool { return p.Allowed })
	granted := slices.DeleteFunc(permits, func(p breaker.Permit) bool { return !p.Allowed })
	f.require(len(granted) == 1 && granted[0].Trial, "one trial is allowed, but got %+v", granted)
	sets[0], sets[winner] = sets[winner], sets[0]
	return sets, granted[0]
}

func oneTrial(f *fleet) {
	sets, trial := claimTrial(f)
	f.want(breaker.HalfOpen, orders(), "a trial is shared", sets...)
	sets[0].Report(f.ctx, trial, nil)
	f.want(breaker.Closed, orders(), "closing is shared", sets...)
	left, err := f.store.ListRecords(f.ctx, outbox.RecordsQuery{})
	f.ok(err)
	f.require(len(left) == 0, "a closed breaker has no record, but there are %d", len(left))
}

func failedTrial(f *fleet) {
	sets, trial := claimTrial(f)
	sets[0].Report(f.ctx, trial, errDown)
	f.want(breaker.Open, orders(), "a failed trial is shared", sets...)
	f.require(sets[1].Status(orders()).Trips == 2, "trips are counted across processes: got %+v", sets[1].Status(orders()))
}

func holdOutlastsTrial(f *fleet) {
	sets, trial := claimTrial(f)
	operator := f.start(breaker.Config{})
	f.ok(operator.Hold(f.ctx, orders(), "maintenance"))
	sets[0].Report(f.ctx, trial, nil) // it has not heard of the hold
	f.want(breaker.Held, orders(), "a trial can't end a hold", sets...)
	err := operator.Trip(f.ctx, orders(), "")
	f.require(errors.Is(err, breaker.ErrHeld), "a trip can't end a hold: got %v", err)
	f.ok(operator.Reset(f.ctx, orders()))
	f.want(breaker.Closed, orders(), "a reset is shared", sets...)
}

func ordersInEveryMode(f *fleet) {
	operator := f.start(breaker.Config{})
	sets := []*breaker.Set{f.start(breaker.Config{}), f.start(breaker.Config{Mode: breaker.Local}), f.start(breaker.Config{Mode: breaker.Off})}
	f.ok(operator.Trip(f.ctx, orders(), "a drill"))
	f.want(breaker.Open, orders(), "a trip is shared", sets...)
	f.ok(operator.Hold(f.ctx, orders(), "maintenance"))
	f.want(breaker.Held, orders(), "a hold is shared", sets...)
	f.ok(operator.Reset(f.ctx, orders()))
	f.want(breaker.Closed, orders(), "a reset is shared", sets...)
}

func namesAreBytes(f *fleet) {
	tripped := []breaker.Name{breaker.Topic("a"), breaker.Topic("a/b%_*'\\é🔥"), breaker.Dependency(strings.Repeat("n", outbox.MaxNameBytes))}
	a := f.start(breaker.Config{})
	for _, name := range tripped {
		f.trip(a, name)
	}
	others := []breaker.Name{breaker.Topic("A"), breaker.Topic("a "), breaker.Dependency("a")}
	for _, name := range others {
		f.ok(a.Hold(f.ctx, name, ""))
	}
	b := f.start(breaker.Config{})
	for i := range tripped {
		f.want(breaker.Open, tripped[i], "names are kept apart", b)
		f.want(breaker.Held, others[i], "names are kept apart", b)
	}
}

func onlyTransitionsAreWritten(f *fleet) {
	store := &tap{Store: f.store}
	set := f.start(breaker.Config{Store: store})
	for range 100 {
		for _, err := range []error{errDown, errDown, nil} {
			set.Report(f.ctx, set.Allow(f.ctx, orders()), err)
		}
	}
	f.trip(set, orders())
	f.want(breaker.Open, orders(), "three failures trip", set)
	f.require(store.writes.Load() == 1, "one transition took %d writes", store.writes.Load())
}

func outage(f *fleet) {
	store := &tap{Store: f.store}
	cutOff, other := f.start(breaker.Config{Store: store}), f.start(breaker.Config{})
	store.down.Store(true)
	f.trip(cutOff, orders())
	f.want(breaker.Open, orders(), "breaking goes on locally", cutOff)
	f.want(breaker.Closed, orders(), "nothing was written", other)
	f.require(cutOff.Hold(f.ctx, orders(), "") != nil, "an order that didn't reach the store must fail")
	store.down.Store(false)
	f.want(breaker.Open, orders(), "the store catches up", cutOff, other)
}

// tap counts the writes to a store, and can cut it off.
type tap struct {
	breaker.Store
	writes atomic.Int64
	down   atomic.Bool
}

var errCutOff = errors.New("the store is cut off")

func (t *tap) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	if t.down.Load() {
		return nil, errCutOff
	}
	return t.Store.ListRecords(ctx, q)
}

func (t *tap) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	if t.down.Load() {
		return errCutOff
	}
	t.writes.Add(1)
	return t.Store.SwapRecord(ctx, r)
}
