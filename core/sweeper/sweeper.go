// Package sweeper publishes the messages in a store.
//
// Each topic with work drains on its own, behind its own breaker, so one that fails or hangs doesn't
// slow the others. Any number of sweepers can share a store. [Sweeper.Run] is for a process that
// stays up, [Sweeper.Drain] for one that doesn't, and [Sweeper.Clear] sends given messages now.
package sweeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/failure"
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

	fast, slow *budget
	quota      quota
	sweeping   atomic.Bool
	pulse      atomic.Pointer[time.Time] // when Run last began a sweep; nil unless it is in progress
	sent, dead atomic.Int64
	strays     map[string]time.Time // since when no sweeper has taken these topics

	mu     sync.Mutex
	topics map[string]*topic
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
		fast:   newBudget(cfg.Concurrency, cfg.MaxMemory/2).chargeForLarge(),
		slow:   newBudget(cfg.SlowConcurrency, cfg.MaxMemory/2),
		quota:  quota{perSweep: cfg.MaxPerSweep},
		topics: make(map[string]*topic),
	}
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

// join checks the store, reads the breakers and starts the heartbeat. The caller must leave.
func (s *Sweeper) join(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	// Holds must be known before anything is sent. If they live elsewhere, and that place goes down
	// while the messages' store is up, we go on with those that we have read.
	if s.breakersElsewhere && s.knowsHolds.Load() {
		briefly, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		s.note(ctx, s.breakers.Refresh(briefly))
	} else if err := s.breakers.Refresh(ctx); err != nil {
		return fmt.Errorf("nothing is sent until the holds are known: %w", err)
	}
	s.knowsHolds.Store(true)
	s.forgetUnused()
	return s.leases.Join(ctx)
}

// tick starts a sweep.
func (s *Sweeper) tick(ctx context.Context, now time.Time) {
	s.quota.renew()
	s.forgetUnused()
	s.breakers.Tick(ctx, breaker.Sweep{Time: now, Interval: s.cfg.Interval})
}

// survey sorts the topics that need attention by whether this sweeper can route them.
func (s *Sweeper) survey(ctx context.Context) (mine, unroutable []string, err error) {
	listCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	topics, err := s.store.Topics(listCtx, outbox.TopicsQuery{})
	if err != nil {
		return nil, nil, fmt.Errorf("list topics: %w", err)
	}
	for _, name := range topics {
		if s.routes(name) {
			mine = append(mine, name)
		} else {
			unroutable = append(unroutable, name)
		}
	}
	s.quota.share(len(mine))
	s.tripStrays(ctx, unroutable)

	// An open breaker needs its trial even when nothing is left to send, or it would never close.
	listed := setOf(topics)
	for _, status := range s.breakers.Tripped() {
		if name := status.Name; name.Kind == breaker.KindTopic && status.State != breaker.Held && !listed[name.Name] {
			if s.routes(name.Name) {
				mine = append(mine, name.Name)
			} else if status.Cause == errStray.Error() {
				s.breakers.Report(ctx, s.breakers.Allow(ctx, name), nil)
			}
		}
	}
	return mine, unroutable, nil
}

var errStray = fmt.Errorf("%w on any running sweeper", outbox.ErrNoRoute)

// tripStrays counts a failure against each topic that we can't route and that, for a lease's
// length, no other sweeper has taken either.
func (s *Sweeper) tripStrays(ctx context.Context, unroutable []string) {
	strays := make(map[string]time.Time)
	for _, name := range unroutable {
		if s.leases.Foreign(name) {
			continue
		}
		since, ok := s.strays[name]
		if !ok {
			since = time.Now()
		}
		strays[name] = since
		// Its trial is for a sweeper that has the route.
		if topic := breaker.Topic(name); time.Since(since) >= s.cfg.LeaseTTL && s.breakers.Status(topic).State == breaker.Closed {
			s.breakers.Report(ctx, s.breakers.Allow(ctx, topic), errStray)
		}
	}
	s.strays = strays
}

func (s *Sweeper) routes(name string) bool {
	_, ok := s.route(name)
	return ok
}

func (s *Sweeper) route(name string) (route outbox.Route, ok bool) {
	if err := failure.Catch(func() error { route, ok = s.publisher.Route(name); return nil }); err != nil {
		s.faults.report(fmt.Errorf("route topic %q: %w", name, err))
	}
	return route, ok
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
