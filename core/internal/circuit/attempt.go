package circuit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Attempt is one run of a handler. Guards find it in the context, and note in it how their calls
// went, so that blame doesn't depend on how the handler wraps its errors. Outside a handler it is
// nil, and takes no notes.
type Attempt struct {
	// ID and Type are the message's.
	ID, Type string
	// Repeat is set if the message has failed before.
	Repeat bool

	mu     sync.Mutex
	misses []Miss // the last call on each circuit, unless that succeeded
	calls  []Pending
	// counted has the circuits toward which one of its failures has counted.
	counted []*Circuit
}

// Pending is a call that has not returned.
type Pending interface {
	// End must ignore all but the first result.
	End(error)
}

// Miss is a guarded call that failed or was refused.
type Miss struct {
	circuit *Circuit
	// Failure is nil if it was refused.
	Failure *Failure
	// RetryAt is set if it was refused.
	RetryAt time.Time
}

type attemptKey struct{}

// WithAttempt returns a context that carries a.
func WithAttempt(ctx context.Context, a *Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, a)
}

// AttemptOf returns the context's attempt, or nil.
func AttemptOf(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a
}

// MessageType is empty outside a handler.
func (a *Attempt) MessageType() string {
	if a == nil {
		return ""
	}
	return a.Type
}

// Cause names the message in a failure, so that an operator can tell if it is always the same one.
func (a *Attempt) Cause(err error) error {
	if a == nil || a.ID == "" {
		return err
	}
	return fmt.Errorf("message %q: %w", a.ID, err)
}

// Began notes a call.
func (a *Attempt) Began(call Pending) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, call)
}

// Returned forgets a call.
func (a *Attempt) Returned(call Pending) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.Index(a.calls, call); i >= 0 {
		a.calls = slices.Delete(a.calls, i, i+1)
	}
}

// Abandon fails the calls that have not returned.
func (a *Attempt) Abandon(err error) {
	a.mu.Lock()
	calls := a.calls
	a.calls = nil
	a.mu.Unlock()
	for _, call := range calls {
		call.End(err)
	}
}

// Answered makes up for earlier misses on the circuit.
func (a *Attempt) Answered(c *Circuit) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.misses = slices.DeleteFunc(a.misses, func(m Miss) bool { return m.circuit == c })
}

// CountsOn reports whether a failure should count toward opening the circuit. A message counts once,
// or one bad message could stop all the others by its own retries.
func (a *Attempt) CountsOn(c *Circuit) bool {
	if a == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Repeat || slices.Contains(a.counted, c) {
		return false
	}
	a.counted = append(a.counted, c)
	return true
}

// Failed notes a call that failed.
func (a *Attempt) Failed(f *Failure) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.misses = slices.DeleteFunc(a.misses, func(m Miss) bool { return m.circuit == f.circuit })
	a.misses = append(a.misses, Miss{circuit: f.circuit, Failure: f})
}

// Refused notes a call that was not made. A failure before it, as in a retry loop, says more.
func (a *Attempt) Refused(c *Circuit, retryAt time.Time) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.ContainsFunc(a.misses, func(m Miss) bool { return m.circuit == c }) {
		a.misses = append(a.misses, Miss{circuit: c, RetryAt: retryAt})
	}
}

// LastMiss returns the latest call that was not made up for.
func (a *Attempt) LastMiss() (Miss, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.misses) == 0 {
		return Miss{}, false
	}
	return a.misses[len(a.misses)-1], true
}
