// Package judge decides what a failed send means: retry the message later, give up on it, or blame
// the destination.
//
// The evidence is what else gets through. A message that fails while others are confirmed is at
// fault itself, and only its key waits. When different messages fail and none is confirmed, the
// destination is at fault, and no message pays for that.
//
// The package does no I/O and has no clock, and is not safe for concurrent use.
package judge

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// maxRefusals is how many dead letters a destination can make without confirming anything.
	maxRefusals = 3
	// blockedAfter is how many failures make a message worth an operator's attention.
	blockedAfter = 3
	// maxVictims is how many messages are remembered of one outage. Each trial would add a few.
	maxVictims = 1000
)

// Policy is when to give up on a topic's messages.
type Policy struct {
	// MaxAttempts is how many charged failures make a dead letter.
	MaxAttempts int
	// Refusals is how many refusals of one message are believed.
	Refusals int
	// PassDead allows giving up on a message that has a key.
	PassDead bool
}

// Judge knows one topic's failing messages.
type Judge struct {
	policy   Policy
	evidence Evidence

	failing  map[outbox.Group]*message
	byAge    list.List // of *message, in the order of their first failures
	unpassed list.List // of *message, in the order of their last failures
	schedule schedule
	notes    notes

	// These tell what has happened since the last confirmation, which came at lastConfirmed.
	lastConfirmed Moment
	// victims is how many different messages have failed, apart from those that are known to be at fault.
	victims int
	// freshFailure is set if a message that had never failed has been sent, and has failed.
	freshFailure bool
	// refusals is how many dead letters the destination's refusals have made.
	refusals int
	// refusingSince is when the first of those was made.
	refusingSince Moment
	// acceptingSince is when the send began whose confirmation last ended that count.
	acceptingSince Moment

	// healed has the outcomes after which a retry has been confirmed.
	healed [outbox.Unsendable + 1]bool
	pause  trouble.Pause
	// restored is when the judge last took over from another process.
	restored time.Time
}

// message is the first of its group, and has failed.
type message struct {
	trouble.Message
	// failedAt and failedTime are when it last failed. Both are zero if that was in another process.
	failedAt   Moment
	failedTime time.Time
	// failedBefore is the failure before that.
	failedBefore Moment
	// lastOutcome is that failure's.
	lastOutcome outbox.Outcome
	// hung is set if that was a timeout.
	hung bool
	// recorded is set if it has a record in the store, or is about to.
	recorded bool
	// inByAge is nil once the message has been removed.
	inByAge, inUnpassed *list.Element
	slot                slot
}

func (m *message) isRemoved() bool { return m.inByAge == nil }

// New returns a judge that knows of no failures.
func New(policy Policy) *Judge {
	return &Judge{policy: policy, failing: make(map[outbox.Group]*message)}
}

// Now returns a moment that is after all earlier ones. Take one as each send begins.
func (j *Judge) Now() Moment { return j.evidence.Now() }

// Confirmed notes a confirmation, of a send that began at that moment.
// Of one send's results, pass the confirmations first.
func (j *Judge) Confirmed(h outbox.Handle, began Moment) {
	if m := j.find(h); m != nil {
		j.healed[m.lastOutcome] = true
		j.remove(m)
	}
	j.evidence.Succeeded(began)
	for j.unpassed.Len() > 0 && j.evidence.Passed(j.unpassed.Front().Value.(*message).failedAt) {
		m := j.unpassed.Front().Value.(*message)
		j.setPassed(m, true)
		if !m.Alone && (m.Failures > 1 || m.hung) {
			// It may have been the victim of an outage that is now over. But if it hung, another try could
			// hold a place for as long again, so it waits with those that fail alone.
			m.Alone = m.hung
			m.RetryAt = m.Since
			j.schedule.set(m, m.RetryAt)
		}
		j.noteChange(m)
	}
	// A send from before the refusals doesn't show that the destination still takes anything.
	if j.refusals > 0 && began > j.refusingSince {
		j.refusals, j.acceptingSince, j.notes.topicChanged = 0, began, true
	}
	j.lastConfirmed, j.victims, j.freshFailure = j.Now(), 0, false
}

// Verdict is what a failure means.
type Verdict struct {
	// GiveUp, if set, is why the message becomes a dead letter, after so many Attempts.
	GiveUp   outbox.Reason
	Attempts int

	// Outage is set if the failure speaks against the destination.
	Outage bool
	// OwnFault is set if other messages have got through since this one first failed. Its failures
	// then say nothing about how much the destination can take.
	OwnFault bool
	// Exonerates is set the first time that it is, if the failure before had been put down to the destination.
	Exonerates bool
	// NewlyBlocked is set when the message first needs an operator's attention.
	NewlyBlocked bool
}

// Failed judges a result that is neither Confirmed nor NotAttempted, of a send that began at that moment.
func (j *Judge) Failed(e *outbox.Entry, r outbox.Result, began Moment, now time.Time) Verdict {
	m := j.find(e.Handle())
	if m == nil {
		m = j.add(trouble.Message{Key: e.Key, ID: e.ID, Position: e.Position, Timed: !e.DeliverAt.IsZero(), Since: now})
	}
	v := Verdict{Exonerates: m.Passed && !m.Alone && m.lastOutcome == outbox.Faulted}
	m.count(r.Outcome)
	v.OwnFault = m.Alone

	v.GiveUp, v.Attempts = j.reasonToGiveUp(m, r.Outcome, began)
	if v.GiveUp != "" {
		if v.GiveUp == outbox.ReasonRefused {
			j.refusals++
			if j.refusals == 1 {
				j.refusingSince = j.Now()
			}
			j.notes.topicChanged = true
		}
		j.remove(m)
		return v
	}
	v.Outage = j.suggestsOutage(m, r.Outcome, began)
	waitsLong := m.Alone && failure.RetryAfter(r.Err) > longestBackoff
	v.NewlyBlocked = !m.Blocked && !v.Outage && (m.Failures >= blockedAfter || m.Unsendable || waitsLong)
	m.Blocked = m.Blocked || v.NewlyBlocked
	j.postpone(m, r, v.Outage, now)
	if !v.OwnFault {
		j.pauseFor(r.Err, now)
	}
	if v.Outage && m.Failures == 1 && j.victims > maxVictims {
		j.remove(m)
	}
	return v
}

// count adds a failure. It is charged only if the destination has taken another message since the
// one before, which no outage can explain.
func (m *message) count(outcome outbox.Outcome) {
	m.Failures++
	if outcome == outbox.Refused {
		m.Refused++
	}
	if m.Passed && outcome == outbox.Ambiguous {
		m.Charged++
	}
	// That it was unsendable says nothing of who is at fault once it does reach the destination.
	wasAlone := m.Alone && !m.Unsendable
	m.Unsendable = outcome == outbox.Unsendable
	m.Alone = wasAlone || m.Passed || m.Unsendable
}

func (j *Judge) mayGiveUp(m *message) bool { return m.Key == "" || j.policy.PassDead }

func (j *Judge) reasonToGiveUp(m *message, outcome outbox.Outcome, began Moment) (_ outbox.Reason, attempts int) {
	switch {
	case !j.mayGiveUp(m):
		return "", 0
	case outcome == outbox.Unsendable:
		return outbox.ReasonUnsendable, 1
	case outcome == outbox.Refused && m.Refused >= j.policy.Refusals && j.believesRefusal(began):
		return outbox.ReasonRefused, m.Refused
	case m.Charged >= j.policy.MaxAttempts:
		return outbox.ReasonExhausted, m.Charged
	default:
		return "", 0
	}
}

// believesRefusal doubts a send from before the count last ended. A receiver that refused everything for
// a moment could otherwise cost three more dead letters for each confirmation among its late answers.
func (j *Judge) believesRefusal(began Moment) bool {
	return j.refusals < maxRefusals && began >= j.acceptingSince
}

// suggestsOutage asks for more evidence the more the outcome points at the message itself.
func (j *Judge) suggestsOutage(m *message, outcome outbox.Outcome, began Moment) bool {
	if m.Alone {
		return false
	}
	if m.failedAt <= j.lastConfirmed {
		j.victims++
	}
	if began < j.lastConfirmed {
		return false // another message got through while this one was on its way
	}
	j.freshFailure = j.freshFailure || m.Failures == 1
	switch outcome {
	case outbox.Refused:
		return j.victims+j.refusals > maxRefusals
	case outbox.Ambiguous:
		return m.Failures == 1 || j.freshFailure && j.victims > 1
	default:
		return j.freshFailure || j.victims > 1
	}
}

// postpone sets the time of a message's retry.
func (j *Judge) postpone(m *message, r outbox.Result, outage bool, now time.Time) {
	wait := Backoff(m.Failures)
	m.Throttled = m.Alone && failure.RetryAfter(r.Err) > 0
	switch {
	case m.Throttled:
		wait = max(failure.RetryAfter(r.Err), Backoff(1)) // the destination knows better than a backoff does
	case outage && r.Outcome != outbox.Refused:
		wait = Backoff(1) // the whole topic waits, and this message should go as soon as that ends
	}
	j.setPassed(m, false)
	m.RetryAt, m.LastError = now.Add(wait), failure.Text(r.Err)
	m.failedBefore = m.failedAt
	m.failedAt, m.failedTime, m.lastOutcome = j.Now(), now, r.Outcome
	m.hung = errors.Is(r.Err, context.DeadlineExceeded)
	j.schedule.set(m, m.RetryAt)
	m.recorded = m.recorded || m.Blocked || m.Charged > 0 || m.Throttled
	j.noteChange(m)
}

func (j *Judge) setPassed(m *message, passed bool) {
	if m.inUnpassed != nil {
		j.unpassed.Remove(m.inUnpassed)
	}
	m.Passed, m.inUnpassed = passed, nil
	if !passed {
		m.inUnpassed = j.unpassed.PushBack(m)
	}
}

func (j *Judge) pauseFor(err error, now time.Time) {
	if delay := failure.RetryAfter(err); delay > 0 && now.Add(delay).After(j.pause.Until) {
		j.pause = trouble.Pause{Until: now.Add(delay), Cause: failure.Text(err)}
		j.notes.topicChanged = true
	}
}

// PausedUntil is when the destination's last Retry-After ends, or zero.
func (j *Judge) PausedUntil() time.Time { return j.pause.Until }

// Resume ends the pause.
func (j *Judge) Resume() {
	j.notes.topicChanged = j.notes.topicChanged || !j.pause.Until.IsZero()
	j.pause = trouble.Pause{}
}

// Failing returns what is known of a group's first message, or nil if that has not failed.
func (j *Judge) Failing(g outbox.Group) *trouble.Message {
	if m := j.failing[g]; m != nil {
		return &m.Message
	}
	return nil
}

// AllFailing returns every failing message.
func (j *Judge) AllFailing() []outbox.Handle {
	handles := make([]outbox.Handle, 0, len(j.failing))
	for _, m := range j.failing {
		handles = append(handles, m.Handle())
	}
	return handles
}

// Len is how many messages are failing.
func (j *Judge) Len() int { return len(j.failing) }

// Forget drops a message that has left the queue in another way than by being confirmed.
func (j *Judge) Forget(h outbox.Handle) {
	if m := j.find(h); m != nil {
		j.remove(m)
	}
}

func (j *Judge) find(h outbox.Handle) *message {
	if m := j.failing[h.Group()]; m != nil && m.Handle() == h {
		return m
	}
	return nil
}

func (j *Judge) add(known trouble.Message) *message {
	m := &message{Message: known}
	g := m.Handle().Group()
	if replaced := j.failing[g]; replaced != nil {
		j.remove(replaced)
	}
	j.failing[g], m.inByAge = m, j.byAge.PushBack(m)
	return m
}

func (j *Judge) remove(m *message) {
	delete(j.failing, m.Handle().Group())
	if !m.Alone && m.failedAt > j.lastConfirmed {
		j.victims = max(j.victims-1, 0)
	}
	j.byAge.Remove(m.inByAge)
	j.setPassed(m, true)
	j.schedule.remove(m)
	m.inByAge = nil
	j.noteChange(m)
}
