package sweeper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/judge"
)

// goal is what a caller wants of a topic, and so when it is done with it.
type goal int

const (
	keepFlowing goal = iota // Run: until the topic has been idle for a lease's length
	sweepOnce               // Sweep: until nothing can be sent in this sweep
	drainAll                // Drain: until nothing more can be sent
	clearSome               // Clear: until each message has its answer
)

// caller is one call of Run, Sweep, Drain or Clear, for as long as it is using one topic.
type caller struct {
	goal goal
	life lifetime
	// began is when the whole call began.
	began time.Time
	// onDone is called once, when the caller's sends have ended and their results are stored.
	onDone func(*caller)

	// insists is set if Run should ask another sweeper for the topic.
	insists    bool
	lastActive time.Time
	// leaseAt is when to try for the lease again.
	leaseAt time.Time

	stage     stage
	calls     int // of the publisher, under way
	stopWatch func() bool

	// These are the outcome. promising is set if another turn on the topic might send more.
	moved, promising bool
	// missedHint is set if a message was added while the caller was leaving.
	missedHint bool
	err        error
}

// stage is how far a caller has got. Each follows the one before.
type stage int

const (
	working   stage = iota
	finishing       // it starts nothing new, and waits for its sends
	written         // their results have been stored, or that has failed
)

func (c *caller) finish(err error) {
	c.stage, c.err = max(c.stage, finishing), cmp.Or(c.err, err)
}

func (c *caller) isWorking() bool { return c != nil && c.stage == working }

// callers yields everyone who is using the topic.
func (d *dispatcher) callers(yield func(*caller) bool) {
	if d.sweep != nil && !yield(d.sweep) {
		return
	}
	for _, c := range d.clears {
		if !yield(c.caller) {
			return
		}
	}
}

func (d *dispatcher) callerCount() int {
	if d.sweep != nil {
		return len(d.clears) + 1
	}
	return len(d.clears)
}

// serve starts sending the topic's messages for Run, Sweep or Drain.
func (d *dispatcher) serve(c *caller) {
	d.on(func() {
		d.sweep, d.startup.isOpening = c, !d.startup.hasSent
		d.welcome(c)
		d.finder.startOver()
		d.gate.newSweep()
	})
}

func (d *dispatcher) welcome(c *caller) {
	c.lastActive, c.stopWatch = d.now, context.AfterFunc(c.life.work, d.poke)
	d.steps.retryAt = time.Time{}
}

// hint says that a message is being added.
func (d *dispatcher) hint() {
	d.on(func() {
		if d.sweep != nil {
			d.sweep.lastActive = d.now
			d.sweep.missedHint = d.sweep.missedHint || !d.sweep.isWorking()
			d.finder.hinted()
		}
	})
}

// swept says that a sweep has begun, and whether it found work on the topic.
func (d *dispatcher) swept(listed bool) {
	d.on(func() {
		c := d.sweep
		if c == nil {
			return
		}
		d.gate.newSweep()
		d.tenure.mayHaveChanged = true
		if listed {
			d.finder.swept()
		} else if c.goal == keepFlowing && d.isIdle(c) && c.calls == 0 {
			c.finish(nil)
		}
	})
}

func (d *dispatcher) isIdle(c *caller) bool { return d.now.Sub(c.lastActive) >= d.settings.leaseTTL }

// finishIfDone ends a Sweep or Drain's turn on the topic, unless waiting would send more.
// It is called when there is nothing to ask of the store.
func (d *dispatcher) finishIfDone() (finished bool) {
	c := d.sweep
	// Sends that time out can overlap without end, so a topic that gets nowhere doesn't wait for a moment with none.
	timesOut := d.gate.untilSweep && d.gate.failedSlowly
	if !c.isWorking() || c.goal == keepFlowing || !d.leased || c.calls > 0 && !timesOut {
		return false
	}
	unsent, _ := d.window.Unsent()
	switch {
	case d.gate.waitsForSweep(d.state),
		d.judge.PausedUntil().After(d.now.Add(judge.LongestPause)),
		c.goal == sweepOnce && d.credit.allows(1, true) == 0:
		c.finish(nil)
	case unsent == 0 && !d.finder.hasWork() && !d.gate.isTesting() && !d.judge.AnyWorthRetrying(c.began):
		c.promising = c.moved
		c.finish(nil)
	}
	return !c.isWorking()
}

// dismiss is the last that a dispatcher does for a caller.
func (d *dispatcher) dismiss(c *caller) {
	if c == d.sweep {
		d.sweep, d.gate.trial = nil, trial{}
		d.credit.refund()
	}
	if i := slices.IndexFunc(d.clears, func(other *clearing) bool { return other.caller == c }); i >= 0 {
		d.window.Merge(&d.clears[i].line)
		d.clears = slices.Delete(d.clears, i, i+1)
	}
	if c.goal != clearSome || d.sweep == nil {
		d.dropUnsent()
	}
	if d.callerCount() == 0 {
		d.alarm.stop()
	}
	c.stopWatch()
	c.err = d.wrap(c.err)
	d.afterwards = append(d.afterwards, func() { c.onDone(c) })
}

// fail passes on an error of the store. Run logs it and tries again, and for the others it is the end.
func (d *dispatcher) fail(c *caller, err error) {
	switch {
	case c.goal != keepFlowing || c.stage != working:
		c.finish(err)
	default:
		d.afterwards = append(d.afterwards, func() { d.reader.faults.report(d.wrap(err)) })
	}
}

func (d *dispatcher) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %q: %w", d.topic, err)
}

// memory is what an unused dispatcher knows that is worth keeping.
type memory struct {
	// owes is set if it has something to write, or a rate to keep to, even if the topic is empty.
	owes bool
	// knows is set if it knows of failures, and checks if it has removals that its next read should check.
	knows, checks bool
}

func (d *dispatcher) memory() memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	return memory{
		owes:   !d.ledger.isSettled() || d.judge.UnsavedRefusals() > 0 || time.Now().Before(d.rate.refillAt),
		knows:  d.judge.Len()+d.gate.rounds.Fruitless() > 0 || !d.judge.PausedUntil().IsZero(),
		checks: !d.ledger.removed.isEmpty(),
	}
}
