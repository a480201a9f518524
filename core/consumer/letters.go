package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// letterbox keeps dead letters, and is the source of their retries.
type letterbox interface {
	outbox.Source
	// open returns the label of one of its own deliveries, whose message it leaves as it first came.
	open(d *outbox.Delivery) outbox.Label
	// confirm finds out whether one of its own deliveries is lost.
	confirm(ctx context.Context, r outbox.Receipt) error
	// keep stores a letter. The delivery that it came from is acknowledged afterwards.
	keep(ctx context.Context, l letter) error
	// check returns an error if it can tell that no letter could be kept now.
	check(ctx context.Context) error
	// blamesTheLetter reports whether keep's error is due to that letter, and not to an outage.
	blamesTheLetter(ctx context.Context, err error) bool
}

// writeALetter names the task, for logs and faults.
const writeALetter = "write a dead letter"

type letter struct {
	outbox.Message
	outbox.Label
	// id is the same on each try to keep it.
	id string
	// replaces is the receipt of the dead letter that it was, if only the label has changed.
	replaces *outbox.Receipt
}

// confirm reports false for a dead letter that an operator or another process may have taken.
func (j *job) confirm() bool {
	if j.stale {
		j.stale = bounded(j.ctx, func(ctx context.Context) error { return j.letters.confirm(ctx, j.delivery.Receipt) }) != nil || j.lost()
	}
	return !j.stale
}

// divert sets aside a message that a breaker keeps from its handler.
func (j *job) divert(cause error, retryAt time.Time) ending {
	if j.label.LastError == "" {
		j.label.LastError = failure.Text(cause)
	}
	j.since()
	return j.setAside(outbox.Dead, outbox.ReasonCircuitOpen, retryAt)
}

func (j *job) quarantine(reason outbox.Reason) ending {
	j.label.ShelvedAt = time.Now()
	return j.setAside(outbox.Quarantined, reason, time.Time{})
}

// newLetter labels the message. If it is to be retried, its history is kept for when it comes back.
func (j *job) newLetter(state outbox.State, reason outbox.Reason, due time.Time) letter {
	j.label.Subscription, j.label.State, j.label.Reason, j.label.Due = j.cfg.Name, state, reason, due
	j.label.ShelvedAt = j.label.ShelvedAt.Truncate(time.Millisecond) // as stores keep it
	l := letter{Message: j.delivery.Message, Label: j.label, id: outbox.NewID()}
	if j.feed.letters && !j.reread {
		l.replaces = &j.delivery.Receipt
	}
	if state == outbox.Dead {
		j.ledger.put(l.ID, l.Label, j.history)
	}
	return l
}

// setAside holds on to the message, and so to its key, until its dead letter is safe.
func (j *job) setAside(state outbox.State, reason outbox.Reason, due time.Time) ending {
	l, kept := j.newLetter(state, reason, due), false
	j.persist(j.ctx, writeALetter, func(context.Context) error {
		if j.gone() {
			return nil
		}
		// A write that a stop cut short could leave the message in both places.
		if err := bounded(j.handlerCtx, func(ctx context.Context) error { return j.letters.keep(ctx, l) }); err != nil {
			return fmt.Errorf("message %q: %w", l.ID, err)
		}
		kept = l.replaces == nil || !j.lost()
		return nil
	})
	if !kept {
		return givenUp
	}
	j.countLetter(l)
	return settled
}

// countLetter tells the stats, the log and the observers of a letter that has been written.
func (j *job) countLetter(l letter) {
	switch {
	case l.State == outbox.Quarantined:
		j.counts.quarantined.Add(1)
		j.log.Error("message quarantined", "id", l.ID, "type", l.Type, "reason", l.Reason, "attempts", l.Attempts, "error", l.LastError)
	case j.feed.letters:
		return // it was counted when it first became one
	default:
		j.counts.deadLettered.Add(1)
	}
	j.notifier.SetAside(j.handlerCtx, observe.SetAside{Topic: l.Topic, Subscription: j.cfg.Name, State: l.State, Reason: l.Reason})
}
