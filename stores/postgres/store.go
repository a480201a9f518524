package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
	"github.com/outfuse/outfuse/core/storekit"
)

// store is what doesn't depend on the driver.
type store[T any] struct {
	*shared[T]
	marks   *marks
	indexer indexer
	signal  *signal // nil with DisableNotify
}

// shared lends its methods without being a field that callers can reach.
type shared[T any] = sqlstore.KeyedStore[T]

// newStore completes base, which has what depends on the driver.
func newStore[T any](base sqlstore.Config[T], connect connector, cfg Config) (*store[T], error) {
	cfg.TablePrefix = cmp.Or(cfg.TablePrefix, "outfuse_")
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if err := errors.Join(
		storekit.CheckName("Schema", cfg.Schema, 63),
		storekit.CheckName("TablePrefix", cfg.TablePrefix, 40),
	); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	plans := &keptPlans{pooled: cfg.DisableNotify}
	s := &store[T]{marks: newMarks(base.DB, plans, cfg), indexer: indexer{base.DB, sqlstore.NewNames(names(cfg))}}
	if !cfg.DisableNotify {
		s.signal = newSignal(base.DB, connect, cfg)
	}
	base.Dialect, base.Intake = dialect(cfg, s.marks, plans), storekit.Intake{Hook: cfg.AddHook}
	s.shared = sqlstore.NewKeyed(base, keyDialect(s.marks, plans))
	return s, nil
}

// Add implements [outbox.Writer].
func (s *store[T]) Add(ctx context.Context, tx T, messages ...outbox.Message) ([]outbox.Ref, error) {
	refs, err := s.shared.Add(ctx, tx, messages...)
	if err == nil && s.signal != nil {
		s.signal.send(ctx, refs)
	}
	return refs, err
}

// Migrate builds the indexes of a large queue or shelf itself, when the migration refuses to do so under its lock.
func (s *store[T]) Migrate(ctx context.Context) error {
	if err := s.shared.Migrate(ctx); code(err) != tooLargeToIndex {
		return err
	}
	if err := s.indexer.buildAll(ctx); err != nil {
		return fmt.Errorf("migrate: build the indexes: %w", err)
	}
	return s.shared.Migrate(ctx)
}

// Head implements [outbox.Queue].
func (s *store[T]) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	safe := s.marks.safeNow()
	page, err := s.shared.Head(ctx, q)
	if err == nil {
		s.marks.notePageEnd(q, page)
		s.marks.advance(ctx, q, page, safe)
		s.marks.look(ctx)
	}
	return page, err
}

// Watch implements [outbox.Watcher]. It listens on one connection beyond the pool's.
func (s *store[T]) Watch(ctx context.Context, hint func(topic string)) {
	var wg sync.WaitGroup
	if s.signal != nil {
		wg.Go(func() { s.signal.listen(ctx, hint) })
	}
	s.shared.Watch(ctx, hint)
	wg.Wait()
}
