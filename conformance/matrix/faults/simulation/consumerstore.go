package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// inboxStore is what a consumer with [consumer.FromStore] and [consumer.Once] uses.
type inboxStore interface {
	outbox.Store
	outbox.Inbox[*memory.Tx]
}

// consumerStore is a consumer's view of the database, with the parked messages and the inbox.
type consumerStore struct{ sweeperStore }

func newConsumerStore(l *link) inboxStore {
	store := consumerStore{sweeperStore{records{l}}}
	if !l.keyReader {
		return store
	}
	return struct {
		consumerStore
		outbox.KeyReader
	}{store, keyReaderStore(store)}
}

func (s consumerStore) PutShelved(ctx context.Context, m outbox.Shelved) error {
	m.Label, m.ShelfID = s.shiftLabel(m.Label, s.skew), shiftShelfID(m.ShelfID, s.skew)
	return exec(ctx, s.link, func(ctx context.Context) error {
		err := s.database.lasting.PutShelved(ctx, m)
		switch {
		case m.State == outbox.Dispatched: // that is the consumer's check that it can write
		case errors.Is(err, outbox.ErrConflict):
			s.fire(parkedTwice)
		case err == nil:
			s.recordLabel(m.Ref(), m.Label)
			s.checkOneCopy(m.ID)
			if m.State == outbox.Waiting {
				s.fire(parkedBehind)
			}
			if s.fromStore {
				s.fire(parkedFromQueue)
			}
		}
		return err
	})
}

// checkOneCopy looks at the shelf itself, since the inbox would hide a second copy from the history.
func (s consumerStore) checkOneCopy(id string) {
	copies, err := s.database.lasting.ListShelved(context.Background(), outbox.ShelfQuery{Subscription: new(subscription), ID: id, Limit: 2})
	if s.complain(err); len(copies) > 1 {
		s.complain(fmt.Errorf("duplicated: message %s is parked twice at %s", id, s.now()))
	}
}

func (s consumerStore) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	r.Label, r.Slot.ShelfID = s.shiftLabel(r.Label, s.skew), shiftShelfID(r.Slot.ShelfID, s.skew)
	return exec(ctx, s.link, func(ctx context.Context) error {
		found, err := s.database.lasting.ListShelved(ctx, outbox.ShelfQuery{ShelfID: r.Slot.ShelfID, Limit: 1})
		if err == nil {
			err = s.database.lasting.Relabel(ctx, r)
		}
		if err == nil {
			s.recordLabel(found[0].Ref(), r.Label)
		}
		return err
	})
}

func (s consumerStore) recordLabel(ref outbox.Ref, label outbox.Label) {
	s.handled.Parked(ref, label)
	s.ledger.labelled(ref, label, s.link)
}

func (s consumerStore) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	q.DueBy, q.ShelfID, q.After = s.shift(q.DueBy, s.skew), shiftShelfID(q.ShelfID, s.skew), shiftShelfID(q.After, s.skew)
	list, err := read(ctx, s.link, func(ctx context.Context) ([]outbox.Shelved, error) { return s.database.lasting.ListShelved(ctx, q) })
	for i := range list {
		list[i].Label = s.shiftLabel(list[i].Label, -s.skew)
		if list[i].Subscription != "" { // a scheduled message is in no chain
			list[i].ShelfID = shiftShelfID(list[i].ShelfID, -s.skew)
		}
	}
	return list, err
}

func (s consumerStore) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	r.Slots = slices.Clone(r.Slots)
	for i, slot := range r.Slots {
		r.Slots[i].ShelfID = shiftShelfID(slot.ShelfID, s.skew)
	}
	return write(ctx, s.link, func(ctx context.Context) (int, error) { return s.database.lasting.Discard(ctx, r) })
}

// Once is where a message arrives, in the consumer's history: when its effects commit.
func (s consumerStore) Once(ctx context.Context, e outbox.InboxEntry, effect func(context.Context, *memory.Tx) error) (bool, error) {
	ref := s.refs[e.ID]
	var effectErr error
	committed, err := read(ctx, s.link, func(ctx context.Context) (bool, error) {
		committed, err := s.database.lasting.Once(ctx, e, func(ctx context.Context, tx *memory.Tx) error {
			if effectErr = effect(ctx, tx); effectErr != nil {
				return effectErr
			}
			if s.strikes(errorBefore, s.name, 2) {
				return errStoreDown
			}
			return s.reach(ctx)
		})
		if committed {
			s.handled.Received(ref)
		}
		if committed && e.Pending != nil {
			s.fire(takenFromQueue)
		}
		if committed && s.strikes(errorAfter, s.name, 2) {
			return false, errReplyLost
		}
		return committed, err
	})
	switch {
	case err == nil:
		s.handled.Served(ref.Topic)
	case !errors.Is(err, effectErr):
		s.handled.Failed(ref)
	}
	return committed, err
}

func (s consumerStore) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (int, error) {
	return write(ctx, s.link, func(ctx context.Context) (int, error) { return s.database.lasting.ExpireInbox(ctx, r) })
}
