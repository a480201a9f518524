package sweeper

import (
	"cmp"
	"context"
	"time"

	"github.com/outfuse/outfuse/core/internal/judge"
)

// restPerMessage spaces a topic's writes, and its reads by position, by how many messages are in
// hand. Acknowledgements then come in batches under load and at once without. And reading again
// what is in hand, at about 3 µs a message, takes under a tenth of the time.
const restPerMessage = 40 * time.Microsecond

// step is a piece of I/O other than a send. A topic has one under way at a time. So a read never
// overlaps a delete, and what is in the ledger when a read returns is all that the read must ignore.
type step struct {
	ctx context.Context
	// need is what it must have of the sweeper's capacity.
	need usage
	// do runs in a goroutine of its own, and must not touch the dispatcher's state.
	do func(ctx context.Context) error
	// then is the event that follows.
	then func(err error)
}

// steps is what a dispatcher knows of its dealings with the store.
type steps struct {
	underWay bool
	// justWrote lets a read follow a write, however much more there is to write by then.
	justWrote bool
	lastEnded time.Time
	// notesAt is when the judge's notes may next be saved.
	notesAt time.Time

	// After so many errors in a row, no step starts before retryAt.
	errors  int
	retryAt time.Time
}

// askStep asks the store something for a caller, and passes the answer to then. After an error the
// finder starts over, since it may have counted on that answer.
func askStep[Q, A any](d *dispatcher, c *caller, call func(context.Context, Q) (A, error), q Q, then func(A)) *step {
	var answer A
	return &step{
		ctx: c.life.work, need: usage{store: 1},
		do: func(ctx context.Context) (err error) { answer, err = call(ctx, q); return err },
		then: func(err error) {
			d.steps.justWrote = false
			if err != nil {
				d.finder.startOver()
				d.storeFailed(c, err)
				return
			}
			then(answer)
		},
	}
}

// startStep starts the most urgent step, if there is any.
func (d *dispatcher) startStep() {
	s := d.nextStep()
	if s == nil && d.finishIfDone() {
		s = d.nextStep()
	}
	if s != nil {
		d.start(s)
	}
}

func (d *dispatcher) start(s *step) {
	d.steps.underWay = true
	d.capacity.run(s.ctx, s.need, func(release func()) {
		err := s.ctx.Err()
		if err == nil {
			err = s.do(s.ctx)
		}
		d.on(func() {
			d.steps.underWay, d.steps.lastEnded = false, d.now
			s.then(err)
		})
		release() // only now, so that what was read and sent is charged before the reservation ends
	})
}

// nextStep puts first what others wait for: the breaker, a caller who is leaving, and the lease.
// After that, writes and reads take turns.
func (d *dispatcher) nextStep() *step {
	d.settleClears()
	var first, leaving *caller // of those who are working, and of those who are ready to leave
	anyone := d.sweep
	for c := range d.callers {
		anyone = cmp.Or(anyone, c)
		if c.isWorking() {
			first = cmp.Or(first, c)
		} else if c.calls == 0 {
			leaving = cmp.Or(leaving, c)
		}
	}
	if s := d.reportStep(cmp.Or(first, anyone)); s != nil {
		return s
	}
	switch {
	case leaving != nil:
		return d.leaveStep(leaving)
	case !d.reached(d.steps.retryAt):
		return nil
	case first == nil:
		return d.writeStepIfDue(anyone)
	case !d.leased:
		return d.leaseStep()
	case d.tenure.mayHaveChanged && d.tenure.version != 0:
		return d.refreshStep(first)
	}
	if !d.steps.justWrote {
		if s := d.writeStepIfDue(first); s != nil {
			return s
		}
	}
	if s := d.nextRead(); s != nil {
		return s
	}
	return d.writeStepIfDue(first)
}

// storeFailed passes an error on to the caller whose step met it, or with nil to all. It makes Run
// wait before it tries again.
func (d *dispatcher) storeFailed(whose *caller, err error) {
	if whose != nil && whose.life.work.Err() != nil {
		return // shutting down caused it
	}
	d.steps.errors++
	d.steps.retryAt = d.now.Add(min(judge.Backoff(d.steps.errors), d.settings.interval))
	for c := range d.callers {
		if whose == nil || whose == c {
			d.fail(c, err)
		}
	}
}

// inHand is how many messages have been read and have no result yet.
func (d *dispatcher) inHand() int {
	unsent, _ := d.window.Unsent()
	return unsent + d.flights.total()
}

func (d *dispatcher) hasRested(since time.Time) bool {
	return d.reached(since.Add(time.Duration(d.inHand()) * restPerMessage))
}
