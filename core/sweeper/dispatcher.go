package sweeper

import (
	"log/slog"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/judge"
	"github.com/outfuse/outfuse/core/internal/lease"
	"github.com/outfuse/outfuse/core/internal/limit"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// dispatcher moves one topic's messages.
//
//	store ──► reader ──► window ──► sender ──► publisher
//	  ▲                    ▲          │ each result, as it comes
//	  └────── ledger ◄──── judge ◄────┘ ──► limit, breaker
//
// Everything that happens is an event: a hint, a sweep, a result, the end of a call to the store, a
// timer. [dispatcher.on] applies it to the parts, and then starts whatever has become possible. The
// parts do no I/O. That is left to goroutines, which report back with another event: one for each
// send (sending.go), and one at a time for the store (steps.go). An idle topic has none.
//
// These words recur:
//
//   - A group is a key's messages, or a single message that has no key.
//   - A flight is one call of the publisher. A place is room for one more message in flight.
//   - A step is one piece of any other I/O.
//   - A message fails alone once it has failed again though others got through in between.
//   - A round is the sends up to a moment when none is left in flight. A sample is the three
//     messages that go first after a round of failures, or in a trial.
//   - A page is crowded if a few keys fill it, with many messages or large ones. The hog is the largest of those.
type dispatcher struct {
	topic        string
	settings     settings
	log          *slog.Logger
	breakers     *breaker.Set
	leases       *lease.Keeper
	reservations *reservations
	capacity     *capacity
	reader       *reader
	sender       *sender

	mu sync.Mutex // guards the rest

	// These have asked for the topic's messages to be sent.
	sweep  *caller // Run, Sweep or Drain
	clears []*clearing

	window  *window.Window
	judge   *judge.Judge
	limit   *limit.Limit
	finder  finder
	ledger  ledger
	flights flights
	gate    gate
	retries retries
	hanging hanging
	startup startup
	rate    rate
	credit  credit
	steps   steps
	tenure  tenure

	// These are looked up once for each event.
	now      time.Time
	leased   bool // the topic is ours, and isn't being handed over
	reserved bool // a consumer reads the topic from the store
	state    breaker.State

	used  usage // as last told to capacity
	alarm alarm
	// loggedBlocked is when a blocked key was last logged.
	loggedBlocked time.Time
	// afterwards is what must not run under the lock, such as the application's logger.
	afterwards []func()
}

// on applies an event, and starts whatever can start.
func (d *dispatcher) on(event func()) {
	d.mu.Lock()
	d.now = time.Now()
	event()
	d.advance()
	afterwards := d.afterwards
	d.afterwards = nil
	d.mu.Unlock()
	for _, f := range afterwards {
		f()
	}
}

// poke is the event for when only the time, or something outside the dispatcher, has changed.
func (d *dispatcher) poke() { d.on(func() {}) }

func (d *dispatcher) advance() {
	d.alarm.forget()
	if d.sweep != nil || len(d.clears) > 0 {
		d.lookAround()
		d.endRound()
		d.sampleIfAllHang()
		d.startSends()
		if !d.steps.underWay {
			d.startStep()
		}
		if d.inHand() == 0 && !d.steps.underWay {
			d.credit.refund()
		}
	}
	d.account()
	d.alarm.set(d.now, d.poke)
}

// wakeAt asks for an event at that time, unless another comes first. The zero time asks for none.
func (d *dispatcher) wakeAt(t time.Time) {
	if t.After(d.now) {
		d.alarm.want(t)
	}
}

// reached reports whether a time has come. If it hasn't, the dispatcher is woken then.
func (d *dispatcher) reached(t time.Time) bool {
	d.wakeAt(t)
	return !t.After(d.now)
}

// lookAround takes in what has changed without an event of its own.
func (d *dispatcher) lookAround() {
	for c := range d.callers {
		if c.life.work.Err() != nil {
			c.finish(nil)
		}
	}
	if d.reserved = d.reservations.has(d.topic); d.reserved && d.sweep != nil {
		d.sweep.finish(nil)
	}
	d.watchFlights()
	d.leased = d.checkLease()
	if !d.leased {
		d.dropUnsent()
	}
	if !d.tenure.held { // a handover waits for a trial's sends, so their results still count
		d.gate.trial = trial{}
	}
	if state := d.breakers.Status(breaker.Topic(d.topic)).State; state != d.state {
		d.onTransition(state)
	}
	if until := d.judge.PausedUntil(); !until.IsZero() && d.reached(until) {
		d.judge.Resume()
	}
	d.dropStale()
}

// dropStale drops what was read a while ago and is still unsent. An operator may have purged or
// skipped it since, and a topic that hangs should hold no bodies but those in flight.
func (d *dispatcher) dropStale() {
	for {
		unsent, _ := d.window.Unsent()
		if unsent == 0 || !d.reached(d.window.OldestRead().Add(d.settings.staleAfter)) {
			return
		}
		d.finder.wentStale(d.window.DropReadBy(d.now.Add(-d.settings.staleAfter)))
	}
}

func (d *dispatcher) dropUnsent() {
	if unsent, _ := d.window.Unsent(); unsent > 0 {
		d.window.DropReadBy(d.now)
		d.finder.startOver()
	}
}

// lineFor says in which line of the window a message waits for its turn.
func (d *dispatcher) lineFor(e *outbox.Entry) *window.Line {
	if c := d.clearOf(e); c != nil {
		return &c.line
	}
	switch failing := d.judge.Failing(e.Handle().Group()); {
	case failing == nil:
		return nil
	case failing.Alone:
		return &d.retries.aloneLine
	default:
		return &d.retries.line
	}
}
