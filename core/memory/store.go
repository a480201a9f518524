// Package memory has a store and a broker that live in one process. They are the reference for
// the contracts in package outbox, and are useful in tests.
package memory

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Config configures a [Store].
type Config struct {
	// AddHook, if set, sees each message as it is added.
	AddHook outbox.AddHook
}

// Store is an [outbox.Store] and an [outbox.Inbox] in memory.
type Store struct {
	intake storekit.Intake
	hints  storekit.Hints

	mu       sync.Mutex
	position int64
	queues   map[string]*queue // by topic, never empty
	shelf    shelf
	records  recordTable
	inbox    map[inboxKey]time.Time     // when each entry expires
	claims   map[inboxKey]chan struct{} // each is closed when its call to Once ends
}

var (
	_ outbox.Store       = (*Store)(nil)
	_ outbox.KeyReader   = (*Store)(nil)
	_ outbox.BulkRecords = (*Store)(nil)
	_ outbox.Watcher     = (*Store)(nil)
	_ outbox.Writer[*Tx] = (*Store)(nil)
	_ outbox.Inbox[*Tx]  = (*Store)(nil)
)

// NewStore returns an empty store.
func NewStore(cfg Config) *Store {
	return &Store{
		intake:  storekit.Intake{Hook: cfg.AddHook},
		queues:  make(map[string]*queue),
		shelf:   newShelf(),
		records: make(recordTable),
		inbox:   make(map[inboxKey]time.Time),
		claims:  make(map[inboxKey]chan struct{}),
	}
}

// Check implements [outbox.Store].
func (s *Store) Check(ctx context.Context) error { return ctx.Err() }

// Watch implements [outbox.Watcher].
func (s *Store) Watch(ctx context.Context, hint func(topic string)) { s.hints.Watch(ctx, hint) }

// locked runs f under the store's lock, unless ctx has ended.
func (s *Store) locked(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return f()
}

// Tx is a transaction. As in a real database, a message draws its position when it is added and
// becomes visible on commit, so transactions can commit out of order.
type Tx struct {
	store   *Store
	entries []*outbox.Entry
	// onCommit, if set, runs first and under the store's lock. Its error rolls the transaction back.
	onCommit func() error
	done     bool
}

var errTxDone = errors.New("memory: the transaction has ended")

// Begin starts a transaction.
func (s *Store) Begin() *Tx { return &Tx{store: s} }

// Add implements [outbox.Writer].
func (s *Store) Add(ctx context.Context, tx *Tx, messages ...outbox.Message) ([]outbox.Ref, error) {
	messages, refs, err := s.intake.Prepare(ctx, messages)
	if err != nil {
		return nil, err
	}
	err = s.locked(ctx, func() error {
		if tx.done {
			return errTxDone
		}
		for _, m := range messages {
			tx.entries = append(tx.entries, s.newEntry(clone(m)))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.hints.Hint(refs)
	return refs, nil
}

// Commit makes the transaction's messages pending.
func (tx *Tx) Commit() error {
	return tx.end(func() error {
		if tx.onCommit != nil {
			if err := tx.onCommit(); err != nil {
				return err
			}
		}
		for _, e := range tx.entries {
			tx.store.enqueue(e)
		}
		return nil
	})
}

// Rollback forgets the transaction's messages.
func (tx *Tx) Rollback() error { return tx.end(func() error { return nil }) }

func (tx *Tx) end(apply func() error) error {
	tx.store.mu.Lock()
	defer tx.store.mu.Unlock()
	if tx.done {
		return errTxDone
	}
	err := apply()
	tx.done, tx.entries = true, nil
	return err
}

func clone(m outbox.Message) outbox.Message {
	m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	return m
}
