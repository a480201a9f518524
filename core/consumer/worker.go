package consumer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// stalledAfter is how long a key's messages wait in hand for a parked one that is being handled.
	stalledAfter = time.Second
	firstLook    = 5 * time.Millisecond
	// refusedFor is how long a refusal to park a message is believed. A store that fails now and then can
	// look like one that refuses, and a key that never parks would fill the window for good.
	refusedFor = 30 * time.Second
)

// delivery is a job that a source has lent.
type delivery struct {
	job
	receipt outbox.Receipt
	// chain is its label's, for the session to read while the worker has the job.
	chain string
	// checked is closed once behind says whether its key had parked messages when it arrived.
	checked <-chan struct{}
	behind  bool
	// urgent is set if it must be parked now: the broker may soon drop it, or it may be what kills the process.
	urgent bool
	// refusedUntil is when to offer it again to a letterbox that wouldn't take it.
	refusedUntil time.Time
	// resting is set while it is a broker's dead letter that hasn't been tried since it came back.
	resting bool
}

func (d *delivery) unparkable() bool { return time.Now().Before(d.refusedUntil) }

// worker takes the deliveries of one key through to their acknowledgement, one after another. That
// is all that order rests on: a message runs only when those before it are handled and none is
// parked, and it is parked only after those before it.
type worker struct {
	session *session
	key     orderKey
	// nudge ends its waits, so that it looks at queue and mustYield.
	nudge chan struct{}
	// stalled is its first delivery, while that waits for something and could be parked instead.
	stalled atomic.Pointer[delivery]
	// mustYield is set by the session if other keys need the room that this one takes in the window.
	mustYield atomic.Bool

	// The session's workers guard these. urgent counts the urgent deliveries in queue.
	queue   []*delivery
	urgent  int
	started bool

	// mayBeParked is set from when it parks a message until it has seen its key's chain empty.
	mayBeParked bool
	seated      bool
}

func (w *worker) run() {
	s := w.session
	for {
		d, urgent := s.workers.first(w)
		switch {
		case d == nil:
			w.releaseSeat()
			return
		case d.isLost():
			s.drop(w)
		case urgent && !d.unparkable():
			if !w.rescue(d) {
				return
			}
		case s.ctx.Err() != nil:
			// During a stop, an urgent delivery may still arrive behind this one.
			w.releaseSeat()
			select {
			case <-w.nudge:
			case <-s.received:
				if _, urgent := s.workers.first(w); !urgent || d.unparkable() {
					return
				}
			}
		case !isClosed(d.checked):
			w.await(d, d.checked, 0)
		case d.behind || w.mayBeParked:
			w.followChain(d)
		default:
			w.handle(d)
		}
	}
}

// releaseSeat gives back the handler's seat with which the worker was started, if it has had no use for it.
func (w *worker) releaseSeat() {
	w.session.runner.releaseSeat(terms{seated: w.seated})
	w.seated = false
}

// await returns when the signal comes, when the time is up unless that is 0, or when the worker has cause to look up.
func (w *worker) await(d *delivery, signal <-chan struct{}, limit time.Duration) {
	w.releaseSeat()
	var timeUp <-chan time.Time
	if limit > 0 {
		timeUp = time.After(limit)
	}
	select {
	case <-signal:
	case <-timeUp:
	case <-w.nudge:
	case <-d.lost:
	case <-w.session.ctx.Done():
	}
}

// handle gives a delivery its next try, waits for that, or parks it.
func (w *worker) handle(d *delivery) {
	s := w.session
	canYield := d.unknown != nil || d.label.Reason != "" && w.mayPark(d, true)
	if canYield {
		w.stalled.Store(d)
		defer w.stalled.Store(nil)
	}
	mustYield := w.mustYield.Swap(false) && canYield
	switch wait := time.Until(d.label.Due); {
	case d.unknown != nil && !mustYield && !s.gate.isUnpaused(nil):
		w.await(d, nil, lookEvery) // it needs no handler, but a pause must stop quarantines too
		return
	case mustYield && d.unknown == nil:
		if w.park(d, &d.job) && w.mayBeParked {
			w.parkBehind(&d.job)
		}
		return
	case wait > 0:
		w.await(d, nil, wait)
		return
	}

	result := s.runner.try(&d.job, terms{stop: s.ctx, grace: s.handlerCtx, interrupt: w.nudge, seated: w.seated})
	w.seated = false
	switch result {
	case handled:
		s.settle(w)
	case setBack:
		d.resting = false
		if d.isQuarantined() || w.waitsLong(d) && w.mayPark(d, false) {
			w.park(d, &d.job)
		}
	case untried:
	}
}

// waitsLong reports whether a message has more ahead of it than its first retry, which most failures
// don't outlast. In a pause everything waits, and stays where it is.
func (w *worker) waitsLong(d *delivery) bool {
	s := w.session
	return (d.label.Reason == outbox.ReasonCircuitOpen || time.Until(d.label.Due) > s.cfg.RetryDelay) && s.gate.isUnpaused(d.route)
}

// mayPark reports whether a message that has had a setback can wait for its retry elsewhere.
func (w *worker) mayPark(d *delivery, inTheWay bool) bool {
	switch mode := w.session.cfg.WhileOpen; {
	case d.unparkable(), d.resting:
		return false
	case mode == DeadLetter:
		return true
	case d.label.Reason == outbox.ReasonCircuitOpen:
		return false // a guard that its handler hasn't declared is open, which is a pause too
	case w.key != orderKey{} && d.label.Chain == "":
		return inTheWay && d.label.Attempts > 0 // it would leave its key's order, so it must be known to be at fault
	default:
		return true
	}
}

// park parks the worker's first delivery. cause is the message for whose sake that is done, if any.
func (w *worker) park(d *delivery, cause *job) bool {
	s := w.session
	w.releaseSeat()
	if s.cfg.DeadLetters != nil && !d.isQuarantined() {
		s.revisits.remember(&d.job) // a broker may deliver the letter before it has confirmed it
	}
	// It doesn't give up when only the subscription ends: subscribing again would use up another delivery.
	label, parked, refused := s.parker.park(s.runCtx, s.graceCtx, s.ctx, &d.job)
	if refused {
		d.refusedUntil = time.Now().Add(refusedFor)
	}
	if !parked {
		return false
	}
	if !s.feed.letters || d.isQuarantined() {
		s.parker.announce(s.handlerCtx, &d.job, label)
	}
	if !s.feed.letters && cause != nil && s.gate.allClosed(cause.route) {
		s.parker.countFruitless(cause.label)
	}
	s.revisits.expect(&d.job, label)
	d.loan.Parked()
	w.mayBeParked = w.mayBeParked || label.Chain != ""
	s.settle(w)
	return true
}

// rescue parks the first delivery, which is urgent or is ahead of one that is. It reports false if a stop has cut that short.
func (w *worker) rescue(d *delivery) bool {
	if d.label.Reason == "" {
		d.retryAt(time.Now(), d.reasonOr(outbox.ReasonRedelivered))
	}
	return w.park(d, nil) || d.unparkable() || d.isLost()
}

// reasonOr makes sure that Identify sees a parked message again, if it failed on arrival.
func (d *delivery) reasonOr(reason outbox.Reason) outbox.Reason {
	if d.unknown != nil {
		return outbox.ReasonUnknownType
	}
	return reason
}

// followChain deals with a delivery whose key has parked messages. While those are being handled it
// waits for them, or a busy key would never catch up. If they are going nowhere, or other keys have
// needed its room for a while, it parks behind them.
func (w *worker) followChain(d *delivery) {
	s := w.session
	w.releaseSeat()
	w.stalled.Store(d)
	defer w.stalled.Store(nil)
	var firstID string
	began, firstSince := time.Now(), time.Time{}
	for wait := firstLook; ; wait = min(2*wait, stalledAfter/2) {
		if _, urgent := s.workers.first(w); urgent && !d.unparkable() || d.isLost() || s.ctx.Err() != nil {
			return
		}
		if s.gate.state.Load().paused {
			w.await(d, nil, stalledAfter/2)
			continue
		}
		first, ok := w.readFirst(d)
		switch {
		case !ok:
			return
		case first == nil:
			d.behind, w.mayBeParked = false, false
			return
		case first.ShelfID != firstID:
			firstID, firstSince = first.ShelfID, time.Now()
		}
		s.revisits.offer(first)
		isStuck := !s.revisits.isReady(first) && !parking.IsRunning(first.Label) || time.Since(firstSince) >= stalledAfter
		yields := w.mustYield.Swap(false) && (isStuck || time.Since(began) >= stalledAfter)
		if !d.unparkable() && (yields || isStuck && s.gate.isUnpaused(d.route)) {
			w.parkBehind(&job{label: first.Label, route: s.routes.find(first.Type)})
			return
		}
		w.await(d, nil, wait)
	}
}

func (w *worker) readFirst(d *delivery) (first *outbox.Shelved, ok bool) {
	s := w.session
	ok = s.faults.persist(s.ctx, lookForParked, func(context.Context) error {
		return s.parker.inTurn(s.ctx, func(ctx context.Context) (err error) {
			first, err = s.lot.First(ctx, d.label.Chain, false)
			return err
		})
	})
	return first, ok
}

// parkBehind parks what the worker has in hand now.
func (w *worker) parkBehind(first *job) {
	s := w.session
	for range s.workers.length(w) {
		d, _ := s.workers.first(w)
		if d.label.Reason == "" {
			d.retryAt(time.Now(), d.reasonOr(outbox.ReasonBehind))
		}
		if s.ctx.Err() != nil || !w.park(d, first) {
			return
		}
	}
}
