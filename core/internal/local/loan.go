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

	// mayBeDeleted is set while the handler's own transaction may have deleted it, and deleted once that is sure.
	mayBeDeleted, deleted atomic.Bool
	// mayBeParked is set if it may have left the queue unhandled, so that its key must not simply go on.
	mayBeParked atomic.Bool
}

// Lend returns a loan of one of the topic's messages.
func (s Source) Lend(e outbox.Entry) *Loan {
	return &Loan{store: s.Store, pending: outbox.Pending{Topic: s.Topic, Handle: e.Handle()}, lentAt: time.Now(), lost: make(chan struct{})}
}

// BeginDelete returns the message for an inbox's transaction to delete. That is nil if the inbox is another
// store, or if an earlier transaction may have deleted it already. Tell the result, if that is known.
func (l *Loan) BeginDelete(inbox any) *outbox.Pending {
	if l == nil || !reflect.ValueOf(inbox).Comparable() || inbox != any(l.store) || l.mayBeDeleted.Swap(true) {
		return nil
	}
	return &l.pending
}

// Deleted says that the transaction has committed.
func (l *Loan) Deleted() { l.deleted.Store(true) }

// RolledBack says that it hasn't.
func (l *Loan) RolledBack() { l.mayBeDeleted.Store(false) }

// Parked says, before the acknowledgement, that the message was parked and not handled, or may have been.
// Its key is then read again, and checked for parked messages.
func (l *Loan) Parked() {
	if l != nil {
		l.mayBeParked.Store(true)
	}
}
