package sweeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

// topic is a sweeper's state for one topic, kept while a worker or a Clear is using it, and for a
// while longer if there is anything to remember.
type topic struct {
	*Sweeper
	name   string
	limits Limits
	log    *slog.Logger

	// The sweeper's mutex guards these. A user stays a reference while it gives the lease back.
	users, references int
	left              time.Time

	// turn guards the rest, and is held for a whole batch. That is what keeps one message per key in flight.
	turn      chan struct{}
	suspects  suspects
	version   int64 // of the topic's trouble record
	loaded    time.Time
	confirmed []outbox.Handle // not yet acknowledged
	ackFailed bool            // for some of those
	condemned []outbox.Move   // not yet shelved
	removed   removals        // and not yet seen to be gone
	trial     breaker.Permit  // granted, and not yet decided
	probed    bool            // in that trial
	fruitless int             // batches in a row that achieved nothing
	isSlow    bool            // its last send took over slowAfter
	notBefore time.Time       // when the rate limit allows the next batch
}

// enter returns a topic's state. The caller must leave it.
func (s *Sweeper) enter(name string) *topic {
	limits := s.limitsOf(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.topics[name]
	if t == nil {
		t = &topic{Sweeper: s, name: name, limits: limits, log: s.cfg.Logger.With("topic", name), turn: make(chan struct{}, 1)}
		s.topics[name] = t
	}
	t.users++
	t.references++
	return t
}

// leave gives the lease back, if nobody else is using the topic.
func (t *topic) leave(life lifetime, s *slot) error {
	t.mu.Lock()
	t.users--
	last := t.users == 0
	t.mu.Unlock()

	var err error
	if last && t.lock(life.settle, s) {
		ctx, cancel := context.WithTimeout(life.settle, storeTimeout)
		err = errors.Join(t.settle(ctx), t.leases.Release(ctx, t.name))
		cancel()
		t.unlock()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.references--
	t.left = time.Now()
	if t.references == 0 && !t.remembers() {
		delete(t.topics, t.name)
	}
	return t.wrap(err)
}

func (s *Sweeper) limitsOf(name string) (limits Limits) {
	if s.cfg.Limits != nil {
		if err := failure.Catch(func() error { limits = s.cfg.Limits(name); return nil }); err != nil {
			s.faults.report(fmt.Errorf("limits of topic %q: %w", name, err))
		}
	}
	if limits.InFlight <= 0 {
		route, _ := s.route(name)
		limits.InFlight = route.InFlight
	}
	if limits.InFlight <= 0 || limits.InFlight > s.cfg.BatchSize {
		limits.InFlight = s.cfg.BatchSize
	}
	if limits.Timeout <= 0 {
		limits.Timeout = s.cfg.Timeout
	}
	return limits
}

// lock gives the slot up if it has to wait, since the holder may be waiting for one.
func (t *topic) lock(ctx context.Context, s *slot) bool {
	select {
	case t.turn <- struct{}{}:
		return true
	default:
		s.release()
	}
	select {
	case t.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t *topic) unlock() { <-t.turn }

func (t *topic) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %q: %w", t.name, err)
}

func (t *topic) state() breaker.State { return t.breakers.Status(breaker.Topic(t.name)).State }

// own readies the topic for a batch, and reports false if its lease is not to be had.
func (t *topic) own(life lifetime) (bool, error) {
	if err := t.settle(life.settle); err != nil {
		return false, err
	}
	held, wanted := t.leases.Holds(t.name), t.leases.Wanted(t.name)
	if held && !wanted && !t.stale() {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(life.work, storeTimeout)
	defer cancel()
	if wanted {
		return false, t.leases.Release(ctx, t.name)
	}
	if !held {
		t.loaded, t.trial = time.Time{}, breaker.Permit{}
		if ok, err := t.leases.Acquire(ctx, t.name); !ok {
			return false, err
		}
	}
	return true, t.load(ctx)
}

// stale reports whether to read the trouble record: on taking the lease, and then once a sweep
// while there are suspects that an operator might skip.
func (t *topic) stale() bool {
	return t.loaded.IsZero() || t.version != 0 && time.Since(t.loaded) >= t.cfg.Interval/2
}

func (t *topic) load(ctx context.Context) error {
	r, err := trouble.Load(ctx, t.store, t.name)
	if err != nil {
		return err
	}
	switch {
	case r.Version == t.version:
	case t.loaded.IsZero():
		t.suspects.restore(r.Value)
	default:
		t.suspects.recheck()
	}
	t.version, t.loaded = r.Version, time.Now()
	return nil
}
