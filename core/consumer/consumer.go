// Package consumer hands a subscription's messages to handlers, and survives the outage of what
// those call. When a dependency's breaker opens, the consumer pauses, keeps every message, and goes
// on by itself once a trial has passed. A message that fails by its own fault is retried, and then
// quarantined for an operator. Meanwhile it is parked in the store, where the later messages of its
// key wait behind it, so that order holds and other keys go on.
//
//	email, err := guard.New("email", store, guard.Config{})
//	c, err := consumer.New(store, source, consumer.Config{
//		Name: "receipts",
//		Handlers: []consumer.Handler{
//			{Type: "order.paid", Calls: []*guard.Guard{email}, Handle: consumer.JSON(sendReceipt)},
//		},
//	})
//	err = c.Run(ctx)
package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// lookEvery is how often whatever waits for a breaker looks at it.
	lookEvery = 50 * time.Millisecond
	// callTimeout bounds one call to a store or broker.
	callTimeout = 15 * time.Second
)

// Store is the part of an [outbox.Store] that a consumer needs.
type Store interface {
	outbox.Shelf
	outbox.Records
	Check(ctx context.Context) error
}

// FromStore returns a source that reads a topic straight from the outbox, with no broker. Processes
// that read it under one name share it by key.
//
// From a consumer's first run on, the topic is reserved for it: sweepers leave the topic alone, even
// while that consumer is down, and no other subscription can read it. Package admin can reserve it
// sooner, and release it.
func FromStore(store outbox.Store, topic string) outbox.Source {
	return local.Source{Store: store, Topic: topic}
}

// Consumer reads one subscription. Any number of processes can run one with the same name.
type Consumer struct {
	parts    *parts
	source   outbox.Source
	reporter *activity.Reporter
	running  atomic.Bool
}

// parts is what a consumer is made of, from which each session takes what it needs.
type parts struct {
	cfg   *Config
	log   *slog.Logger
	store Store
	lot   parking.Lot
	own   *circuit.Circuit // the subscription's breaker

	routes   *routes
	gate     *gate
	runner   *runner
	parker   *parker
	revisits *revisits
	faults   *faults
	counts   *counts
}

// New returns a consumer, without touching the store or the source. The store keeps parked messages and
// the subscription's breaker. It may be nil if [Config.DeadLetters] is set.
func New(store Store, source outbox.Source, cfg Config) (*Consumer, error) {
	cfg, err := cfg.withDefaults(store, source)
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	b, log := cfg.Breaker, cfg.Logger.With("subscription", cfg.Name)
	reporter := activity.NewReporter(b.Store, breaker.Subscription(cfg.Name), log)
	notifier := notify.New(cfg.Observers, reporter.Observer(), log)
	own, err := circuit.New(circuit.Config{
		Name: breaker.Subscription(cfg.Name), Store: b.Store, Failures: b.Threshold,
		Cooldown: b.Cooldown, Backoff: b.Backoff, Manual: b.Manual, Hooks: notifier.Hooks(b.Hooks), Logger: cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	parts := assemble(&cfg, log, store, own, notifier)
	_, parts.revisits.fromStore = source.(local.Source)
	return &Consumer{parts: parts, source: source, reporter: reporter}, nil
}

func assemble(cfg *Config, log *slog.Logger, store Store, own *circuit.Circuit, notifier *notify.Notifier) *parts {
	lot, routes, faults, counts := parking.Lot{Shelf: store, Subscription: cfg.Name}, newRoutes(cfg), &faults{log: log}, new(counts)
	var box letterbox = storeBox{lot}
	if cfg.DeadLetters != nil {
		box = brokerBox{DeadLetters: *cfg.DeadLetters, subscription: cfg.Name}
	}
	gate := newGate(cfg, own, routes)
	runner := &runner{
		cfg: cfg, log: log, own: own, gate: gate, judge: judge{cfg}, orders: store, notifier: notifier, counts: counts, handlers: newGoroutines(),
		expiries: &expiries{orders: make(chan expirer, len(cfg.Handlers)), log: log}, seats: semaphore.NewWeighted(int64(cfg.Concurrency)),
	}
	parker := &parker{
		cfg: cfg, log: log, box: box, own: own, orders: store, notifier: notifier, faults: faults, counts: counts,
		calls: semaphore.NewWeighted(callsAtOnce),
	}
	revisits := &revisits{
		cfg: cfg, lot: lot, gate: gate, faults: faults,
		poll: make(chan struct{}, 1), freed: make(chan struct{}, 1), visiting: make(map[string]bool),
	}
	revisits.visitor = &visitor{cfg: cfg, lot: lot, routes: routes, runner: runner, parker: parker, faults: faults, revisits: revisits}
	return &parts{
		cfg: cfg, log: log, store: store, lot: lot, own: own,
		routes: routes, gate: gate, runner: runner, parker: parker, revisits: revisits, faults: faults, counts: counts,
	}
}

var errRunning = errors.New("consumer: it is running already")

// Run consumes until ctx ends, and then returns nil once each message has finished or gone back to
// its source. It waits out a store or broker that is down. It fails only for an unusable schema, or
// for a topic in the store that another subscription reads.
func (c *Consumer) Run(ctx context.Context) error {
	if c.running.Swap(true) {
		return errRunning
	}
	defer c.running.Store(false)
	if err := c.awaitStore(ctx); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	p := c.parts
	// The breakers may have a store of their own. Without a look at it, an operator's hold would go unseen.
	p.faults.persist(ctx, "read the breakers", p.own.Load)
	// Each start uses up one of the broker's deliveries, so it waits until messages could be parked.
	p.parker.awaitLetterbox(ctx)
	p.gate.review()

	defer c.reporter.Flush(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { c.reporter.Run(ctx) })
	for _, g := range p.routes.guards() {
		wg.Go(func() { _ = g.Run(ctx) })
	}
	wg.Go(func() { p.gate.watch(ctx) })
	wg.Go(func() { p.runner.expiries.run(ctx) })
	wg.Go(func() { p.serve(ctx, feed{name: "messages", source: c.source}) })
	if letters := p.cfg.DeadLetters; letters != nil {
		wg.Go(func() { p.serve(ctx, feed{name: "dead letters", source: letters.Source, letters: true}) })
	} else {
		wg.Go(func() { p.revisits.run(ctx) })
	}
	wg.Wait()
	return nil
}

// awaitStore keeps a consumer that was stopped from starting, just because its store is away.
func (c *Consumer) awaitStore(ctx context.Context) (hopeless error) {
	c.parts.faults.persist(ctx, "reach the store", func(ctx context.Context) error {
		err := c.checkStore(ctx)
		if source, ok := c.source.(local.Source); ok && err == nil {
			err = source.Reserve(ctx, c.Name())
		}
		if errors.Is(err, outbox.ErrSchema) || errors.Is(err, reserved.ErrTaken) {
			hopeless, err = err, nil
		}
		return err
	})
	return hopeless
}

func (c *Consumer) checkStore(ctx context.Context) error {
	if c.parts.store == nil {
		return nil
	}
	err := c.parts.store.Check(ctx)
	if outbox.RisksOnly(err, outbox.RiskOrder) {
		return nil // that is the order of the outbox's queue, which a source checks for itself if it reads that
	}
	return err
}

// Name is the subscription's.
func (c *Consumer) Name() string { return c.parts.cfg.Name }

// Alive returns an error unless [Consumer.Run] is in progress. One that is paused is alive.
func (c *Consumer) Alive() error {
	if !c.running.Load() {
		return fmt.Errorf("the consumer of %q is not running", c.Name())
	}
	return nil
}

// Stats is what a consumer has done since it was made, and how it is doing.
type Stats struct {
	Handled, Failed int64
	// DeadLettered is how many were parked to be tried later. It counts a message once, however often its retries fail.
	DeadLettered, Quarantined, Skipped int64
	// Paused is set while a breaker keeps it from taking messages.
	Paused bool
	// Fault is why it can't receive, acknowledge or park a message, or nil if it can.
	Fault error
}

type counts struct {
	handled, failed, deadLettered, quarantined, skipped atomic.Int64
	// fruitless is how many messages failures have parked since the last success.
	fruitless atomic.Int64
}

func (n *counts) succeeded() {
	n.handled.Add(1)
	n.fruitless.Store(0)
}

// Stats is safe to call at any time.
func (c *Consumer) Stats() Stats {
	n := c.parts.counts
	return Stats{
		Handled: n.handled.Load(), Failed: n.failed.Load(),
		DeadLettered: n.deadLettered.Load(), Quarantined: n.quarantined.Load(), Skipped: n.skipped.Load(),
		Paused: c.parts.gate.isPaused(), Fault: c.parts.faults.joined(),
	}
}

// bounded calls a store or a broker, whose panic must not end the process.
func bounded(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return failure.Catch(func() error { return f(ctx) })
}
