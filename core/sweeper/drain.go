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
func (s *Sweeper) Sweep(ctx context.Context) error { return s.pass(ctx, false) }

// Drain sweeps until nothing more can be sent: what is left is on a tripped, held or unroutable
// topic, or behind a message that keeps failing. It takes over the topics that other sweepers hold.
// Its errors are those of [Sweeper.Sweep].
func (s *Sweeper) Drain(ctx context.Context) error { return s.pass(ctx, true) }

// pass is one call of Sweep or Drain.
type pass struct {
	*Sweeper
	life     lifetime
	draining bool

	ended      chan turnout
	running    map[string]bool
	finished   map[string]bool // topics on which another turn would do no better
	unroutable []string
	err        error
}

// turnout is how a topic's turn ended.
type turnout struct {
	topic     string
	promising bool
	err       error
}

func (s *Sweeper) pass(ctx context.Context, draining bool) error {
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

	p := &pass{
		Sweeper: s, life: life, draining: draining,
		ended: make(chan turnout), running: make(map[string]bool), finished: make(map[string]bool),
	}
	p.loop(ctx)
	if draining && len(p.unroutable) > 0 {
		s.cfg.Logger.Warn("topics were left pending", "count", len(p.unroutable), "first", p.unroutable[0], "error", outbox.ErrNoRoute)
	}
	if err := cmp.Or(ctx.Err(), p.err); err != nil {
		return err
	}
	return cmp.Or(s.purge(ctx), s.forgetGone(ctx))
}

func (p *pass) loop(ctx context.Context) {
	ticker := time.NewTicker(p.cfg.Interval)
	defer ticker.Stop()
	p.tick(ctx, time.Now())
	p.launch(ctx)
	for len(p.running) > 0 {
		select {
		case turn := <-p.ended:
			delete(p.running, turn.topic)
			p.finished[turn.topic], p.err = !turn.promising, cmp.Or(p.err, turn.err)
			if p.draining && len(p.running) == 0 {
				p.launch(ctx)
			}
		case now := <-ticker.C:
			if p.draining {
				p.tick(ctx, now)
				p.launch(ctx)
			} else {
				p.note(ctx, p.breakers.Refresh(ctx)) // a long sweep must still hear of holds
			}
		}
	}
}

// launch gives a turn to each topic that needs one.
func (p *pass) launch(ctx context.Context) {
	var topics []string
	err := p.release(ctx, func(string) {})
	p.err = cmp.Or(p.err, err)
	if err == nil || errors.Is(err, errNotRemoved) { // the queue may be healthy though the shelf isn't
		topics, p.unroutable, err = p.survey(ctx)
		p.err = cmp.Or(p.err, err)
	}
	for _, name := range topics {
		if p.running[name] || p.finished[name] {
			continue
		}
		p.running[name] = true
		go func() {
			t := p.enter(name)
			promising, err := p.work(t)
			p.ended <- turnout{topic: name, promising: promising, err: cmp.Or(err, t.leave(p.life, new(slot)))}
		}()
	}
}

// work drains one topic, and reports whether another turn might send more.
func (p *pass) work(t *topic) (promising bool, err error) {
	ctx := p.life.work
	for {
		step, err := t.step(p.life, new(slot))
		promising = promising || step.moved > 0
		switch {
		case err != nil:
			return false, err
		case step.verdict == more:
			sleep(ctx, step.wait)
		case step.verdict == drained && step.hopeful:
			sleep(ctx, max(time.Until(step.retryAt), firstPoll))
		case step.verdict == drained:
			return promising, nil
		case step.verdict == capped && p.draining:
			sleep(ctx, p.cfg.Interval/4)
		case step.verdict == foreign && p.draining:
			if err := t.askForLease(ctx); err != nil {
				return false, t.wrap(err)
			}
			sleep(ctx, leasePoll)
		case step.verdict == foreign && !p.leases.HolderSeenAlive(t.name):
			sleep(ctx, leasePoll) // or sweeps from short-lived processes would never outlast a dead holder
		default:
			return false, nil
		}
	}
}
