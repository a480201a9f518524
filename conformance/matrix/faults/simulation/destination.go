package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/outbox"
)

// fullWorkTime is how long a message occupies a destination that is full.
const fullWorkTime = 30 * time.Millisecond

// errNoAnswer stands for the result of a message that hangs.
var errNoAnswer = fmt.Errorf("no answer: %w", context.DeadlineExceeded)

// destination is the broker as publishers see it, behind its faults.
type destination struct {
	*world

	// arriving keeps the broker and both histories in one order.
	arriving sync.Mutex
	arrived  map[outbox.Ref]bool

	// working counts each topic's messages that occupy it, and calls those that are being sent.
	working, calls map[string]*atomic.Int32
}

func newDestination(w *world) *destination {
	counters := func() map[string]*atomic.Int32 { return map[string]*atomic.Int32{orders: {}, mail: {}, calm: {}} }
	return &destination{world: w, arrived: make(map[outbox.Ref]bool), working: counters(), calls: counters()}
}

// begin counts a call as under way until end is called.
func (d *destination) begin(batch outbox.Batch) (end func()) {
	d.calls[batch.Topic].Add(1)
	return func() { d.calls[batch.Topic].Add(-1) }
}

// take handles a batch in any order, as the contract allows. The results are ready after busyFor.
func (d *destination) take(batch outbox.Batch) (results []outbox.Result, busyFor time.Duration) {
	results = make([]outbox.Result, len(batch.Entries))
	_, isFull := d.active(full, batch.Topic)
	_, throttles := d.active(throttling, batch.Topic)
	places := d.capacity
	if !throttles {
		places = max(places, 1) // with none, it would be down and not full
	}
	for _, i := range shuffled(d.dice, len(results)) {
		switch {
		case !isFull && !throttles:
			results[i] = d.answer(batch.Entries[i])
		case d.occupy(batch.Topic, places):
			results[i], busyFor = d.answer(batch.Entries[i]), fullWorkTime
		case throttles:
			d.fire(throttling)
			results[i] = outbox.Result{Outcome: outbox.Faulted, Err: &outbox.RetryAfterError{Err: errors.New("429"), Delay: d.retryAfter}}
		default:
			d.fire(full)
			results[i] = outbox.Result{Outcome: outbox.Faulted, Err: history.ErrFull}
		}
	}
	// A sweeper judges failures by the confirmations beside them, so these come last.
	for i, r := range results {
		if r.Outcome == outbox.Ambiguous {
			d.published.Failed(batch.Entries[i].Ref())
		}
	}
	confirmed := slices.ContainsFunc(results, func(r outbox.Result) bool { return r.Outcome == outbox.Confirmed })
	if confirmed && slices.ContainsFunc(results, func(r outbox.Result) bool { return r.Outcome != outbox.Confirmed }) {
		d.fire(partialBatch)
	}
	return results, busyFor
}

// occupy takes one of a full destination's places, if any is free.
func (d *destination) occupy(topic string, places int) bool {
	working := d.working[topic]
	if int(working.Add(1)) > places {
		working.Add(-1)
		return false
	}
	time.AfterFunc(fullWorkTime, func() { working.Add(-1) })
	return true
}

func (d *destination) answer(e outbox.Entry) outbox.Result {
	switch {
	case d.strikes(outage, e.Topic, 1):
		return failure(outbox.Faulted, outage)
	case d.strikes(ambiguousOutage, e.Topic, 1):
		return failure(outbox.Ambiguous, ambiguousOutage)
	case d.strikes(refusal, e.Topic, 1):
		return failure(outbox.Refused, refusal)
	}
	if p := d.poisonOf(e.Ref()); p == hanging {
		d.fire(hangingKey)
		return outbox.Result{Outcome: outbox.Faulted, Err: errNoAnswer}
	} else if p.forBroker() {
		d.fire(poisonToSend)
		outcomes := map[poison]outbox.Outcome{refused: outbox.Refused, unsendable: outbox.Unsendable, ambiguous: outbox.Ambiguous}
		return failure(outcomes[p], poisonToSend)
	}
	switch _, partial := d.active(partialBatch, e.Topic); {
	case partial && d.dice.oneIn(2):
		return failure(pick(d.dice, outbox.Faulted, outbox.Ambiguous, outbox.NotAttempted), partialBatch)
	case d.strikes(lostConfirmation, e.Topic, 2):
		d.arriveUnconfirmed(e, lostConfirmation)
		return failure(pick(d.dice, outbox.Faulted, outbox.Ambiguous), lostConfirmation)
	case d.strikes(lateArrival, e.Topic, 2):
		d.later(func() { d.arriveUnconfirmed(e, lateArrival) })
		return failure(outbox.Faulted, lateArrival)
	default:
		d.arrive(e)
		return outbox.Result{Outcome: outbox.Confirmed}
	}
}

func failure(outcome outbox.Outcome, cause Kind) outbox.Result {
	return outbox.Result{Outcome: outcome, Err: errors.New(string(cause))}
}

// arriveUnconfirmed explains exactly one duplicate, of that message.
func (d *destination) arriveUnconfirmed(e outbox.Entry, cause Kind) {
	defer d.published.Fault(history.Fault{Name: string(cause), Topic: e.Topic, ID: e.ID, Duplicates: 1})()
	d.arrive(e)
}

func (d *destination) arrive(e outbox.Entry) {
	d.arriving.Lock()
	defer d.arriving.Unlock()
	ref := e.Ref()
	d.published.Received(ref)
	if d.consumers == 0 || d.fromStore || e.Topic != orders {
		return
	}
	// For the consumer, a first arrival is a commit.
	if !d.arrived[ref] {
		d.arrived[ref] = true
		tx := d.handled.Begin()
		tx.Add(d.describeForConsumers(message{Ref: ref}))
		_ = tx.Commit(func() error { return nil })
	}
	d.group.add(e.Message)
}
