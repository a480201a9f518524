package consumer

import (
	"errors"
	"time"

	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// judge decides what a handler's error means for its message, and writes that into the job's label.
//
// An outage must never use up a message's attempts, and whether a failure was part of one shows only
// afterwards. So a failure is noted when it happens, and charged when its retry is due.
type judge struct {
	cfg *Config
}

// failedTry is one failure of a message.
type failedTry struct {
	// at is when it happened, and previous when the one before did.
	at, previous time.Time
	// call is the failure as its breaker saw it: a dependency's, or else the subscription's.
	call *circuit.Failure
	// elsewhere is set if it arose outside the handler: in a guarded call, or in the inbox.
	elsewhere bool
	// settled is set once it can no longer be charged.
	settled bool
}

// note takes the error of an attempt. own is that attempt as a call of the subscription's breaker.
func (g judge) note(j *job, err error, a *circuit.Attempt, own circuit.Call) observe.Outcome {
	miss, missed := a.LastMiss()
	asked, askedForTime := errors.AsType[*outbox.RetryAfterError](err)
	askedUntil := time.Now()
	if askedForTime {
		askedUntil = askedUntil.Add(max(failure.RetryAfter(asked), time.Millisecond))
	}
	j.label.LastError = failure.Text(err)
	failedBefore := j.failedAt()

	switch {
	case errors.Is(err, errNoID): // like an unknown type, it says nothing of the handler's health
		j.quarantine(outbox.ReasonUnknownType)
	case missed && miss.Failure == nil:
		j.retryAt(earlier(miss.RetryAt, time.Now().Add(g.cfg.MaxRetryDelay)), outbox.ReasonCircuitOpen)
		return observe.Deferred
	case failure.IsPermanent(err):
		own.Failed(a.Cause(err), false)
		j.label.Attempts++
		j.quarantine(outbox.ReasonPermanent)
	case askedForTime && !missed:
		g.postpone(j, outbox.ReasonPutOff, askedUntil, true)
		return observe.Deferred
	case missed:
		own.Failed(a.Cause(err), false)
		j.last = &failedTry{at: time.Now(), call: miss.Failure, elsewhere: true, settled: askedForTime, previous: failedBefore}
		g.postpone(j, outbox.ReasonFailed, askedUntil, askedForTime)
	default:
		_, inInbox := errors.AsType[*inboxError](err)
		j.last = &failedTry{at: time.Now(), call: own.Failed(a.Cause(err), !a.Repeat), elsewhere: inInbox, previous: failedBefore}
		g.postpone(j, outbox.ReasonFailed, askedUntil, false)
	}
	return observe.Failed
}

// postpone sets the time of a retry: the one that was asked for, or else after a backoff. A message
// that has used up its TTL is quarantined instead.
func (g judge) postpone(j *job, reason outbox.Reason, due time.Time, asked bool) {
	var age time.Duration
	if j.hasFailed() || j.label.Reason == outbox.ReasonPutOff {
		age = j.route.closedFor(j.label.ShelvedAt)
	} else {
		j.label.ShelvedAt = storeTime()
	}
	if age >= g.cfg.TTL && (reason == outbox.ReasonPutOff || mayExpire(j)) {
		j.quarantine(outbox.ReasonExpired)
		return
	}
	if !asked {
		// Waiting for as long again as it has been failing doubles the delay, with nothing to store.
		due = time.Now().Add(min(age+g.cfg.RetryDelay, g.cfg.MaxRetryDelay))
	}
	j.retryAt(due, reason)
}

// mayExpire spares a message that has never been charged, while its dependency answers nobody. On a
// quiet queue, an outage may never see enough messages to open its breaker.
func mayExpire(j *job) bool {
	f := j.last
	return !f.call.Outage() && (!f.elsewhere || j.label.Attempts > 0 || f.call.AnsweredSince(f.previous))
}

// charge counts the last failure against a message, if that is fair, and quarantines it after too many.
func (g judge) charge(j *job) {
	f := j.last
	if f == nil || f.settled {
		return
	}
	f.settled = true
	if f.call.Outage() || f.elsewhere && !f.call.Passed() {
		return
	}
	if j.label.Attempts++; j.label.Attempts >= g.cfg.MaxAttempts {
		j.quarantine(outbox.ReasonExhausted)
	}
}

// chargeCrash judges a parked message whose claim ran out while its handler ran. That is its own
// fault only if no other handler was running. It reports whether the message must run alone.
func (g judge) chargeCrash(j *job) (alone bool) {
	switch j.label.Reason {
	case outbox.ReasonRunningAlone:
		j.label.LastError = "the process died while it handled this message and no other"
		if j.label.Attempts++; j.label.Attempts >= g.cfg.MaxAttempts {
			j.quarantine(outbox.ReasonCrashed)
			return true
		}
	case outbox.ReasonRunning, outbox.ReasonCrashed:
	default:
		return false
	}
	j.label.Reason = outbox.ReasonCrashed
	return true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
