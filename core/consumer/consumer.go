// Package consumer hands a subscription's messages to handlers, and survives the outage of what
// those call. When a dependency's breaker opens, the consumer pauses, keeps every message, and goes
// on by itself once a trial has passed. A message that fails by its own fault is retried, and then
// quarantined for an operator.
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

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/notify"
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

// Consumer reads one subscription. Any number of processes can run one with the same name.
type Consumer struct {
	cfg     Config
	log     *slog.Logger
	store   Store
	source  outbox.Source
	letters letterbox
	own     *circuit.Circuit // the subscription's breaker
	routes  *routes

	reporter *activity.Reporter
	notifier *notify.Notifier

	running  atomic.Bool
	slots    chan struct{} // one for each handler that is running
	doubting atomic.Int64  // the jobs that wait for a verdict
	expiries chan expirer
	ledger   ledger
	faults   faults
	counts   counts
}

// New returns a consumer, without touching the store or the source. The store keeps dead letters and
// the subscription's breaker. It may be nil if [Config.DeadLetters] is set.
func New(store Store, source outbox.Source, cfg Config) (*Consumer, error) {
	cfg, err := cfg.withDefaults(store)
	if source == nil {
		err = errors.Join(errors.New("a source is required"), err)
	}
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c := &Consumer{
		cfg: cfg, log: cfg.Logger.With("subscription", cfg.Name), store: store, source: source,
		slots: make(chan struct{}, cfg.Concurrency), expiries: make(chan expirer, len(cfg.Handlers)),
	}
	if cfg.DeadLetters != nil {
		c.letters = brokerBox{DeadLetters: *cfg.DeadLetters, subscription: cfg.Name}
	} else {
		c.letters = newShelfBox(store, cfg.Name, min(cfg.RetryDelay, time.Second))
	}
	b := cfg.Breaker
	c.reporter = activity.NewReporter(b.Store, breaker.Subscription(cfg.Name), c.log)
	c.notifier = notify.New(cfg.Observers, c.reporter.Observer(), c.log)
	c.own, err = circuit.New(circuit.Config{
		Name: breaker.Subscription(cfg.Name), Store: b.Store, Failures: b.Threshold, Window: b.Threshold,
		Cooldown: b.Cooldown, Backoff: b.Backoff, Manual: b.Manual, Hooks: c.notifier.Hooks(b.Hooks), Logger: cfg.Logger,
	})
	c.routes = newRoutes(cfg, c.own)
	return c, err
}

// Run consumes until ctx ends, and then returns nil once each message has finished or gone back to
// the broker. It waits out a store or broker that is down, and fails only for an unusable schema.
func (c *Consumer) Run(ctx context.Context) error {
	if c.running.Swap(true) {
		return errors.New("consumer: it is running already")
	}
	defer c.running.Store(false)
	if err := c.awaitStore(ctx); err != nil {
		return fmt.Errorf("consumer: %w", err)
	}
	// The breakers may have a store of their own. Without a look at it, an operator's hold would go unseen.
	c.persist(ctx, "read the breakers", c.own.Load)

	defer c.reporter.Flush(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { c.reporter.Run(ctx) })
	for _, g := range c.routes.guards() {
		wg.Go(func() { _ = g.Run(ctx) })
	}
	wg.Go(func() { c.routes.watch(ctx) })
	wg.Go(func() { c.expireInboxes(ctx) })
	wg.Go(func() {
		c.serve(ctx, feed{name: "messages", source: c.source, wanted: c.routes.wantMessages, fromBroker: true})
	})
	wg.Go(func() {
		c.serve(ctx, feed{name: "dead letters", source: c.letters, wanted: c.routes.wantLetters, letters: true, fromBroker: c.cfg.DeadLetters != nil})
	})
	wg.Wait()
	return nil
}

// awaitStore keeps a consumer that was stopped from starting, just because its store is away.
func (c *Consumer) awaitStore(ctx context.Context) (schemaErr error) {
	if c.store == nil {
		return nil
	}
	c.persist(ctx, "reach the store", func(ctx context.Context) error {
		err := c.store.Check(ctx)
		if outbox.RisksOnly(err, outbox.RiskOrder) {
			return nil // that is the order of the outbox's queue, which a consumer doesn't read
		}
		if errors.Is(err, outbox.ErrSchema) {
			schemaErr, err = err, nil
		}
		return err
	})
	return schemaErr
}

// Name is the subscription's.
func (c *Consumer) Name() string { return c.cfg.Name }

// Alive returns an error unless [Consumer.Run] is in progress. One that is paused is alive.
func (c *Consumer) Alive() error {
	if !c.running.Load() {
		return fmt.Errorf("the consumer of %q is not running", c.cfg.Name)
	}
	return nil
}

// Stats is what a consumer has done since it was made, and how it is doing.
type Stats struct {
	Handled, Failed int64
	// DeadLettered counts a message once, however often its retries fail.
	DeadLettered, Quarantined, Skipped int64
	// Paused is set while a breaker keeps it from taking messages.
	Paused bool
	// Fault is why it can't receive, acknowledge, or write a dead letter, or nil if it can.
	Fault error
}

type counts struct {
	handled, failed, deadLettered, quarantined, skipped atomic.Int64
}

// Stats is safe to call at any time.
func (c *Consumer) Stats() Stats {
	n := &c.counts
	return Stats{
		Handled: n.handled.Load(), Failed: n.failed.Load(),
		DeadLettered: n.deadLettered.Load(), Quarantined: n.quarantined.Load(), Skipped: n.skipped.Load(),
		Paused: !c.routes.wantMessages(), Fault: c.faults.joined(),
	}
}

// bounded calls a store or a broker, whose panic must not end the process.
func bounded(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return failure.Catch(func() error { return f(ctx) })
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
