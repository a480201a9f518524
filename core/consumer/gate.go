package consumer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/circuit"
)

// gate is where a route's messages wait for its breakers, and where one is picked as their trial.
type gate struct {
	own      *circuit.Circuit
	guards   []*guard.Guard
	mode     Mode
	patience time.Duration

	mu       sync.Mutex
	waiting  []*waiter
	scouting bool
	// settleAt is when a message that has failed before will do as a trial. It is zero unless one is due.
	settleAt time.Time
	clock    stopwatch
}

func newGate(cfg Config, own *circuit.Circuit, guards []*guard.Guard) *gate {
	return &gate{own: own, guards: guards, mode: cfg.WhileOpen, patience: min(cfg.RetryDelay, time.Second)}
}

// position is what all of a gate's breakers allow, from the most to the least.
type position int

const (
	flowing position = iota
	// trialDue means that each is closed, or wants a trial.
	trialDue
	// diverted means that messages become dead letters.
	diverted
	shut
)

// view is a gate's position, and the cause if it is diverted.
type view struct {
	position position
	cause    *guard.OpenError
	// ownClosed is set if the subscription's breaker is.
	ownClosed bool
}

func (g *gate) look() view {
	own := g.own.Status()
	v := view{ownClosed: own.State == breaker.Closed}
	switch {
	case g.own.Due(own):
		v.position = trialDue
	case !v.ownClosed:
		return view{position: shut}
	}
	for _, dependency := range g.guards {
		if dependency.Status().State == breaker.Closed {
			continue
		}
		v.position = trialDue
		if cause, open := errors.AsType[*guard.OpenError](dependency.Ready()); open && g.mode == Pause {
			return view{position: shut}
		} else if open {
			return view{position: diverted, cause: cause}
		}
	}
	return v
}

type waiter struct {
	failedAt time.Time
	// released gets the view under which it may go: with trialDue, as the scout.
	released chan view
}

func (g *gate) join(failedAt time.Time) *waiter {
	w := &waiter{failedAt: failedAt, released: make(chan view, 1)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, w)
	return w
}

// leave is for a waiter that gives up, and may have been picked at that very moment.
func (g *gate) leave(w *waiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other *waiter) bool { return other == w })
	if len(w.released) > 0 && (<-w.released).position == trialDue {
		g.scouting = false
	}
}

func (g *gate) scoutReturned() {
	g.mu.Lock()
	g.scouting = false
	g.mu.Unlock()
	g.review()
}

func (g *gate) review() {
	v := g.look()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.clock.set(v.position == flowing)
	if v.position != trialDue {
		g.settleAt = time.Time{}
	}
	switch v.position {
	case flowing, diverted:
		for _, w := range g.waiting {
			w.released <- v
		}
		g.waiting = nil
	case trialDue:
		g.pickScout(v)
	case shut:
	}
}

// pickScout lets messages take turns. One that has failed before waits a moment,
// for a better one to arrive or to be picked by another gate or process, so that a poison message
// can't be the trial every time.
func (g *gate) pickScout(v view) {
	if g.settleAt.IsZero() {
		g.settleAt = time.Now().Add(g.patience/2 + rand.N(g.patience/2))
	}
	if g.scouting || len(g.waiting) == 0 {
		return
	}
	best := slices.MinFunc(g.waiting, func(a, b *waiter) int { return a.failedAt.Compare(b.failedAt) })
	if !best.failedAt.IsZero() && time.Now().Before(g.settleAt) {
		return
	}
	g.waiting = slices.DeleteFunc(g.waiting, func(w *waiter) bool { return w == best })
	g.scouting = true
	best.released <- v
}

type demand int

const (
	wantsMore demand = iota
	// wantsScout has a trial due, and only messages that have failed. It outweighs another gate's pause.
	wantsScout
	indifferent
	wantsPause
)

func (g *gate) demand() demand {
	v := g.look()
	g.mu.Lock()
	defer g.mu.Unlock()
	hasScout := g.scouting || slices.ContainsFunc(g.waiting, func(w *waiter) bool { return w.failedAt.IsZero() })
	switch {
	case v.position == trialDue && !hasScout && len(g.waiting) > 0:
		return wantsScout
	case v.position == flowing, v.position == trialDue && !hasScout:
		return wantsMore
	case v.position == diverted, g.mode == DeadLetter && v.ownClosed:
		return indifferent
	default:
		return wantsPause
	}
}

func (g *gate) restart() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.clock = stopwatch{}
}

// age is for how long the gate has been seen to flow since then.
func (g *gate) age(since time.Time) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.clock.since(since)
}
