// Package storetest checks a store against the contracts in package outbox. A store's author
// calls [Run] from a test:
//
//	func TestConformance(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) storetest.Backend {
//			db, store := newEmptyStore(t)
//			return storetest.Backend{
//				Store: store,
//				Begin: func(ctx context.Context) (storetest.Tx, error) { return begin(ctx, db, store) },
//			}
//		})
//	}
//
// The cases of an optional part (the inbox, [outbox.KeyReader] and [outbox.BulkRecords]) are skipped
// for a store that lacks it. All others apply to every store. They ask only for what the contracts
// promise. In particular, a database may make any call wait for as long as another transaction is open.
package storetest

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/outbox"
)

// Backend is a store under test, with the means to write to it as an application would.
type Backend struct {
	// Store is migrated and empty, and has no [outbox.AddHook].
	// If it is an [outbox.Watcher], its hints are checked too.
	Store outbox.Store
	// Begin starts an application's transaction. It is called from several goroutines at once.
	Begin func(ctx context.Context) (Tx, error)

	// MaxBodyBytes is the store's limit on a body, at least 64 KiB. It defaults to [outbox.MaxBodyBytes].
	MaxBodyBytes int
	// MaxTxMessages is the most messages that one transaction can add, at least 10.
	// By default there is no limit.
	MaxTxMessages int

	// Inbox is the store's inbox, from [BindInbox]. Without one, the inbox's cases are skipped.
	Inbox outbox.Inbox[Adder]
	// InboxExpiresItself says that the database forgets expired entries in its own time.
	InboxExpiresItself bool
}

// Tx is an application's transaction, bound to the store's [outbox.Writer].
// The suite ends each one exactly once.
type Tx interface {
	Adder
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// Bind makes a [Tx] of a store's writer and its driver's own transaction.
func Bind[T any](writer outbox.Writer[T], tx T, commit, rollback func(context.Context) error) Tx {
	return boundTx[T]{writer, tx, commit, rollback}
}

type boundTx[T any] struct {
	writer           outbox.Writer[T]
	tx               T
	commit, rollback func(context.Context) error
}

func (b boundTx[T]) Add(ctx context.Context, messages ...outbox.Message) ([]outbox.Ref, error) {
	return b.writer.Add(ctx, b.tx, messages...)
}

func (b boundTx[T]) Commit(ctx context.Context) error   { return b.commit(ctx) }
func (b boundTx[T]) Rollback(ctx context.Context) error { return b.rollback(ctx) }

// Run runs the cases one after another as subtests of t, each on a backend of its own.
// newBackend should release what it opens with t.Cleanup.
func Run(t *testing.T, newBackend func(t *testing.T) Backend) {
	t.Helper()
	for _, c := range allCases() {
		t.Run(c.name, func(t *testing.T) {
			log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			b := newBackend(t)
			if reason := c.reasonToSkip(b); reason != "" {
				t.Skip(reason)
			}
			if err := c.check(t.Context(), b, log); err != nil {
				t.Error(err)
			}
		})
	}
}

type testCase struct {
	name string
	run  func(*rig)
}

// reasonToSkip is empty unless the case is about an optional part that the backend lacks.
func (c testCase) reasonToSkip(b Backend) string {
	_, readsByKey := b.Store.(outbox.KeyReader)
	_, writesInBulk := b.Store.(outbox.BulkRecords)
	switch part, _, _ := strings.Cut(c.name, "/"); {
	case part == "Inbox" && b.Inbox == nil:
		return "the Backend has no Inbox"
	case part == "KeyReader" && !readsByKey:
		return "the Store is no outbox.KeyReader"
	case part == "BulkRecords" && !writesInBulk:
		return "the Store is no outbox.BulkRecords"
	}
	return ""
}

func allCases() []testCase {
	return slices.Concat(
		writerCases(), contentCases(),
		headCases(), selectionCases(), queueCases(), orderCases(), keyCases(), perKeyCases(),
		shelfCases(), listingCases(), moveCases(), chainCases(),
		recordCases(), bulkCases(), storeCases(), sweepingCases(), inboxCases(), takingCases(),
	)
}
