package sweeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// maxPartCalls is how many calls may be under way before the next one must be full. Without it, a
// trickle to a distant broker would end up as hundreds of calls of one message each.
const maxPartCalls = 8

// startSends fills the free places from the window's lines.
func (d *dispatcher) startSends() {
	if !d.leased || !d.hasRoomToHang() {
		return
	}
	if unsent, _ := d.window.Unsent(); unsent > 0 && !d.startup.hasSent {
		d.startup.hasSent = true
		d.startSmallIfBusy()
	}
	for _, c := range d.clears {
		d.sendFrom(&c.line, c.caller, ordinaryFlight, d.placesForClear(c))
	}
	if !d.sweepMaySend() {
		return
	}
	d.sendSample()
	if !d.flows() {
		return
	}
	d.sendFrom(&d.retries.line, d.sweep, ordinaryFlight, d.places())
	// Messages that fail alone go first only as far as other sends have earned them a turn, and then
	// take what is left. Otherwise they could use up a topic's Rate, or its only place.
	d.sendFrom(&d.retries.aloneLine, d.sweep, aloneFlight, min(d.allowanceForAlone(), d.places(), d.retries.earned()))
	d.sendFrom(nil, d.sweep, ordinaryFlight, d.places())
	d.sendFrom(&d.retries.aloneLine, d.sweep, aloneFlight, min(d.allowanceForAlone(), d.places()))
}

// places is how many more ordinary messages the limit allows. Those that fail alone never take the last place.
func (d *dispatcher) places() int {
	limit := d.limit.Value()
	taken := d.flights.counted() + d.gate.rounds.Held() + min(d.flights.messages[aloneFlight][young], limit-1)
	return min(limit-taken, d.placesUnderCeiling())
}

// placesUnderCeiling also keeps the sends that a crash would repeat within BatchSize.
func (d *dispatcher) placesUnderCeiling() int {
	return min(d.settings.InFlight, d.settings.batchSize-len(d.ledger.confirmed)) - d.flights.total()
}

// sendFrom sends up to so many messages from one of the window's lines, or with nil from the ordinary ones.
func (d *dispatcher) sendFrom(line *window.Line, c *caller, kind flightKind, places int) {
	perCall := d.settings.perCall
	if kind != ordinaryFlight || line == &d.gate.sampleLine {
		perCall = 1 // any of these may hang, and would hold up the others in its call
	}
	for {
		n := d.allowance(c, min(places, d.window.Ready(line), perCall))
		if n <= 0 || n < perCall && d.flights.calls[ordinaryFlight][young] >= maxPartCalls {
			return
		}
		entries := make([]outbox.Entry, n)
		for i := range entries {
			var readMore bool
			entries[i], readMore = d.window.Take(line)
			if readMore {
				d.finder.want(entries[i].Handle().Group())
			}
		}
		d.launch(&flight{entries: entries, caller: c, kind: kind})
		places -= n
	}
}

// allowance is how many of n messages the topic's Rate, and the sweeper's MaxPerSweep, allow now.
func (d *dispatcher) allowance(c *caller, n int) int {
	if n <= 0 {
		return 0
	}
	n = d.rate.allows(n, d.now)
	if n == 0 {
		d.wakeAt(d.rate.refillAt)
	}
	if c == d.sweep {
		return d.credit.allows(n, d.flights.total() == 0)
	}
	return n
}

func (d *dispatcher) launch(f *flight) {
	retries := 0
	for i := range f.entries {
		f.usage = f.usage.plus(d.usageOf(f.entries[i].Size()))
		if d.judge.Failing(f.entries[i].Handle().Group()) != nil {
			retries++
		}
	}
	d.retries.noteSend(f, d.limit.Value())
	d.rate.spend(len(f.entries), d.now)
	if f.caller == d.sweep {
		d.credit.spend(len(f.entries))
	}
	f.began, f.moment = d.now, d.judge.Now()
	d.flights.add(f)
	f.ticket = d.limit.Start(d.flights.counted() + d.flights.messages[aloneFlight][young])
	f.caller.calls++
	d.wakeAt(d.flights.oldest(young).began.Add(slowAfter))

	var ctx context.Context
	ctx, f.cancel = context.WithTimeout(f.caller.life.send, d.settings.Timeout)
	go d.sender.send(ctx, f.entries, retries, func(results []outbox.Result) {
		f.cancel()
		d.on(func() { d.onResults(f, results) })
	})
}

// onResults takes the confirmations first, since they are what the failures are judged by.
func (d *dispatcher) onResults(f *flight, results []outbox.Result) {
	d.flights.remove(f)
	f.caller.calls--
	confirmed := 0
	d.ledger.confirmed = slices.Grow(d.ledger.confirmed, len(results))
	for i, r := range results {
		if r.Outcome == outbox.Confirmed {
			d.onConfirmed(f, f.entries[i].Handle())
			confirmed++
		}
	}
	if confirmed > 0 {
		d.limit.ShareAmong(d.capacity.slowedTopics())
		d.limit.Confirmed(f.ticket, confirmed, d.now.Sub(f.began))
		d.flights.overtake(f.began)
		d.noteConfirmation(f)
		d.noteMoved()
	}
	for i, r := range results {
		if r.Outcome != outbox.Confirmed {
			d.onFailed(f, &f.entries[i], r)
		}
		d.answerClears(f, &f.entries[i], r)
	}
}

func (d *dispatcher) onConfirmed(f *flight, h outbox.Handle) {
	d.judge.Confirmed(h, f.moment)
	d.ledger.confirmed = append(d.ledger.confirmed, h)
	if d.window.Confirm(h.Group()) {
		d.finder.want(h.Group())
	}
}

func (d *dispatcher) onFailed(f *flight, e *outbox.Entry, r outbox.Result) {
	h := e.Handle()
	d.window.Fail(h.Group())
	if r.Outcome == outbox.NotAttempted {
		d.finder.want(h.Group())
		if !f.wasCancelled {
			d.gate.rounds.Failed(d.judge.Now(), nil)
		}
		return
	}

	v := d.judge.Failed(e, r, f.moment, d.now)
	switch {
	case v.Exonerates:
		d.limit.Restore()
	case r.Outcome == outbox.Faulted && !v.OwnFault && f.age != overtaken:
		d.limit.Lose(f.ticket, d.flights.total()+len(f.entries))
	}
	if v.GiveUp != "" {
		d.ledger.addDead(h, v.GiveUp, v.Attempts, failure.Text(r.Err), d.now)
		d.noteMoved()
		return
	}
	d.noteFailure(f, r, v)
	if v.NewlyBlocked {
		d.logBlocked(h, r.Err)
	}
	if r.Outcome == outbox.Faulted && errors.Is(r.Err, outbox.ErrGone) {
		d.gate.gone = r.Err
	}
}

// noteMoved records that a message is leaving the queue.
func (d *dispatcher) noteMoved() {
	if d.sweep != nil {
		d.sweep.moved, d.sweep.lastActive = true, d.now
	}
}

// logBlocked names one key a second at most, since thousands can become blocked at once.
func (d *dispatcher) logBlocked(h outbox.Handle, cause error) {
	if d.now.Sub(d.loggedBlocked) < time.Second {
		return
	}
	d.loggedBlocked = d.now
	failing := d.judge.Len()
	d.afterwards = append(d.afterwards, func() {
		d.log.Warn("a message keeps failing", "key", h.Key, "id", h.ID, "error", cause, "failing", failing)
	})
}

// sweepMaySend reports whether anything but Clear's messages may be sent, or be read in order to be.
func (d *dispatcher) sweepMaySend() bool {
	return d.sweep.isWorking() && d.leased &&
		(d.state == breaker.Closed || d.gate.trial.permit.Trial) &&
		!d.gate.isShut() && d.reached(d.judge.PausedUntil()) && d.reached(d.gate.resumeAt)
}

// flows reports whether messages may go freely, and not only a sample.
func (d *dispatcher) flows() bool { return d.state == breaker.Closed && !d.gate.isTesting() }
