package dynamodb

import (
	"context"
	"crypto/rand"

	"github.com/outfuse/outfuse/core/outbox"
)

// A guard is an item that keeps a fingerprint unique. Like a link, it can outlive its message, so it
// counts only while the message that it points at has that fingerprint.

func guardItem(m outbox.Shelved) item {
	it := guardKey(m.Fingerprint).item()
	it[attrShelfID], it[attrStamp] = text(m.ShelfID), text(rand.Text())
	return it
}

// putGuarded puts a message that has a fingerprint on the shelf.
func (s *Store) putGuarded(ctx context.Context, n shards, m outbox.Shelved) error {
	for guardIsFree := ifAbsent(); ; {
		actions := append(s.putOnShelf(n, m, 0, ifAbsent()), s.put(guardItem(m), guardIsFree))
		made, err := s.apply(ctx, []move{{actions: actions}})
		if made > 0 || err != nil {
			return err
		}
		if guardIsFree, err = s.explainRefusal(ctx, m); err != nil {
			return err
		}
	}
}

// explainRefusal returns [outbox.ErrConflict] if a message on the shelf has m's shelf id or fingerprint.
// Otherwise it returns the condition on which m's guard may be written.
func (s *Store) explainRefusal(ctx context.Context, m outbox.Shelved) (condition, error) {
	if taken, err := s.getSettledShelved(ctx, shelfKey(m.ShelfID)); err != nil || taken != nil {
		return condition{}, conflictIfNone(0, err)
	}
	guard, err := s.get(ctx, guardKey(m.Fingerprint))
	if err != nil || guard == nil {
		return ifAbsent(), err
	}
	holder, err := s.getSettledShelved(ctx, messageKeyOf(guard))
	if err != nil || holder.text(attrFingerprint) == m.Fingerprint {
		return condition{}, conflictIfNone(0, err)
	}
	return ifUnchanged(guard), nil
}
