package circuit

import (
	"cmp"
	"context"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/judge"
)

// Call is one that a circuit has admitted. At most one of its methods is called. A trial that
// reports nothing is followed by another after one more break.
type Call struct {
	circuit *Circuit
	trial   bool
	began   judge.Moment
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
	return Call{circuit: c, trial: trial, began: c.evidence.Now()}
}

// Trial reports whether the call decides if the circuit closes.
func (call Call) Trial() bool { return call.trial }

// Succeeded also shows that the failures from before the call began were no outage.
func (call Call) Succeeded() {
	c := call.circuit
	if !call.trial && c.calm.Load() != nil {
		return
	}
	c.mu.Lock()
	c.evidence.Succeeded(call.began)
	c.mu.Unlock()
	call.Answered()
}

// Answered is a success for the breaker that shows nothing about other messages.
func (call Call) Answered() {
	call.circuit.Probed()
	call.report(nil)
}

// Probed notes a sign of life that counts for nothing with the breaker.
func (c *Circuit) Probed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered, c.silentSince = time.Now(), time.Time{}
}

// Silence is how long ago a call first failed, if nothing has been answered since. Otherwise it is 0.
func (c *Circuit) Silence() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silentSince.IsZero() {
		return 0
	}
	return time.Since(c.silentSince)
}

// Failed reports a failure. One that doesn't count does nothing to open the circuit, unless it is a trial's.
func (call Call) Failed(err error, counts bool) *Failure {
	c := call.circuit
	c.mu.Lock()
	c.failed = c.evidence.Now()
	f := &Failure{circuit: c, began: call.began, at: c.failed}
	c.silentSince = cmp.Or(c.silentSince, time.Now())
	c.calm.Store(nil)
	// A call from before the last opening belongs to an outage that is known already.
	counts = counts && call.began > c.opened
	c.mu.Unlock()

	if counts || call.trial {
		c.withoutCalm(func() { call.report(err) })
	}
	return f
}

// Open opens a closed circuit at once.
func (c *Circuit) Open(err error) {
	c.withoutCalm(func() { c.set.Open(context.Background(), c.cfg.Name, err) })
}

func (call Call) report(err error) {
	c := call.circuit
	c.set.Report(context.Background(), breaker.Permit{Name: c.cfg.Name, Allowed: true, Trial: call.trial}, err)
}

// Failure is a failed call, for which either its message or an outage may be to blame.
type Failure struct {
	circuit   *Circuit
	began, at judge.Moment
}

// Outage reports whether the circuit has been open at any time since the call began.
func (f *Failure) Outage() bool {
	c := f.circuit
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.opened > f.began || c.set.Status(c.cfg.Name).State != breaker.Closed
}

// Passed reports whether a call that began after the failure has succeeded.
func (f *Failure) Passed() bool {
	c := f.circuit
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evidence.Passed(f.at)
}

// AnsweredSince reports whether any call or probe has had an answer since a time at which a call failed.
func (f *Failure) AnsweredSince(t time.Time) bool {
	c := f.circuit
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered.After(t)
}
