// Package circuit is one breaker on the consuming side: a dependency's, or a subscription's own.
// Package breaker counts its failures and keeps its state. This keeps that state fresh with no goroutine,
// makes a success cheap, and remembers enough to tell an outage from a message's fault.
package circuit

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/judge"
)

// Config is complete: its callers have filled in the defaults.
type Config struct {
	Name  breaker.Name
	Store breaker.Store
	// Failures among the last Window calls open it.
	Failures, Window int
	Cooldown         time.Duration
	Backoff          breaker.Backoff
	Manual           bool
	Hooks            breaker.Hooks
	Logger           *slog.Logger
}

// Circuit is safe for concurrent use. It never gives its store a caller's context, which may be
// about to end, or may carry the caller's transaction.
type Circuit struct {
	cfg  Config
	set  *breaker.Set
	sync syncer
	calm atomic.Pointer[Call] // see calm.go

	mu       sync.Mutex
	evidence judge.Evidence
	// failed and opened are the last failure, and the last transition to any state but closed.
	failed, opened judge.Moment
	// answered is when the dependency last answered a call or a probe, while the circuit wasn't calm.
	// silentSince is the first failure after that, or zero.
	answered, silentSince time.Time
	// reporting is how many failures are on their way to the set.
	reporting int
}

// New does no I/O.
func New(cfg Config) (*Circuit, error) {
	c := &Circuit{cfg: cfg, sync: syncer{turn: make(chan struct{}, 1)}}
	var err error
	c.set, err = breaker.NewSingle(cfg.Name, breaker.Config{
		Store: cfg.Store, Logger: cfg.Logger,
		Policy: func(breaker.Name) breaker.Policy {
			return breaker.Policy{Threshold: cfg.Failures, Window: cfg.Window, Cooldown: cfg.Cooldown, Backoff: cfg.Backoff, Manual: cfg.Manual}
		},
		Hooks: breaker.Hooks{
			OnOpen: c.noting(cfg.Hooks.OnOpen), OnHalfOpen: c.noting(cfg.Hooks.OnHalfOpen),
			OnClose: c.noting(cfg.Hooks.OnClose), OnHold: c.noting(cfg.Hooks.OnHold),
		},
	})
	return c, err
}

// noting notes each transition before its hook hears of it.
func (c *Circuit) noting(hook func(context.Context, breaker.Transition)) func(context.Context, breaker.Transition) {
	return func(ctx context.Context, t breaker.Transition) {
		c.mu.Lock()
		c.calm.Store(nil)
		if t.To.State != breaker.Closed {
			c.opened = c.evidence.Now()
		}
		c.mu.Unlock()
		if hook != nil {
			hook(ctx, t)
		}
	}
}

// Order carries out an operator's order, such as [breaker.Set.Hold].
func (c *Circuit) Order(give func(*breaker.Set) error) error {
	err := give(c.set)
	// If another goroutine made the same transition first, its hook may not have run yet.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calm.Store(nil)
	return err
}

// Status is at most about a second old. It also finds out whether the circuit is calm.
func (c *Circuit) Status() breaker.Status {
	if err := c.refresh(); err != nil {
		return breaker.Status{Name: c.cfg.Name, State: breaker.Held, Cause: err.Error()}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.set.Status(c.cfg.Name)
	c.reviewCalm(s.State)
	return s
}

// Due reports whether a circuit in this state would allow a trial now.
func (c *Circuit) Due(s breaker.Status) bool {
	return (s.State == breaker.Open || s.State == breaker.HalfOpen) && !time.Now().Before(c.breakEnd(s))
}

func (c *Circuit) breakEnd(s breaker.Status) time.Time {
	if s.NextTrial.IsZero() {
		return s.Changed.Add(c.cfg.Cooldown)
	}
	return s.NextTrial
}

// RetryAt is when to ask again a circuit that has refused a call in this state.
func (c *Circuit) RetryAt(s breaker.Status) time.Time {
	switch {
	case s.State == breaker.Held:
		return time.Now().Add(c.cfg.Cooldown)
	case s.State == breaker.Open && !c.Due(s):
		return c.breakEnd(s)
	default: // a trial may close it at any moment
		return time.Now().Add(min(c.cfg.Cooldown, time.Second))
	}
}
