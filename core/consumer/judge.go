package consumer

import (
	"errors"
	"time"

	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// conclude decides what follows an attempt.
func (j *job) conclude(r result) ending {
	switch r.blame {
	case handled:
		j.counts.handled.Add(1)
		return settled
	case interrupted:
		return givenUp
	case unconfirmed:
		return j.retryIn(j.cfg.RetryDelay)
	case skipped:
		return j.skip()
	case unidentified: // like an unknown type, it says nothing of the handler's health
		j.label.LastError = failure.Text(r.err)
		return j.quarantine(outbox.ReasonUnknownType)
	case refused:
		return j.afterRefusal(r)
	default:
		return j.afterFailure(r)
	}
}

func (j *job) afterRefusal(r result) ending {
	switch {
	case r.err == nil || j.route.gate.look().position != flowing:
		return j.retryIn(lookEvery) // the gate will see to it
	case j.cfg.WhileOpen == DeadLetter:
		return j.divert(r.err, r.retryAt)
	default: // the handler has not declared that guard
		return j.retryIn(min(time.Until(r.retryAt), j.cfg.MaxRetryDelay))
	}
}

func (j *job) afterFailure(r result) ending {
	age := j.route.gate.age(j.since())
	retryAt := r.retryAt
	if retryAt.IsZero() {
		// Waiting for as long again as it has been failing doubles the delay, with nothing to store.
		retryAt = time.Now().Add(min(age+j.cfg.RetryDelay, j.cfg.MaxRetryDelay))
	}
	permanent := failure.IsPermanent(r.err)
	// It was the trial for want of a better one, which may be right behind it.
	inTheWay := permanent && r.trial && !j.history.failedAt.IsZero()
	j.note(r)

	inPlace := j.ordered && j.cfg.WhileOpen == Pause && !inTheWay
	patience := time.Until(retryAt)
	if permanent || !inPlace {
		patience = min(patience, j.cfg.RetryDelay)
	}
	if r.doubt != nil && !j.awaitVerdict(r.doubt, patience) {
		return givenUp
	}
	charged := j.judge()

	switch outage := j.history.lastWasOutage; {
	case charged && permanent:
		return j.quarantine(outbox.ReasonPermanent)
	case charged && j.label.Attempts >= j.cfg.MaxAttempts:
		return j.quarantine(outbox.ReasonExhausted)
	case !outage && age >= j.cfg.TTL:
		return j.quarantine(outbox.ReasonExpired)
	case !inPlace:
		return j.setAside(outbox.Dead, outbox.ReasonFailed, retryAt)
	case outage && r.blame != putOff && j.route.gate.look().position != flowing:
		return tryAgain
	default:
		return j.retryIn(time.Until(retryAt))
	}
}

func (j *job) awaitVerdict(d *circuit.Doubt, patience time.Duration) bool {
	j.doubting.Add(1)
	defer j.doubting.Add(-1)
	return j.wait(d.Decided(), patience)
}

func (j *job) note(r result) {
	j.label.LastError = failure.Text(r.err)
	h := &j.history
	h.failedAt, h.doubt, h.ownDoubt, h.blame, h.lastWasOutage = time.Now(), r.doubt, r.ownDoubt, r.blame, false
	if r.outcome() == observe.Failed {
		j.counts.failed.Add(1)
		j.log.Warn("handler failed", "id", j.delivery.ID, "type", j.delivery.Type, "error", j.label.LastError)
	}
}

// judge charges the last failure if that is now fair, and reports whether it did.
func (j *job) judge() (charged bool) {
	h := &j.history
	if h.doubt == nil {
		return false
	}
	switch verdict := h.doubt.Verdict(); {
	case verdict == circuit.Dismissed:
		h.lastWasOutage = true
	case h.blame == putOff:
		h.lastWasOutage = verdict == circuit.Undecided
	case verdict == circuit.Confirmed && h.ownDoubt != nil:
		j.blameHandler()
		return j.judge()
	case verdict == circuit.Confirmed, h.blame == ownFault:
		j.label.Attempts++
		h.excuses, charged = excuses, true
	default:
		return false // a later call may yet tell
	}
	h.doubt = nil
	return charged
}

// blameHandler takes a guarded failure as the handler's own, since the dependency has served another
// call. If no message is handled after it, the handler may be failing on all of them.
func (j *job) blameHandler() {
	h := &j.history
	h.doubt, h.ownDoubt, h.blame = h.ownDoubt, nil, ownFault
	if h.counted {
		return
	}
	undecidedAfter := func(d time.Duration) bool {
		return j.awaitVerdict(h.doubt, d) && h.doubt.Verdict() == circuit.Undecided
	}
	// The handler that made that call may still be running.
	failed := j.counts.failed.Load()
	for wait := j.cfg.RetryDelay; undecidedAfter(wait); wait = lookEvery {
		if len(j.slots) == 0 || j.counts.failed.Load() != failed {
			h.counted = true
			j.own.Count(errors.New(j.label.LastError))
			j.awaitVerdict(h.doubt, j.cfg.RetryDelay)
			return
		}
	}
}
