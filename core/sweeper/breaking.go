package sweeper

import (
	"context"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/judge"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// maxFruitless is how many rounds in a row may achieve nothing before the topic gets one a sweep.
const maxFruitless = 3

// gate is what stands between a topic's messages and a destination that is failing.
type gate struct {
	rounds judge.Rounds
	trial  trial
	sample sample
	// sampleLine is where the sample waits in the window.
	sampleLine window.Line
	// failedSlowly is set if the round's last failure came after a second or more.
	failedSlowly bool
	// resumeAt ends the wait after a fruitless round, and untilSweep is set if only a sweep ends it.
	resumeAt   time.Time
	untilSweep bool
	// lastConfirmed is zero until the breaker's count of failures is known to be 0.
	lastConfirmed time.Time

	// The breaker has yet to hear of these, or to be asked for a trial in this sweep.
	reports []report
	gone    error
	mayAsk  bool
}

// trial is the breaker's leave to find out whether the destination is back. The zero value is none.
type trial struct {
	permit breaker.Permit
	// probeIsDue is set between the trial's first read and its probe, and probed after that.
	probeIsDue, probed bool
	cause              error
}

// report is a result for the breaker: nil for a success.
type report struct {
	permit breaker.Permit
	err    error
}

func (g *gate) newSweep() { g.untilSweep, g.mayAsk = false, true }

// isShut also holds while a failure is on its way to the breaker, which may be about to open.
func (g *gate) isShut() bool {
	return g.untilSweep || g.gone != nil || len(g.reports) > 0 && g.reports[len(g.reports)-1].err != nil
}

// isTesting reports whether only a sample may be sent.
func (g *gate) isTesting() bool { return g.trial.permit.Trial || g.sample.stage != noSample }

// waitsForSweep reports whether nothing can be sent before the next sweep.
func (g *gate) waitsForSweep(state breaker.State) bool {
	return g.untilSweep || state != breaker.Closed && !g.trial.permit.Trial && !g.mayAsk
}

func (d *dispatcher) onTransition(to breaker.State) {
	from := d.state
	d.state = to
	if to != breaker.HalfOpen {
		d.gate.trial, d.gate.sample = trial{}, sample{}
	}
	if to == breaker.Closed {
		d.gate.rounds.Confirmed()
		d.gate.rounds.Skip(d.judge.Now())
		d.gate.resumeAt, d.gate.untilSweep = time.Time{}, false
		d.finder.startOver()
	} else if from == breaker.Closed {
		d.limit.Restart()
		d.dropUnsent()
	}
}

func (d *dispatcher) noteConfirmation(f *flight) {
	g := &d.gate
	switch {
	case f.kind == trialFlight && g.trial.permit.Trial:
		d.endTrial(nil)
	case g.lastConfirmed.IsZero() && d.state == breaker.Closed:
		d.tellBreaker(nil)
	}
	g.rounds.Confirmed()
	g.lastConfirmed, g.untilSweep = d.now, false
	g.resumeAt, d.retries.aloneAt = time.Time{}, time.Time{}
	d.hanging = hanging{hasPlace: d.hanging.hasPlace, isSlow: f.age != young, answerDue: d.now.Add(d.now.Sub(f.began))}
	d.startup.confirmations++
	if !g.trial.permit.Trial && d.judge.PausedUntil().IsZero() {
		d.endSample()
	}
}

func (d *dispatcher) noteFailure(f *flight, r outbox.Result, v judge.Verdict) {
	switch g := &d.gate; {
	case f.kind == trialFlight:
		if r.Outcome != outbox.Unsendable {
			g.trial.cause = judge.Graver(g.trial.cause, r.Err)
		}
	case v.Outage:
		g.rounds.Failed(f.moment, r.Err)
		g.failedSlowly = f.age != young
	}
	switch delay := failure.RetryAfter(r.Err); {
	case delay == 0:
	case v.OwnFault:
		d.retries.aloneAt = d.now.Add(min(delay, judge.LongestPause))
	default:
		// After the pause, begin gently and with other messages, in case only this key is being throttled.
		d.limit.Restart()
		d.dropUnsent()
		if !d.gate.trial.permit.Trial {
			d.gate.sample = sample{stage: wantOldest}
		}
	}
}

// endRound acts once every send of a round, or of a trial, has had its chance.
func (d *dispatcher) endRound() {
	g := &d.gate
	if g.trial.permit.Trial {
		d.endTrialRound()
		return
	}
	if d.flights.messages[ordinaryFlight][young] > 0 || d.window.Ready(&d.gate.sampleLine) > 0 {
		return
	}
	if g.sample.stage == sending {
		g.sample.stage = noSample
	}
	waiting, unanswered := d.window.Ready(nil) > 0, d.flights.messages[ordinaryFlight][slow]
	if g.rounds.Held() == 0 {
		if !waiting && unanswered == 0 {
			g.rounds.Skip(d.judge.Now()) // so that an outage after a quiet spell isn't excused by what came before
		}
		return
	}

	fruitless, cause := g.rounds.End(d.judge.Now())
	if fruitless || waiting {
		g.sample.stage = wantOldest
	}
	if !fruitless {
		return
	}
	d.backOff()
	// A destination that takes two seconds to confirm isn't down because one message fails at once.
	if cause != nil && d.state == breaker.Closed && (unanswered == 0 || g.failedSlowly) {
		d.limit.RestartNoHigher()
		d.startSmallIfBusy()
		d.tellBreaker(cause)
		g.lastConfirmed = time.Time{}
	}
	if cause != nil && g.rounds.Fruitless() == 1 {
		d.afterwards = append(d.afterwards, func() { d.log.Warn("publishing failed", "error", cause) })
	}
}

func (d *dispatcher) backOff() {
	if n := d.gate.rounds.Fruitless(); n < maxFruitless {
		d.gate.resumeAt = d.now.Add(judge.Backoff(n))
	} else {
		d.gate.untilSweep = true
	}
}

// endTrialRound decides a trial whose sample has had no confirmation.
func (d *dispatcher) endTrialRound() {
	g := &d.gate
	if g.sample.stage != sending || d.flights.of(trialFlight)+d.window.Ready(&d.gate.sampleLine) > 0 {
		return
	}
	if g.trial.cause != nil {
		d.endTrial(g.trial.cause)
		return
	}
	// Its messages became dead letters or weren't attempted, which says nothing of the destination.
	g.sample.stage, g.untilSweep = wantOldest, g.rounds.Held() > 0
	g.rounds.Skip(d.judge.Now())
}

func (d *dispatcher) endTrial(result error) {
	g := &d.gate
	g.reports = append(g.reports, report{g.trial.permit, result})
	g.trial, g.mayAsk = trial{}, false
	if result != nil && d.sweep != nil && d.sweep.goal != keepFlowing {
		d.sweep.finish(nil) // or two calls of Drain could hand a tripped topic back and forth for good
	}
	d.endSample()
	d.dropUnsent()
}

func (d *dispatcher) tellBreaker(result error) {
	d.gate.reports = append(d.gate.reports, report{breaker.Permit{Name: breaker.Topic(d.topic), Allowed: true}, result})
}

// reportStep passes results on to the breaker, whose transitions write to a store and call hooks.
func (d *dispatcher) reportStep(c *caller) *step {
	reports, gone := d.gate.reports, d.gate.gone
	if len(reports) == 0 && gone == nil {
		return nil
	}
	return &step{
		ctx: c.life.settle,
		do: func(ctx context.Context) error {
			if gone != nil {
				hold := func(ctx context.Context) error { return d.breakers.Hold(ctx, breaker.Topic(d.topic), gone.Error()) }
				if err := bounded(ctx, hold); err != nil {
					d.reader.faults.report(err)
				}
			}
			for _, r := range reports {
				d.breakers.Report(ctx, r.permit, r.err)
			}
			return nil
		},
		then: func(error) {
			d.gate.reports = d.gate.reports[len(reports):]
			if gone != nil {
				d.gate.gone = nil
			}
		},
	}
}

// trialStep asks a breaker that isn't closed for a trial, once a sweep, and then runs the trial's probe.
func (d *dispatcher) trialStep() *step {
	g, name := &d.gate, breaker.Topic(d.topic)
	switch {
	case g.trial.probeIsDue:
		return d.probeStep()
	case d.state == breaker.Closed || g.trial.permit.Trial || !g.mayAsk || !d.reached(d.judge.PausedUntil()):
		return nil
	}
	g.mayAsk = false
	allow := d.breakers.Allow
	if d.breakers.Status(name).Unrouted {
		allow = d.breakers.TryNow // it was only waiting for a sweeper like us
	}
	// We have the lease now, so the trial of the sweeper that had it may have just passed. Run
	// hears of that in its next sweep, but Sweep and Drain would leave the topic as tripped.
	mayBeOver := d.state == breaker.HalfOpen && d.sweep.goal != keepFlowing
	var permit breaker.Permit
	return &step{
		ctx: d.sweep.life.work,
		do: func(ctx context.Context) error {
			if mayBeOver {
				d.reader.faults.note(ctx, bounded(ctx, d.breakers.Refresh))
			}
			permit = allow(ctx, name)
			return nil
		},
		then: func(error) {
			if permit.Trial {
				d.state, g.trial, g.sample = breaker.HalfOpen, trial{permit: permit}, sample{stage: wantOldest}
				g.untilSweep, g.resumeAt = false, time.Time{}
			}
		},
	}
}

func (d *dispatcher) probeStep() *step {
	if !d.hasRoomToHang() {
		return nil
	}
	var result error
	c := d.sweep
	return &step{
		ctx: c.life.work,
		do:  func(ctx context.Context) error { result = d.sender.probe(ctx); return nil },
		then: func(error) {
			if t := &d.gate.trial; t.permit.Trial && c.life.work.Err() == nil {
				t.probeIsDue, t.probed = false, true
				if result != nil {
					d.endTrial(fmt.Errorf("health probe: %w", result))
				}
			}
		},
	}
}
