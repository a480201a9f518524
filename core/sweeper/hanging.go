package sweeper

import (
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

// hanging is how a topic stands with sends that go unanswered, since its last confirmation.
type hanging struct {
	// hasPlace is set while the topic counts against SlowConcurrency.
	hasPlace bool
	// wasCancelled is set if a slow send has been cancelled for want of room.
	wasCancelled bool
	// isSlow is set if the last that was heard of a send is that it took over slowAfter. All the topic's
	// messages then use the slow topics' memory, and wait for room there before they are read.
	isSlow bool
	// answerDue is when the silence since the last confirmation has outlasted that send.
	answerDue time.Time
	// sampledAt is when a sample last went out because every place hung.
	sampledAt time.Time
}

// watchFlights moves the sends that have turned slow to the slow topics' share of the sweeper, so that
// they hold nothing that healthy topics need. If that share is used up, they are cancelled.
func (d *dispatcher) watchFlights() {
	for {
		f := d.flights.oldest(young)
		if f == nil || !d.reached(f.began.Add(slowAfter)) {
			return
		}
		d.hanging.isSlow = true
		if moving := (usage{slow: f.usage.small + f.usage.large}); d.takeSlowPlace() && d.capacity.tryAdd(moving) {
			d.used = d.used.plus(moving)
			d.flights.age(f, slow, usage{slow: f.usage.slow + moving.slow})
			continue
		}
		f.cancel()
		f.wasCancelled = true
		d.flights.age(f, slow, f.usage)
		d.hanging.wasCancelled, d.hanging.hasPlace = true, false
	}
}

// sampleIfAllHang finds out whether the destination hangs, or only the keys that fill the limit. It
// asks again, ever more seldom, if messages keep being added, since the sample's keys may have hung too.
func (d *dispatcher) sampleIfAllHang() {
	allHang := d.flights.messages[ordinaryFlight][slow] >= d.limit.Value() && d.flights.messages[ordinaryFlight][young] == 0
	if !allHang || !d.finder.look || d.state != breaker.Closed || d.gate.isTesting() {
		return
	}
	if !d.reached(d.hanging.answerDue) {
		return // a receiver that works through a queue must not be given more
	}
	if last := d.hanging.sampledAt; !last.IsZero() {
		hungFor := last.Sub(d.flights.oldest(slow).began)
		if !d.finder.pace.HintedAt().After(last) || !d.reached(last.Add(hungFor)) {
			return
		}
	}
	d.hanging.sampledAt, d.gate.sample = d.now, sample{stage: wantOldest, most: max(d.limit.Value()/2, 1)}
}

func (d *dispatcher) needsSlowPlace() bool {
	return d.flights.anySlow() || d.gate.trial.permit.Trial || d.hanging.wasCancelled && d.callerCount() > 0
}

func (d *dispatcher) takeSlowPlace() bool {
	if d.used.slowTopics == 1 || d.capacity.tryAdd(usage{slowTopics: 1}) {
		d.hanging.hasPlace, d.used.slowTopics = true, 1
	}
	return d.hanging.hasPlace
}

// hasRoomToHang makes a topic that is likely to hang wait for a slow place, before it sends anything.
func (d *dispatcher) hasRoomToHang() bool {
	const askAgain = 250 * time.Millisecond
	likelyToHang := d.hanging.wasCancelled || d.gate.trial.permit.Trial
	if !likelyToHang || d.hanging.hasPlace || !d.flights.anySlow() && d.takeSlowPlace() {
		return true
	}
	d.wakeAt(d.now.Add(askAgain))
	return false
}
