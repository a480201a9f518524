package sweeper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// Run sweeps until ctx ends, lets the sends in flight finish, hands its topics over and returns nil.
// It logs and outlasts a store or a destination that is down. It fails only at the start, with
// [outbox.ErrSchema], or if the sweeper is already at work.
func (s *Sweeper) Run(ctx context.Context) error {
	if !s.sweeping.CompareAndSwap(false, true) {
		return errSweeping
	}
	defer s.sweeping.Store(false)
	s.pulse.Store(new(time.Now()))
	defer s.pulse.Store(nil)
	for err := s.join(ctx); err != nil; err = s.join(ctx) {
		if errors.Is(err, outbox.ErrSchema) {
			return err
		}
		s.note(ctx, err)
		s.pulse.Store(new(time.Now()))
		if !sleep(ctx, time.Second) {
			return nil
		}
	}
	defer s.reporter.Flush(ctx)
	defer s.leases.Leave(ctx)

	life, end := newLifetime(ctx, s.cfg.Grace)
	defer end()
	c := &crew{Sweeper: s, life: life, turns: turns{budget: s.fast, settle: life.settle}, workers: make(map[string]*worker)}
	c.loop()
	return nil
}

// note logs an error, unless shutting down caused it.
func (s *Sweeper) note(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.faults.report(err)
	}
}

// crew is the workers of one Run.
type crew struct {
	*Sweeper
	life  lifetime
	wg    sync.WaitGroup
	turns turns

	sweeps             int
	listed, listedLast map[string]bool // the topics with work in the last two sweeps

	releasing, purging, forgetting atomic.Bool

	workersMu sync.Mutex
	workers   map[string]*worker
}

func (c *crew) loop() {
	ctx := c.life.work
	defer c.wg.Wait()
	ticker := time.NewTicker(c.cfg.Interval)
	defer ticker.Stop()

	c.wg.Go(func() { c.reporter.Run(ctx) })
	c.tick(ctx, time.Now())
	if watcher, ok := c.store.(outbox.Watcher); ok {
		c.wg.Go(func() { watcher.Watch(ctx, c.hint) })
	}
	c.sweep(ctx)
	for {
		select {
		case <-ctx.Done():
			c.workersMu.Lock()
			for _, w := range c.workers {
				w.notify(dismissed)
			}
			c.workers = nil // no more may start
			c.workersMu.Unlock()
			return
		case now := <-ticker.C:
			c.tick(ctx, now)
			c.sweep(ctx)
		case <-c.leases.Polled():
			c.tendLeases()
		}
	}
}

func (c *crew) sweep(ctx context.Context) {
	c.pulse.Store(new(time.Now()))
	c.inBackground(&c.releasing, func() error { return c.release(ctx, c.hint) })
	if c.cfg.Retain > 0 || c.sweeps%purgeEvery == 0 {
		c.inBackground(&c.purging, func() error { return c.purge(ctx) })
	}
	if c.sweeps%purgeEvery == 0 {
		c.inBackground(&c.forgetting, func() error { return c.forgetGone(ctx) })
	}
	c.sweeps++

	topics, _, err := c.survey(ctx)
	if err != nil {
		c.note(ctx, err)
		return
	}
	c.listed, c.listedLast = setOf(topics), c.listed
	c.workersMu.Lock()
	for name, w := range c.workers {
		if c.listed[name] {
			w.notify(listed)
		} else {
			w.notify(unlisted)
		}
	}
	c.workersMu.Unlock()
	for _, name := range topics {
		c.hire(name, false)
	}
}

// inBackground starts a chore that could hold up a sweep, unless it is still running from the last.
func (c *crew) inBackground(running *atomic.Bool, chore func() error) {
	if running.CompareAndSwap(false, true) {
		c.wg.Go(func() {
			defer running.Store(false)
			c.note(c.life.work, chore())
		})
	}
}

// tendLeases acts on a fresh look at the leases: it hands over, takes over, and asks for a fair share.
func (c *crew) tendLeases() {
	wanted, loose := c.leases.Chores()
	for _, name := range wanted {
		if w := c.find(name); w != nil {
			w.notify(dismissed)
		}
	}
	for _, name := range loose {
		c.hire(name, false)
	}
	var busy []string
	for name := range c.listed {
		if !c.leases.Foreign(name) {
			c.hire(name, false)
		} else if c.listedLast[name] && c.breakers.Status(breaker.Topic(name)).State == breaker.Closed {
			busy = append(busy, name)
		}
	}
	for _, name := range c.leases.Share(busy) {
		c.hire(name, true)
	}
}

func (c *crew) hint(name string) {
	if w := c.hire(name, false); w != nil {
		w.notify(hinted)
	}
}

func (c *crew) find(name string) *worker {
	c.workersMu.Lock()
	defer c.workersMu.Unlock()
	return c.workers[name]
}

// hire returns a topic's worker, starting one if we can route the topic and, unless we insist, no
// other sweeper has it.
func (c *crew) hire(name string, insist bool) *worker {
	if w := c.find(name); w != nil || !insist && c.leases.Foreign(name) || !c.routes(name) {
		return w
	}
	c.workersMu.Lock()
	defer c.workersMu.Unlock()
	if c.workers != nil && c.workers[name] == nil {
		w := &worker{crew: c, name: name, insist: insist}
		c.workers[name] = w
		c.wg.Add(1)
		c.turns.join(w)
	}
	return c.workers[name]
}

// retire ends a worker's last turn.
func (c *crew) retire(w *worker, s *slot) {
	defer c.wg.Done()
	if w.topic != nil {
		if err := w.topic.leave(c.life, s); err != nil {
			c.faults.report(err)
		}
	}
	c.workersMu.Lock()
	defer c.workersMu.Unlock()
	delete(c.workers, w.name)
}
