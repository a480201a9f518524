// Package sweeper publishes the messages in a store.
//
// Each topic has a breaker, and within a topic each key flows on its own, so neither one that fails
// nor one that hangs slows the others. Any number of sweepers can share a store. [Sweeper.Run] is for a process that
// stays up, [Sweeper.Drain] for one that doesn't, and [Sweeper.Clear] sends given messages now.
package sweeper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/lease"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/outbox"
)

// Store is what a sweeper needs of a store. One that is also an [outbox.Watcher] gets lower latency.
type Store = outbox.Store

// Sweeper moves messages from a store to a publisher. Only one of Run, Sweep and Drain can be in
// progress at a time; its other methods can be called at any time.
type Sweeper struct {
	store     Store
	publisher outbox.Publisher
	cfg       Config
	breakers  *breaker.Set
	leases    *lease.Keeper
	faults    faultLog
	reporter  *activity.Reporter
	notifier  *notify.Notifier

	breakersElsewhere bool        // in a store of their own
	knowsHolds        atomic.Bool // the breakers have been read at least once
	lookedForOrphans  atomic.Bool

	reservations reservations
	shelf        *shelf
	capacity     *capacity
	quota        quota
	sweeping     atomic.Bool
	pulse        atomic.Pointer[time.Time] // when Run last began a sweep; nil unless it is in progress
	sent, dead   atomic.Int64
	strays       map[string]time.Time // since when no sweeper has taken these topics
	topics       topics
}

// New returns a sweeper, without touching the store. Its error names every setting that is wrong.
func New(store Store, publisher outbox.Publisher, cfg Config) (*Sweeper, error) {
	if store == nil || publisher == nil {
		return nil, errors.New("sweeper: both a store and a publisher are required")
	}
	breakersElsewhere := cfg.Breaker.Store != nil
	cfg, cfgErr := cfg.withDefaults(store)
	reporter := activity.NewReporter(cfg.Breaker.Store, breaker.Name{}, cfg.Logger)
	notifier := notify.New(cfg.Observers, reporter.Observer(), cfg.Logger)
	cfg.Breaker.Hooks = notifier.Hooks(cfg.Breaker.Hooks)
	breakers, breakerErr := breaker.New(cfg.Breaker)
	if err := errors.Join(cfgErr, breakerErr); err != nil {
		return nil, err
	}
	s := &Sweeper{
		store: store, publisher: publisher, cfg: cfg, breakers: breakers, breakersElsewhere: breakersElsewhere,
		faults: faultLog{logger: cfg.Logger}, reporter: reporter, notifier: notifier,
		reservations: reservations{store: store, turn: make(chan struct{}, 1)},
		capacity:     newCapacity(cfg),
		quota:        quota{perSweep: cfg.MaxPerSweep},
		topics:       topics{byName: make(map[string]*topic)},
	}
	s.shelf = &shelf{store: store, batchSize: cfg.BatchSize, interval: cfg.Interval, note: s.faults.note}
	s.leases = lease.NewKeeper(store, cfg.Name, cfg.LeaseTTL, s.faults.report)
	return s, nil
}

// Breakers returns the topics' breakers, to list the tripped ones or to trip, hold and reset them.
func (s *Sweeper) Breakers() *breaker.Set { return s.breakers }

// Stats is what a sweeper has done since it was made.
type Stats struct {
	// Sent is how many messages were confirmed.
	Sent int64
	// DeadLettered is how many were made dead letters.
	DeadLettered int64
	// Fault is an error, usually the store's, that it has met in the last few sweeps and is retrying.
	Fault error
}

// Stats returns the running totals.
func (s *Sweeper) Stats() Stats {
	return Stats{Sent: s.sent.Load(), DeadLettered: s.dead.Load(), Fault: s.faults.within(s.cfg.Interval + s.cfg.LeaseTTL)}
}

// Alive returns an error unless [Sweeper.Run] is in progress and its sweeps keep coming.
// They do so whatever is tripped, and while the store is away.
func (s *Sweeper) Alive() error {
	last := s.pulse.Load()
	if last == nil {
		return errors.New("the sweeper is not running")
	}
	if silent := time.Since(*last); silent > s.cfg.Interval+4*storeTimeout {
		return fmt.Errorf("the sweeper has been stuck for %s", silent.Round(time.Second))
	}
	return nil
}

var errSweeping = errors.New("sweeper: Run, Sweep or Drain is already in progress")

// join checks the store, reads the breakers and the reserved topics, and starts the heartbeat. The caller must leave.
func (s *Sweeper) join(ctx context.Context) error {
	if err := bounded(ctx, s.store.Check); err != nil {
		return err
	}
	// Holds must be known before anything is sent. If they live elsewhere, and that place goes down
	// while the messages' store is up, we go on with those that we have read.
	if s.breakersElsewhere && s.knowsHolds.Load() {
		briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		s.faults.note(ctx, s.breakers.Refresh(briefly))
	} else if err := s.breakers.Refresh(ctx); err != nil {
		return fmt.Errorf("nothing is sent until the holds are known: %w", err)
	}
	s.knowsHolds.Store(true)
	if err := s.reservations.refresh(ctx); err != nil {
		return fmt.Errorf("nothing is sent until the reserved topics are known: %w", err)
	}
	s.forgetUnused()
	return s.leases.Join(ctx)
}

// tick starts a sweep.
func (s *Sweeper) tick(ctx context.Context, now time.Time) {
	s.quota.renew()
	s.forgetUnused()
	s.breakers.Tick(ctx, breaker.Sweep{Time: now, Interval: s.cfg.Interval})
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
