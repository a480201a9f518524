package circuit

import (
	"context"

	"github.com/outfuse/outfuse/core/breaker"
)

// Call is one that a circuit has admitted. At most one of its methods is called. A trial that
// reports nothing is followed by another after one more break.
type Call struct {
	circuit *Circuit
	trial   bool
	// after and openings are how many doubts and openings there had been when it began.
	after, openings uint64
}

// Admit asks whether a call may go ahead.
func (c *Circuit) Admit() (Call, bool) {
	if call, ok := c.Calm(); ok {
		return call, true
	}
	if s := c.Status(); s.State != breaker.Closed && !c.Due(s) {
		return Call{}, false
	}
	permit := c.set.Allow(context.Background(), c.cfg.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newCall(permit.Trial), permit.Allowed
}

// newCall needs the lock.
func (c *Circuit) newCall(trial bool) Call {
	return Call{circuit: c, trial: trial, after: c.doubts.raised, openings: c.openings}
}

// Trial reports whether the call decides if the circuit closes.
func (call Call) Trial() bool { return call.trial }

// Succeeded also confirms the doubts that were raised before the call began.
func (call Call) Succeeded() {
	if !call.trial && call.circuit.calm.Load() != nil {
		return
	}
	call.circuit.mu.Lock()
	call.circuit.doubts.confirm(call.after)
	call.circuit.mu.Unlock()
	call.Answered()
}

// Answered is a success for the breaker that shows nothing about other messages.
func (call Call) Answered() {
	c := call.circuit
	c.mu.Lock()
	c.window.add(false)
	c.mu.Unlock()
	if call.trial {
		c.report(true, nil)
	}
}

// Failed reports a failure. Unless it is a trial's, an excused one does nothing to open the circuit.
func (call Call) Failed(err error, excused bool) *Doubt {
	c := call.circuit
	c.mu.Lock()
	c.calm.Store(nil)
	var doubt *Doubt
	trips := false
	if c.state().State != breaker.Closed || call.openings != c.openings {
		doubt = dismissed() // it belongs to an outage that is known already
	} else {
		doubt, trips = c.doubts.raise(), !excused && c.window.add(true) >= c.cfg.Failures
	}
	if doubt.tripped = trips; trips {
		c.startTrip(err)
	}
	c.mu.Unlock()

	if trips {
		c.trip(err)
	} else if call.trial {
		c.report(true, err)
	}
	return doubt
}

// Count counts, after all, a failure that was excused.
func (c *Circuit) Count(err error) {
	c.mu.Lock()
	call := c.newCall(false)
	c.mu.Unlock()
	call.Failed(err, false)
}

// Open opens a closed circuit at once.
func (c *Circuit) Open(err error) {
	c.mu.Lock()
	closed := c.state().State == breaker.Closed
	if closed {
		c.startTrip(err)
	}
	c.mu.Unlock()
	if closed {
		c.trip(err)
	}
}

// startTrip needs the lock.
func (c *Circuit) startTrip(err error) {
	c.calm.Store(nil)
	c.tripping = err
	c.doubts.dismiss()
}

func (c *Circuit) trip(err error) {
	c.report(false, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tripping = nil
}

func (c *Circuit) report(trial bool, err error) {
	c.set.Report(context.Background(), breaker.Permit{Name: c.cfg.Name, Allowed: true, Trial: trial}, err)
}

// window is the results of the last calls.
type window struct {
	failed         []bool
	next, failures int
}

// add returns how many of them have failed.
func (w *window) add(failed bool) int {
	if w.failed[w.next] {
		w.failures--
	}
	if failed {
		w.failures++
	}
	w.failed[w.next], w.next = failed, (w.next+1)%len(w.failed)
	return w.failures
}

func (w *window) reset() {
	clear(w.failed)
	w.failures = 0
}
