package simulation

import (
	"context"
	"log/slog"
	"slices"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func (w *world) newAdmin(store outbox.Store) *admin.Admin {
	operator, err := admin.New(store, admin.Config{Logger: slog.New(slog.DiscardHandler)})
	w.complain(err)
	return operator
}

// reserve keeps the sweepers off the consumers' topic from the start, whichever process comes up first.
func (w *world) reserve() {
	w.complain(w.newAdmin(w.database.lasting).Reserve(context.Background(), orders, subscription))
}

// tendParked has an operator replay, skip or drop one parked message: mostly a quarantined one, and
// sometimes one that waits or is running. The store's faults can make that fail, so errors are expected.
func (w *world) tendParked(action Kind) {
	parked := w.parked(outbox.Quarantined)
	if w.dice.oneIn(4) {
		parked = w.parked(outbox.Quarantined, outbox.Dead, outbox.Waiting)
	}
	if len(parked) == 0 {
		return
	}
	w.fire(action)
	ctx, m := context.Background(), pick(w.dice, parked...)
	operator := w.newAdmin(newConsumerStore(newLink(w, role{name: "operator", job: operating})))
	switch action {
	case skipParked:
		w.handled.Skipped(m.Ref())
		_ = operator.SkipDelivery(ctx, subscription, m.ID)
	case dropParked:
		w.handled.Purged(m.Ref())
		w.ledger.removed(m.Ref())
		_, _ = operator.Drop(ctx, admin.Filter{ShelfID: m.ShelfID}, admin.DropOptions{})
	default:
		_, _ = operator.Replay(ctx, admin.Filter{ShelfID: m.ShelfID}, admin.ReplayOptions{})
	}
}

// parked returns the consumers' messages that are in these states.
func (w *world) parked(states ...outbox.State) []outbox.Shelved {
	return slices.DeleteFunc(w.database.shelvedIn(w.database.lasting, states...), func(m outbox.Shelved) bool { return m.Subscription == "" })
}

// remove has an operator purge the fault's topic, or skip the first message of a key there. Either can
// fail halfway under the store's faults, so errors are expected. The history has what was removed.
func (w *world) remove(f fault) {
	store := operatorStore{sweeperStore{records{newLink(w, role{name: "operator", job: operating})}}}
	ctx, operator := context.Background(), w.newAdmin(store)
	if f.kind == purge {
		if backlog, err := operator.Backlog(ctx, f.target); err == nil {
			_, _ = operator.Purge(ctx, backlog, admin.PurgeOptions{})
		}
		return
	}
	page, err := store.Head(ctx, outbox.HeadQuery{Topic: f.target, Limit: 10, MaxBytes: 1 << 20})
	if err == nil && len(page.Entries) > 0 {
		_, _ = operator.Skip(ctx, pick(w.dice, page.Entries[0], pick(w.dice, page.Entries...)).Ref())
	}
}

// operatorStore is an operator's view of the database, in which a delete is a purge.
type operatorStore struct{ sweeperStore }

func (s operatorStore) Count(ctx context.Context, q outbox.CountQuery) ([]outbox.Backlog, error) {
	return read(ctx, s.link, queueCall(s.database, (*memory.Store).Count, q))
}

func (s operatorStore) Ack(ctx context.Context, r outbox.AckRequest) error {
	return exec(ctx, s.link, func(ctx context.Context) error { return s.database.purge(ctx, r) })
}
