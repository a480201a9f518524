package sweeper

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Sweep does one sweep, and returns when each topic has drained, tripped or reached MaxPerSweep.
// It leaves a topic to the sweeper that holds it, once that has shown a sign of life. Its error is
// the store's or the context's: a destination that fails is for the breaker.
func (s *Sweeper) Sweep(ctx context.Context) error { return s.sweepUntilDone(ctx, sweepOnce) }

// Drain sweeps until nothing more can be sent: what is left is on a tripped, held, reserved or
// unroutable topic, waits out a long Retry-After, or is behind a message that keeps failing. It takes over
// the topics that other sweepers hold. Its errors are those of [Sweeper.Sweep].
func (s *Sweeper) Drain(ctx context.Context) error { return s.sweepUntilDone(ctx, drainAll) }

func (s *Sweeper) sweepUntilDone(ctx context.Context, g goal) error {
	if !s.sweeping.CompareAndSwap(false, true) {
		return errSweeping
	}
	defer s.sweeping.Store(false)
	if err := s.join(ctx); err != nil {
		return err
	}
	defer s.reporter.Flush(ctx)
	defer s.leases.Leave(ctx)
	life, end := newLifetime(ctx, s.cfg.Grace)
	defer end()

	t := turns{ended: make(chan turn), running: make(map[string]bool), finished: make(map[string]bool)}
	// A topic can end within the call that starts it, so its report mustn't wait for this goroutine.
	session := s.startSession(life, g, func(topic string, c *caller) { go func() { t.ended <- turn{topic, c.promising, c.err} }() })
	s.giveTurns(ctx, session, &t)
	session.close()
	if g == drainAll && len(t.unroutable) > 0 {
		s.cfg.Logger.Warn("topics were left pending", "count", len(t.unroutable), "first", t.unroutable[0], "error", outbox.ErrNoRoute)
	}
	if err := cmp.Or(ctx.Err(), t.err); err != nil {
		return err
	}
	return cmp.Or(s.shelf.purge(ctx), s.forgetGone(ctx))
}

// turns is the progress of one call of Sweep or Drain.
type turns struct {
	ended      chan turn
	running    map[string]bool
	finished   map[string]bool // topics on which another turn would do no better
	unroutable []string
	err        error
}

// turn is how the work on a topic has ended.
type turn struct {
	topic     string
	promising bool
	err       error
}

func (s *Sweeper) giveTurns(ctx context.Context, session *session, t *turns) {
	ticker := time.NewTicker(s.cfg.Interval)
	defer ticker.Stop()
	s.tick(ctx, time.Now())
	s.startTurns(ctx, session, t)
	for len(t.running) > 0 {
		select {
		case turn := <-t.ended:
			delete(t.running, turn.topic)
			t.finished[turn.topic], t.err = !turn.promising || turn.err != nil, cmp.Or(t.err, turn.err)
			if session.goal == drainAll && len(t.running) == 0 {
				s.startTurns(ctx, session, t)
			}
		case now := <-ticker.C:
			if session.goal == drainAll {
				s.tick(ctx, now)
				session.swept(t.running)
				s.startTurns(ctx, session, t)
			} else {
				s.faults.note(ctx, s.breakers.Refresh(ctx)) // a long sweep must still hear of holds and skips
				s.faults.note(ctx, s.reservations.refresh(ctx))
				session.swept(nil)
			}
		}
	}
}

// startTurns starts on each topic that needs a turn.
func (s *Sweeper) startTurns(ctx context.Context, session *session, t *turns) {
	var topics []string
	err := s.shelf.release(ctx, func(string) {})
	t.err = cmp.Or(t.err, err)
	if err == nil || errors.Is(err, errNotRemoved) { // the queue may be healthy though the shelf isn't
		topics, t.unroutable, err = s.survey(ctx)
		t.err = cmp.Or(t.err, err)
	}
	for _, topic := range topics {
		if !t.running[topic] && !t.finished[topic] {
			t.running[topic] = true
			session.serve(topic, forWork)
		}
	}
}
