package consumer

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	expireEvery = time.Minute
	expireBatch = 500
)

// Once returns a handler that runs in a transaction of the store, which also records the message's
// id. So what it writes through tx happens once, however often the message is delivered, and the
// messages that it adds to the outbox commit with that. Calls to other services can still repeat.
//
// If the consumer reads [FromStore], and that is the same store, the transaction also takes the
// message off the queue. So nothing that must happen may follow it in the handler.
//
// A CloudEvent is known by its source and id together. A message that came with no id is
// quarantined, since its duplicates can't be told.
//
// It takes its name and retention from the consumer that runs it, which also expires the old ids.
func Once[Tx any](inbox outbox.Inbox[Tx], handle func(ctx context.Context, tx Tx, m outbox.Message) error) HandlerFunc {
	var expired atomic.Pointer[time.Time]
	return func(ctx context.Context, m outbox.Message) error {
		c, ok := ctx.Value(inboxKey{}).(inboxTerms)
		if !ok {
			return errors.New("consumer: a handler made by Once needs the context that a consumer gives it")
		}
		if hasMadeUpID(m) {
			return errNoID
		}
		if last := expired.Load(); (last == nil || time.Since(*last) >= expireEvery) && expired.CompareAndSwap(last, new(time.Now())) {
			c.expiries.order(inbox)
		}

		var handlerErr error
		entry := outbox.InboxEntry{Subscription: c.cfg.Name, ID: m.ID, Expires: time.Now().Add(c.cfg.InboxRetention)}
		if id, ok := eventID(m); ok {
			// An id that was recorded with no source stands for every source. It may be this very
			// message, from before its relay sent CloudEvents, or as version 1 of the store recorded it.
			if recorded, err := isRecorded(ctx, inbox, entry); err != nil {
				return &inboxError{err}
			} else if recorded {
				return nil
			}
			entry.ID = id
		}
		entry.Pending = c.loan.BeginDelete(inbox)
		committed, err := inbox.Once(ctx, entry, func(ctx context.Context, tx Tx) error {
			handlerErr = handle(ctx, tx, m)
			return handlerErr
		})
		switch {
		case entry.Pending == nil:
		case committed:
			c.loan.Deleted()
		case err == nil: // it is a duplicate, or has gone: perhaps to quarantine, through another process
			c.loan.RolledBack()
			c.loan.Parked()
		case handlerErr != nil: // after any other error, nobody knows
			c.loan.RolledBack()
		}
		if err != nil && handlerErr == nil {
			return &inboxError{err}
		}
		return err
	}
}

// OnceJSON is [Once] and [JSON] together.
func OnceJSON[Tx, T any](inbox outbox.Inbox[Tx], handle func(ctx context.Context, tx Tx, m outbox.Message, body T) error) HandlerFunc {
	return Once(inbox, func(ctx context.Context, tx Tx, m outbox.Message) error {
		return JSON(func(ctx context.Context, m outbox.Message, body T) error { return handle(ctx, tx, m, body) })(ctx, m)
	})
}

// inboxTerms is what [Once] finds in a handler's context, under an inboxKey.
type inboxTerms struct {
	cfg      *Config
	expiries *expiries
	loan     *local.Loan
}

type inboxKey struct{}

// inboxError is the store's failure and not the handler's, so it is not presumed to be the message's.
type inboxError struct{ err error }

func (e *inboxError) Error() string { return "inbox: " + e.err.Error() }

func (e *inboxError) Unwrap() error { return e.err }

type expirer interface {
	ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (int, error)
}

// expiries clears old ids out of inboxes, off the path of the handlers that ask for it.
type expiries struct {
	orders chan expirer
	log    *slog.Logger
}

func (e *expiries) order(inbox expirer) {
	select {
	case e.orders <- inbox:
	default: // it will be ordered again
	}
}

func (e *expiries) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case inbox := <-e.orders:
			if err := expire(ctx, inbox); err != nil && ctx.Err() == nil {
				e.log.Warn("can't expire old ids from the inbox", "error", err)
			}
		}
	}
}

func expire(ctx context.Context, inbox expirer) error {
	r := outbox.ExpireRequest{By: time.Now(), Limit: expireBatch}
	for {
		var n int
		err := bounded(ctx, func(ctx context.Context) (err error) { n, err = inbox.ExpireInbox(ctx, r); return err })
		if err != nil || n < r.Limit {
			return err
		}
	}
}
