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

// Trip opens a breaker for one cooldown, in every process that shares the store.
func (s *Set) Trip(ctx context.Context, name Name, reason string) error {
	if err := s.order(ctx, name, orderedOpen, reason); err != nil {
		return fmt.Errorf("trip %q: %w", name.Name, err)
	}
	return nil
}

// Hold stops all calls, in every process that shares the store, until [Set.Reset].
func (s *Set) Hold(ctx context.Context, name Name, reason string) error {
	if err := s.order(ctx, name, orderedHeld, reason); err != nil {
		return fmt.Errorf("hold %q: %w", name.Name, err)
	}
	return nil
}

// Reset closes a breaker, in every process that shares the store. It can't reach a trip that
// another process keeps to itself in [Local] mode.
func (s *Set) Reset(ctx context.Context, name Name) error {
	if err := s.order(ctx, name, orderedClosed, ""); err != nil {
		return fmt.Errorf("reset %q: %w", name.Name, err)
	}
	return nil
}

// order differs from a breaker's own transitions in that it must reach the store, or fail.
func (s *Set) order(ctx context.Context, name Name, what signal, reason string) error {
	e := event{signal: what, now: time.Now(), cause: failure.Text(errors.New(reason))}
	var to Status
	var version int64
	if s.cfg.Store == nil {
		to, _ = s.Status(name).next(e)
	} else if err := record.Retry(func() error {
		r, err := record.Get[stored](ctx, s.cfg.Store, recordPrefix+name.String())
		if err != nil {
			return err
		}
		var changed bool
		if to, changed = r.Value.status(name).next(e); !changed {
			version = r.Version
			return nil
		}
		version, err = write(ctx, s.cfg.Store, r.Version, to)
		return err
	}); err != nil {
		return err
	}

	s.mu.Lock()
	t, changed := s.adopt(s.circuit(name), to, version)
	s.mu.Unlock()
	if t.Observed = false; changed {
		s.announce(ctx, t)
	}
	if what == orderedOpen && to.State == Held {
		return ErrHeld
	}
	return nil
}
