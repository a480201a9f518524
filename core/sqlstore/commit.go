package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// commitPatience keeps a try that has waited out a lock's long timeout from being repeated.
const commitPatience = 5 * time.Second

// ErrInDoubt marks a commit that failed without proof that it had no effect.
var ErrInDoubt = errors.New("the commit was not confirmed")

// AddAndCommit adds messages that belong to no other write, in a transaction of their own. If it
// fails, none was added, unless the error is [ErrInDoubt].
func (s *Store[T]) AddAndCommit(ctx context.Context, messages ...outbox.Message) (refs []outbox.Ref, err error) {
	began := time.Now()
	worthRetrying := func(err error) bool {
		return s.transient(err) && !errors.Is(err, ErrInDoubt) && time.Since(began) < commitPatience
	}
	err = storekit.Retry(ctx, worthRetrying, func() error {
		tx, err := s.cfg.Begin(ctx)
		if err != nil {
			return s.explain(err)
		}
		defer rollBack(ctx, tx)
		if refs, err = s.Add(ctx, tx.Native, messages...); err != nil {
			return err
		}
		if err := tx.Commit(ctx); err != nil {
			return fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return refs, nil
}
