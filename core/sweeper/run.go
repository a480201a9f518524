package sweeper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/waits"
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
		s.faults.note(ctx, err)
		s.pulse.Store(new(time.Now()))
		if !waits.Sleep(ctx, time.Second) {
			return nil
		}
	}
	defer s.reporter.Flush(ctx)
	defer s.leases.Leave(ctx)
	life, end := newLifetime(ctx, s.cfg.Grace)
	defer end()

	var session *session
	session = s.startSession(life, keepFlowing, func(topic string, c *caller) {
		if c.err != nil {
			s.faults.report(c.err)
		}
		if c.missedHint && ctx.Err() == nil {
			s.take(session, topic, forWork)
		}
	})
	defer session.close()
	s.keepSweeping(ctx, session)
	return nil
}

func (s *Sweeper) keepSweeping(ctx context.Context, session *session) {
	var background sync.WaitGroup
	defer background.Wait()
	hint := func(topic string) {
		if d := session.find(topic); d != nil {
			d.hint()
		} else {
			s.take(session, topic, forHint)
		}
	}
	release := s.chore(ctx, &background, func(ctx context.Context) error { return s.shelf.release(ctx, hint) })
	purge, forget := s.chore(ctx, &background, s.shelf.purge), s.chore(ctx, &background, s.forgetGone)

	var listed, listedBefore map[string]bool // the topics with work in the last two sweeps
	sweep := func(n int) {
		s.pulse.Store(new(time.Now()))
		release()
		if s.cfg.Retain > 0 || n%purgeEvery == 0 {
			purge()
		}
		if n%purgeEvery == 0 {
			forget()
		}
		topics, _, err := s.survey(ctx)
		s.faults.note(ctx, err)
		if err != nil {
			return
		}
		listed, listedBefore = setOf(topics), listed
		session.swept(listed)
		for _, topic := range topics {
			s.take(session, topic, forWork)
		}
	}

	ticker := time.NewTicker(s.cfg.Interval)
	defer ticker.Stop()
	background.Go(func() { s.reporter.Run(ctx) })
	s.tick(ctx, time.Now())
	if watcher, ok := s.store.(outbox.Watcher); ok {
		background.Go(func() { watcher.Watch(ctx, hint) })
	}
	sweep(0)
	for sweeps := 1; ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			s.tick(ctx, now)
			sweep(sweeps)
			sweeps++
		case <-s.leases.Polled():
			s.tendLeases(session, listed, listedBefore)
		}
	}
}

// chore returns a function that starts work which could hold up a sweep, unless that is still running from the last.
func (s *Sweeper) chore(ctx context.Context, background *sync.WaitGroup, work func(context.Context) error) (start func()) {
	var running atomic.Bool
	return func() {
		if running.CompareAndSwap(false, true) {
			background.Go(func() {
				defer running.Store(false)
				s.faults.note(ctx, work(ctx))
			})
		}
	}
}

// take serves a topic if we can route it, and neither another sweeper nor a consumer has it.
func (s *Sweeper) take(session *session, topic string, why prompt) {
	if session.find(topic) == nil && !s.leases.Foreign(topic) && !s.reservations.has(topic) && s.routes(topic) {
		session.serve(topic, why)
	}
}

// tendLeases acts on a fresh look at the leases: it hands over, takes over, and asks for a fair share.
func (s *Sweeper) tendLeases(session *session, listed, listedBefore map[string]bool) {
	wanted, loose := s.leases.Chores()
	for _, topic := range wanted {
		if d := session.find(topic); d != nil {
			d.poke()
		}
	}
	for _, topic := range loose {
		s.take(session, topic, forWork)
	}
	var busy []string
	for topic := range listed {
		if !s.leases.Foreign(topic) {
			s.take(session, topic, forWork)
		} else if listedBefore[topic] && s.breakers.Status(breaker.Topic(topic)).State == breaker.Closed {
			busy = append(busy, topic)
		}
	}
	for _, topic := range s.leases.Share(busy) {
		session.serve(topic, forShare)
	}
}
