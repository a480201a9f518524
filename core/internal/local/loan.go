package local

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Loan is a message that is lent, and is still in the queue. Its methods do nothing if it is nil,
// which stands for a message from a broker.
type Loan struct {
	store   outbox.Store
	pending outbox.Pending
	lentAt  time.Time
	lost    chan struct{}

	// taking is set while the handler's own transaction may have deleted it, and taken once that is sure.
	taking, taken atomic.Bool
	parked        atomic.Bool
}

// Lend returns a loan of one of the topic's messages.
func (s Source) Lend(e outbox.Entry) *Loan {
	return &Loan{store: s.Store, pending: outbox.Pending{Topic: s.Topic, Handle: e.Handle()}, lentAt: time.Now(), lost: make(chan struct{})}
}

// Take returns the message for an inbox's transaction to delete. That is nil if the inbox is another
// store, or if an earlier transaction may have deleted it already. Call Taken if the result is known.
func (l *Loan) Take(inbox any) *outbox.Pending {
	if l == nil || !reflect.ValueOf(inbox).Comparable() || inbox != any(l.store) || l.taking.Swap(true) {
		return nil
	}
	return &l.pending
}

// Taken tells whether the transaction that had the message from Take has committed.
func (l *Loan) Taken(committed bool) {
	l.taken.Store(committed)
	l.taking.Store(committed)
}

// Parked says, before the acknowledgement, that the message was parked and not handled.
func (l *Loan) Parked() {
	if l != nil {
		l.parked.Store(true)
	}
}
