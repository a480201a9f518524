package consumer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/waits"
)

// gate is where a subscription's messages wait for its breakers, and where one is picked as a trial.
type gate struct {
	mode   Mode
	own    *circuit.Circuit
	routes *routes
	// patience is how long a trial waits for a message that has never failed.
	patience time.Duration
	// state is as of the last review.
	state atomic.Pointer[gateState]

	mu      sync.Mutex
	waiting []*waiter // in the order they came
	trying  bool
	// settleAt is when a message that has failed will do as a trial. It is zero unless one is due.
	settleAt time.Time
}

// gateState sums up the breakers of all routes.
type gateState struct {
	// paused is set while a breaker that stops the subscription is in its break, and no other wants a trial.
	paused bool
	// lacksTrial is set if a breaker wants a trial, and every message in hand has failed before.
	lacksTrial bool
	// needsTrial is set if, besides, that is the subscription's breaker or there is no message to try at all.
	needsTrial bool
	// allDiverted is set if every message would only be parked.
	allDiverted bool
}

func newGate(cfg *Config, own *circuit.Circuit, routes *routes) *gate {
	g := &gate{mode: cfg.WhileOpen, own: own, routes: routes, patience: min(cfg.RetryDelay, time.Second)}
	g.state.Store(new(gateState))
	return g
}

// entry is what a route's breakers allow.
type entry int

const (
	enter entry = iota
	// enterAsTrial means that each is closed or wants a trial, for which one message is picked.
	enterAsTrial
	// divert parks the message, in DeadLetter mode.
	divert
	stay
)

// look says what a message may do now, and with divert, why.
func (g *gate) look(r *route) (entry, *guard.OpenError) {
	e, refusal := g.lookAtBreakers(r)
	if e == enter && g.state.Load().paused {
		return stay, nil // another route's breaker stops the whole subscription
	}
	return e, refusal
}

// isUnpaused reports whether no pause concerns a route's messages, so that they may be parked. The route may be nil.
func (g *gate) isUnpaused(r *route) bool {
	if g.mode == DeadLetter {
		r = nil // its dependencies pause nothing
	}
	return g.allClosed(r)
}

// allClosed reports whether all of a route's breakers are closed. With nil, only the subscription's counts.
func (g *gate) allClosed(r *route) bool {
	e, _ := g.look(cmp.Or(r, new(route)))
	return e == enter
}

func (g *gate) lookAtBreakers(r *route) (e entry, _ *guard.OpenError) {
	switch own := g.own.Status(); {
	case g.own.Due(own):
		e = enterAsTrial
	case own.State != breaker.Closed:
		return stay, nil
	}
	for _, dependency := range r.guards {
		if dependency.Status().State == breaker.Closed {
			continue
		}
		e = enterAsTrial
		if refusal, open := errors.AsType[*guard.OpenError](dependency.Ready()); open && g.mode == Pause {
			return stay, nil
		} else if open {
			return divert, refusal
		}
	}
	return e, nil
}

// isPaused doesn't rely on the last review, since there is none while the consumer isn't running.
func (g *gate) isPaused() (paused bool) {
	for _, r := range g.routes.list() {
		switch e, _ := g.lookAtBreakers(r); e {
		case enterAsTrial:
			return false
		case stay:
			paused = true
		case enter, divert:
		}
	}
	return paused
}

type waiter struct {
	route    *route
	failedAt time.Time
	// released gets true if it has been picked as the trial.
	released chan bool
}

// wait returns once the message should look again. If it is the trial, the caller must end that.
func (g *gate) wait(ctx context.Context, j *job, interrupt <-chan struct{}) (isTrial, ok bool) {
	w := &waiter{route: j.route, failedAt: j.failedAt(), released: make(chan bool, 1)}
	g.mu.Lock()
	g.waiting = append(g.waiting, w)
	g.mu.Unlock()
	select {
	case isTrial = <-w.released:
		return isTrial, true
	case <-ctx.Done():
	case <-j.lost:
	case <-interrupt:
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.remove(w)
	if len(w.released) > 0 && <-w.released { // it was picked at that very moment
		g.trying = false
	}
	return false, false
}

func (g *gate) remove(w *waiter) {
	g.waiting = slices.DeleteFunc(g.waiting, func(other *waiter) bool { return other == w })
}

func (g *gate) endTrial() {
	g.mu.Lock()
	g.trying = false
	g.mu.Unlock()
	g.review()
}

// watch reviews the breakers until ctx ends.
func (g *gate) watch(ctx context.Context) {
	for waits.Sleep(ctx, lookEvery) {
		g.review()
	}
	for _, r := range g.routes.list() {
		r.setClosed(false)
	}
}

// review lets through the messages whose breakers allow it.
func (g *gate) review() {
	routes := g.routes.list()
	entries, counts := make(map[*route]entry, len(routes)), make(map[entry]int)
	for _, r := range routes {
		e, _ := g.lookAtBreakers(r)
		r.setClosed(e == enter)
		entries[r] = e
		counts[e]++
	}
	state := gateState{
		paused:      counts[stay] > 0 && counts[enterAsTrial] == 0,
		allDiverted: counts[divert] == len(routes),
	}

	ownIsDue := g.own.Due(g.own.Status())

	g.mu.Lock()
	defer g.mu.Unlock()
	var candidates []*waiter
	g.waiting = slices.DeleteFunc(g.waiting, func(w *waiter) bool {
		e := entries[w.route]
		if e == enterAsTrial {
			candidates = append(candidates, w)
		}
		goes := e == divert || e == enter && !state.paused
		if goes {
			w.released <- false
		}
		return goes
	})
	if counts[enterAsTrial] == 0 {
		g.settleAt = time.Time{}
	} else if !g.trying {
		state.lacksTrial = g.pickTrial(candidates)
		state.needsTrial = state.lacksTrial && (ownIsDue || len(candidates) == 0)
	}
	g.state.Store(&state)
}

// pickTrial keeps a bad message from being every trial. It takes the newest that has never failed,
// since a run of bad ones may lie ahead of that. If there is none, it waits a moment for one to arrive, here or
// in another process, and then takes the one that failed longest ago. It reports whether it would like more to choose from.
func (g *gate) pickTrial(candidates []*waiter) (lacksOne bool) {
	if g.settleAt.IsZero() {
		g.settleAt = time.Now().Add(g.patience/2 + rand.N(g.patience/2))
	}
	if len(candidates) == 0 {
		return true
	}
	slices.Reverse(candidates)
	best := slices.MinFunc(candidates, func(a, b *waiter) int { return a.failedAt.Compare(b.failedAt) })
	lacksOne = !best.failedAt.IsZero()
	if !lacksOne || !time.Now().Before(g.settleAt) {
		g.remove(best)
		g.trying = true
		best.released <- true
	}
	return lacksOne
}
