// Package guard puts a circuit breaker around the calls to one dependency, such as an email service.
//
//	email, err := guard.New("email", store, guard.Config{})
//	err = email.Do(ctx, func(ctx context.Context) error { return mailer.Send(ctx, receipt) })
//
// It works by itself, and a consumer whose handler declares it also pauses while it is open.
package guard

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/internal/setting"
)

// Guard is the breaker of one dependency. It is safe for concurrent use: make one in each process,
// and give it to every handler and consumer that calls the dependency.
type Guard struct {
	name     breaker.Name
	cfg      Config
	circuit  *circuit.Circuit
	reporter *activity.Reporter
	notifier *notify.Notifier
	// whole is the guard of the dependency as a whole: this one, unless this is a message type's.
	whole *Guard
	types map[string]*Guard
	// probed is when a probe of the closed breaker last began.
	probed atomic.Pointer[time.Time]
}

// New returns a guard, without touching the store. Processes that use one name and one store share
// the breaker within a second, and it survives their restart. With a nil store it does neither.
func New(name string, store breaker.Store, cfg Config) (*Guard, error) {
	g, err := build(name, store, cfg)
	if err != nil {
		return nil, err
	}
	g.types = make(map[string]*Guard, len(cfg.Types))
	for messageType, policy := range cfg.Types {
		own, err := build(name+"/"+messageType, store, cfg.with(policy))
		if err != nil {
			return nil, err
		}
		own.whole, g.types[messageType] = g, own
	}
	return g, nil
}

func build(name string, store breaker.Store, cfg Config) (*Guard, error) {
	cfg, err := cfg.withDefaults()
	if err := errors.Join(setting.Name("the name", name), err); err != nil {
		return nil, fmt.Errorf("guard %.64q: %w", name, err)
	}
	g := &Guard{name: breaker.Dependency(name), cfg: cfg}
	g.whole = g
	g.reporter = activity.NewReporter(store, g.name, cfg.Logger)
	g.notifier = notify.New(cfg.Observers, g.reporter.Observer(), cfg.Logger)
	failures, calls := cfg.window()
	g.circuit, err = circuit.New(circuit.Config{
		Name: g.name, Store: store, Failures: failures, Window: calls,
		Cooldown: cfg.Cooldown, Backoff: cfg.Backoff, Manual: cfg.Manual, Hooks: g.notifier.Hooks(cfg.Hooks), Logger: cfg.Logger,
	})
	return g, err
}

// For returns the guard of a message type that is in [Config.Types], and g for any other.
func (g *Guard) For(messageType string) *Guard {
	if own := g.types[messageType]; own != nil {
		return own
	}
	return g
}

// Status describes the breaker.
func (g *Guard) Status() breaker.Status {
	if g.whole != g {
		if s := g.whole.Status(); s.State == breaker.Held {
			return s
		}
	}
	return g.circuit.Status()
}

// Ready returns an [*OpenError] unless the breaker is closed, or is waiting for a call to be its trial.
func (g *Guard) Ready() error {
	if s := g.Status(); s.State != breaker.Closed && (g.cfg.Probe != nil || !g.circuit.Due(s)) {
		return g.refusal(s)
	}
	return nil
}

// Trip opens the breaker for one break, in every process that shares it.
func (g *Guard) Trip(ctx context.Context, reason string) error {
	return g.circuit.Order(func(s *breaker.Set) error { return s.Trip(ctx, g.name, reason) })
}

// Hold stops all calls, in every process that shares the breaker, until [Guard.Reset].
func (g *Guard) Hold(ctx context.Context, reason string) error {
	return g.circuit.Order(func(s *breaker.Set) error { return s.Hold(ctx, g.name, reason) })
}

// Reset closes the breaker, in every process that shares it.
func (g *Guard) Reset(ctx context.Context) error {
	return g.circuit.Order(func(s *breaker.Set) error { return s.Reset(ctx, g.name) })
}

// OpenError is the answer to a call that a breaker did not allow.
type OpenError struct {
	Status breaker.Status
	// RetryAt is the end of the break. While the breaker is held or a trial is running, it is only
	// a good time to ask again. It is always in the future.
	RetryAt time.Time
}

func (e *OpenError) Error() string {
	return fmt.Sprintf("the breaker of %q is %s: %s", e.Status.Name.Name, e.Status.State, e.Status.Cause)
}

func (g *Guard) refusal(s breaker.Status) *OpenError {
	return &OpenError{Status: s, RetryAt: g.circuit.RetryAt(s)}
}
