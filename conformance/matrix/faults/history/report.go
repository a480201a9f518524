package history

import (
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

// Kind is a way to break a promise.
type Kind string

// The kinds of violation.
const (
	// Phantom arrived or died, but had not been committed (P1).
	Phantom Kind = "phantom"
	// Lost was committed, but has not arrived and is no dead letter (P1, P2).
	Lost Kind = "lost"
	// Duplicated arrived again, and no fault explains that (P2).
	Duplicated Kind = "duplicated"
	// Reordered first arrived before an earlier message of its key had arrived or died (P3).
	Reordered Kind = "reordered"
	// Displaced has a key and became a dead letter, though nobody skipped it and it isn't [Message.Passable] (P3).
	Displaced Kind = "displaced"
	// Late arrived later than its [Message.Within], so another topic or key has held it up (P4).
	Late Kind = "late"
	// Unfair is a dead letter, or was charged or quarantined, through no fault of its own (P5).
	Unfair Kind = "unfair"
	// Impatient was sent during a Retry-After (P7).
	Impatient Kind = "impatient"
	// Swamped was one too many for InFlight, or for a destination that was full or had just recovered (P7).
	Swamped Kind = "swamped"
	// Stale was sent more than two sweeps after an operator had purged or skipped it.
	Stale Kind = "stale"
	// Unacknowledged was sent while BatchSize others were in flight, or confirmed and still in the queue.
	Unacknowledged Kind = "unacknowledged"
)

// Violation is a promise that was broken for one message.
type Violation struct {
	Kind   Kind
	Ref    outbox.Ref
	Detail string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s: %s/%s/%s %s", v.Kind, v.Ref.Topic, v.Ref.Key, v.Ref.ID, v.Detail)
}

// Report is what [History.Check] found.
type Report struct {
	// These count messages. Duplicates includes those that faults explain.
	Committed, Arrived, Duplicates, DeadLetters int
	// Purged counts the messages that an operator deleted, and that never arrived.
	Purged, Faults int
	// Violations are in the order of the history.
	Violations []Violation
}

// Err is nil if every promise was kept, and otherwise names the first violations.
func (r Report) Err() error {
	const named = 10
	var errs []error
	for _, v := range r.Violations[:min(len(r.Violations), named)] {
		errs = append(errs, errors.New(v.String()))
	}
	if more := len(r.Violations) - named; more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}
