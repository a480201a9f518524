package outbox

import (
	"context"
	"time"
)

// Inbox makes the effects of a message happen once, by recording its id in the transaction that has
// them. Tx is the type of that transaction, which the store's [Writer] takes too.
type Inbox[Tx any] interface {
	// Once runs effect in a new transaction that also records the entry, and commits if effect
	// returns nil. It returns effect's error wrapped or as it is, and rolls back after a panic.
	//
	// If the entry's subscription and id are recorded already, nothing is committed, and it returns false
	// and no error. Of several calls at once, only one commits, and no other returns false unless
	// that one has. Where the database asks for a transaction to be retried, effect may run again.
	//
	// effect must not end the transaction, and must return the error of any statement that fails.
	// If ctx has ended by the time that it returns, nothing is committed. After any other error the
	// transaction may or may not have committed, and calling again is safe.
	Once(ctx context.Context, e InboxEntry, effect func(ctx context.Context, tx Tx) error) (committed bool, err error)

	// ExpireInbox forgets some entries that have expired, of any subscription, and returns how many. That
	// is r.Limit if there may be more. A database that expires them by itself may return 0.
	ExpireInbox(ctx context.Context, r ExpireRequest) (int, error)
}

// InboxEntry says that a consumer has handled a message. Its strings are from 1 to [MaxNameBytes]
// of UTF-8 without NUL, and compare as bytes.
type InboxEntry struct {
	Subscription string
	ID           string
	// Expires is when the entry may be forgotten, to the millisecond. It counts until it has been.
	Expires time.Time
	// Pending is set if the consumer took the message from this store's own queue. [Inbox.Once] then also
	// deletes it there, by position and id, in the same transaction. If it has gone, Once commits
	// nothing, and returns false and no error. Whenever nothing is committed, it stays in the queue.
	Pending *Pending
}

// Pending identifies a message in the queue.
type Pending struct {
	Topic  string
	Handle Handle
}

// Validate returns an [*InvalidError] if no inbox would accept e.
func (e InboxEntry) Validate() error {
	for _, f := range [...]struct{ name, value string }{{"subscription", e.Subscription}, {"id", e.ID}} {
		if f.value == "" {
			return &InvalidError{Field: f.name, Problem: "is empty, but the inbox needs one"}
		}
		if err := checkSize(f.name, len(f.value), MaxNameBytes); err != nil {
			return err
		}
		if !isText(f.value) {
			return &InvalidError{Field: f.name, Problem: "is not UTF-8 text without NUL"}
		}
	}
	if e.Expires.IsZero() {
		return &InvalidError{Field: "expiry time", Problem: "is not set, but the inbox needs one"}
	}
	return checkTime("expiry time", e.Expires)
}

// ExpireRequest says what [Inbox.ExpireInbox] forgets.
type ExpireRequest struct {
	// By matches the entries that expire at or before it.
	By time.Time
	// Limit is the most entries to forget. It is positive.
	Limit int
}
