package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/outbox"
)

// job is a message on its way to its handler, whether it came from a source or was parked. One
// goroutine owns it at a time.
type job struct {
	outbox.Message
	// label says what is to become of it after a setback, and is what it is parked with.
	label outbox.Label
	// route is nil if it can't be handled, and unknown then says why.
	route   *route
	unknown error
	// last is its last failure in this process, if any.
	last *failedTry
	// redelivered is set if it has been to a consumer before.
	redelivered bool

	// lost, unless nil, is closed when the message is no longer ours to handle.
	lost <-chan struct{}
	// loan is set if the message is still in the queue of a store.
	loan *local.Loan
}

var errNoHandler = errors.New("no handler takes the type")

// identify fits the message for a store and finds its route. It runs the user's Identify if asked to.
func (j *job) identify(cfg *Config, routes *routes, askUser bool) {
	m := &j.Message
	if askUser && cfg.Identify != nil {
		id := m.ID
		if hasMadeUpID(*m) {
			m.ID = "" // as its producer sent it
		}
		if err := failure.Catch(func() error { return cfg.Identify(m) }); err != nil {
			j.unknown = fmt.Errorf("identify: %w", err)
		}
		m.ID = cmp.Or(m.ID, id)
	}
	makeStorable(m, cfg.Name)
	if j.unknown != nil {
		return
	}
	if j.route = routes.find(m.Type); j.route == nil {
		j.unknown = fmt.Errorf("%w %q", errNoHandler, m.Type)
	}
}

func (j *job) isLost() bool { return isClosed(j.lost) }

func (j *job) hasFailed() bool { return j.label.Reason == outbox.ReasonFailed || j.label.Attempts > 0 }

// failedAt is when it last failed, as far as is known, or zero.
func (j *job) failedAt() time.Time {
	switch {
	case j.last != nil:
		return j.last.at
	case j.hasFailed():
		return j.label.ShelvedAt
	default:
		return time.Time{}
	}
}

// retryAt labels it to be tried again. One that has failed keeps that as its reason, since it has
// then counted toward a breaker, and must not do so again.
func (j *job) retryAt(due time.Time, reason outbox.Reason) {
	if j.label.Reason != outbox.ReasonFailed {
		j.label.Reason = reason
	}
	j.label.State, j.label.Due = outbox.Dead, due
	j.label.ShelvedAt = cmp.Or(j.label.ShelvedAt, storeTime())
}

func (j *job) quarantine(reason outbox.Reason) {
	j.label.State, j.label.Reason, j.label.Due, j.label.ShelvedAt = outbox.Quarantined, reason, time.Time{}, storeTime()
}

func (j *job) isQuarantined() bool { return j.label.State == outbox.Quarantined }

// storeTime is now, as exactly as every store keeps it.
func storeTime() time.Time { return time.Now().Truncate(time.Millisecond) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
