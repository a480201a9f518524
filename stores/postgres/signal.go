package postgres

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

const (
	// Each Add is announced at once, unless there are more than busyAdds in a window. Sweepers then
	// find enough to keep polling, and notifying as often would slow the application.
	window        = 100 * time.Millisecond
	busyAdds      = 40
	busyPause     = 20 * time.Millisecond
	notifyTimeout = 2 * time.Second

	// A store's first few calls of Add wait for their notification, for at most longestWait. Its program
	// may be a short one, which commits and exits before a second connection could even be opened.
	awaitedAdds = 16
	longestWait = 500 * time.Millisecond

	notify = `SELECT pg_notify($1, $2::text || ' ' || topic) FROM unnest($3::text[]) topic`
)

// connector is what a signal needs of the application's pool.
type connector interface {
	// connect opens a connection that doesn't count against the pool.
	connect(ctx context.Context) (*pgx.Conn, error)
	// isFull reports whether a statement would have to wait for a connection.
	isFull() bool
}

// signal carries hints between processes. It notifies outside the application's transaction,
// because a transaction that notifies holds a lock on the whole cluster while it commits.
type signal struct {
	db      sqlstore.DB
	pool    connector
	channel string
	// sender starts our own notifications, of which this process has had a hint already.
	sender string
	logger *slog.Logger

	mu      sync.Mutex
	pending map[string]bool // nil while no goroutine is flushing
	// notified, unless nil, is closed once what is pending has been sent.
	notified chan struct{}
	// awaited counts the calls of Add that have waited for that.
	awaited int
	// adds counts those since windowBegan, and addsBefore those in the window before.
	adds, addsBefore int
	windowBegan      time.Time
}

func newSignal(db sqlstore.DB, pool connector, cfg Config) *signal {
	tables := cmp.Or(cfg.Schema, "public") + "." + cfg.TablePrefix
	return &signal{
		db: db, pool: pool, logger: cfg.Logger,
		channel: fmt.Sprintf("outfuse_%08x", crc32.ChecksumIEEE([]byte(tables))), sender: outbox.NewID(),
	}
}

// send has the topics of refs announced.
func (s *signal) send(ctx context.Context, refs []outbox.Ref) {
	notified := s.enqueue(refs)
	if notified == nil {
		return
	}
	select {
	case <-notified:
	case <-ctx.Done():
	case <-time.After(longestWait): // as behind a pooler with no connection to spare, so don't wait again
		s.mu.Lock()
		defer s.mu.Unlock()
		s.awaited = awaitedAdds
	}
}

// enqueue returns what to wait for, or nil.
func (s *signal) enqueue(refs []outbox.Ref) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.windowBegan) >= window {
		s.adds, s.addsBefore, s.windowBegan = 0, s.adds, time.Now()
	}
	s.adds++
	// With a full pool, the notification may be waiting for the caller's own connection.
	wait := s.awaited < awaitedAdds && !s.pool.isFull()
	if s.pending == nil {
		s.pending = make(map[string]bool)
		go s.flush()
	}
	for _, ref := range refs {
		s.pending[ref.Topic] = true
	}
	if !wait || len(refs) == 0 {
		return nil
	}
	if s.awaited++; s.notified == nil {
		s.notified = make(chan struct{})
	}
	return s.notified
}

// flush notifies at a bounded rate, and ends when there is nothing left to say.
func (s *signal) flush() {
	for {
		s.mu.Lock()
		topics, notified, busy := slices.Collect(maps.Keys(s.pending)), s.notified, max(s.adds, s.addsBefore) > busyAdds
		s.notified = nil
		if clear(s.pending); len(topics) == 0 {
			s.pending = nil
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()

		if s.notify(context.Background(), topics); notified != nil {
			close(notified)
		}
		if busy {
			time.Sleep(busyPause)
		}
	}
}

// notify reports no error, since a lost hint costs at most one interval of latency.
func (s *signal) notify(ctx context.Context, topics []string) {
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	_, _ = s.db.Exec(ctx, sqlstore.Statement{SQL: notify, Args: []any{s.channel, s.sender, topics}, KeepPlan: true})
}

// AddAndCommit is [sqlstore.Store.AddAndCommit]. It has notified by the time it returns, and unlike
// Add it does so after the commit, however long that takes.
func (s *store[T]) AddAndCommit(ctx context.Context, messages ...outbox.Message) ([]outbox.Ref, error) {
	refs, err := s.shared.AddAndCommit(ctx, messages...)
	if len(refs) > 0 && s.signal != nil {
		topics := make(map[string]bool)
		for _, ref := range refs {
			topics[ref.Topic] = true
		}
		s.signal.notify(ctx, slices.Collect(maps.Keys(topics)))
	}
	return refs, err
}
