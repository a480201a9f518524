package memory

import (
	"context"
	"errors"

	"github.com/outfuse/outfuse/core/outbox"
)

type inboxKey struct{ subscription, id string }

var errGone = errors.New("memory: the message has left the queue")

// Once implements [outbox.Inbox].
func (s *Store) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, tx *Tx) error) (committed bool, err error) {
	if err := e.Validate(); err != nil {
		return false, err
	}
	key := inboxKey{e.Subscription, e.ID}
	if claimed, err := s.claim(ctx, key); !claimed {
		return false, err
	}
	defer s.release(key)

	tx := &Tx{store: s, onCommit: func() error {
		if p := e.Pending; p != nil && s.dequeue(p.Topic, p.Handle) == nil {
			return errGone
		}
		s.inbox[key] = e.Expires
		return nil
	}}
	defer func() { _ = tx.Rollback() }()
	if err := effect(ctx, tx); err != nil {
		return false, err
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if err = tx.Commit(); errors.Is(err, errGone) {
		return false, nil
	}
	return err == nil, err
}

// claim waits until no other call is handling the key, and takes it unless it is recorded.
func (s *Store) claim(ctx context.Context, key inboxKey) (claimed bool, err error) {
	for {
		var released chan struct{}
		err := s.locked(ctx, func() error {
			_, recorded := s.inbox[key]
			if released = s.claims[key]; released == nil && !recorded {
				s.claims[key], claimed = make(chan struct{}), true
			}
			return nil
		})
		if released == nil {
			return claimed, err
		}
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
}

func (s *Store) release(key inboxKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.claims[key])
	delete(s.claims, key)
}

// ExpireInbox implements [outbox.Inbox].
func (s *Store) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (forgotten int, err error) {
	err = s.locked(ctx, func() error {
		for key, expires := range s.inbox {
			if forgotten == r.Limit {
				break
			}
			if !expires.After(r.By) {
				delete(s.inbox, key)
				forgotten++
			}
		}
		return nil
	})
	return forgotten, err
}
