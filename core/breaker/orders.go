package breaker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/record"
)

// ErrHeld is the answer to tripping a breaker that is held, since a trip would end by itself.
var ErrHeld = errors.New("it is held: reset it first")

// ErrChanged is the answer to an [Order] whose breaker is no longer as the operator saw it.
var ErrChanged = errors.New("it has changed since it was seen, so nothing was done")

// Order is what an operator wants of a breaker.
type Order struct {
	// To is [Open] for a trip, [Held] for a hold, or [Closed] for a reset.
	To     State
	Reason string
	// If, if set, is the breaker as the operator saw it, of which State and Since count. Should it
	// have been held, tripped or closed since, the order fails with [ErrChanged]. The trials of one
	// outage are no change.
	If *Status
}

// Trip opens a breaker for one cooldown, in every process that shares the store.
func (s *Set) Trip(ctx context.Context, name Name, reason string) error {
	return s.Order(ctx, name, Order{To: Open, Reason: reason})
}

// Hold stops all calls, in every process that shares the store, until [Set.Reset].
func (s *Set) Hold(ctx context.Context, name Name, reason string) error {
	return s.Order(ctx, name, Order{To: Held, Reason: reason})
}

// Reset closes a breaker, in every process that shares the store. It can't reach a trip that
// another process keeps to itself in [Local] mode.
func (s *Set) Reset(ctx context.Context, name Name) error {
	return s.Order(ctx, name, Order{To: Closed})
}

// Order trips, holds or resets a breaker. Unlike a breaker's own transitions, it must reach the store, or fail.
func (s *Set) Order(ctx context.Context, name Name, o Order) error {
	e := event{now: time.Now(), cause: failure.Text(errors.New(o.Reason))}
	var verb string
	switch o.To {
	case Open:
		verb, e.signal = "trip", orderedOpen
	case Held:
		verb, e.signal = "hold", orderedHeld
	case Closed:
		verb, e.signal = "reset", orderedClosed
	default:
		return fmt.Errorf("breaker: an order is for %q, but must be for open, held or closed", o.To)
	}
	apply := s.applyInStore
	if s.cfg.Store == nil {
		apply = s.applyLocally
	}
	t, changed, err := apply(ctx, name, e, o.If)
	if t.Observed = false; changed {
		s.announce(ctx, t)
	}
	if o.To == Open && t.To.State == Held {
		err = ErrHeld
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", verb, name.Name, err)
	}
	return nil
}

func (s *Set) applyLocally(_ context.Context, name Name, e event, seen *Status) (_ Transition, changed bool, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.circuit(name)
	if !c.isAsSeen(seen) {
		return Transition{}, false, ErrChanged
	}
	to, _ := c.next(e)
	t, changed := s.adopt(c, to, 0)
	return t, changed, nil
}

// applyInStore checks and writes one version of the record, so nothing can come between the two.
func (s *Set) applyInStore(ctx context.Context, name Name, e event, seen *Status) (_ Transition, changed bool, _ error) {
	var to Status
	var version int64
	if err := record.Retry(func() error {
		r, err := record.Get[stored](ctx, s.cfg.Store, recordPrefix+name.String())
		if err != nil {
			return err
		}
		if !s.latest(name, r).isAsSeen(seen) {
			return ErrChanged
		}
		var applies bool
		if to, applies = r.Value.status(name).next(e); !applies {
			version = r.Version
			return nil
		}
		version, err = write(ctx, s.cfg.Store, r.Version, to)
		return err
	}); err != nil {
		return Transition{}, false, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	t, changed := s.adopt(s.circuit(name), to, version)
	return t, changed, nil
}

// latest is what a status would show of a breaker, given its record. That is this process's own
// view unless someone else has written since, because a trip in [Local] mode has no record.
func (s *Set) latest(name Name, r record.Of[stored]) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.circuits[name]; c != nil && c.version == r.Version {
		return c.Status
	}
	return r.Value.status(name)
}

// isAsSeen is true of any status if seen is nil. Since tells one outage or hold from the next.
func (s Status) isAsSeen(seen *Status) bool {
	if seen == nil {
		return true
	}
	isTripped := func(state State) bool { return state == Open || state == HalfOpen }
	return s.Since.Equal(seen.Since) && (s.State == seen.State || isTripped(s.State) && isTripped(seen.State))
}
