// Package parking keeps, on the shelf, the messages that a consumer can't handle now.
//
// The parked messages of one key form a chain, and only its first is ever handled. That one is
// [outbox.Dead], and comes back at its due time, or it is [outbox.Quarantined]. Those behind it are
// [outbox.Waiting], and have no due time, so they cost nothing while they wait.
package parking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Lot is one subscription's parked messages.
type Lot struct {
	Shelf        outbox.Shelf
	Subscription string
}

// Firsts returns the first message of each of these chains that has any, without its body and headers.
func (l Lot) Firsts(ctx context.Context, chains []string) (map[string]outbox.Shelved, error) {
	var firsts map[string]outbox.Shelved
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(chains))), outbox.MaxChains) {
		found, err := l.Shelf.ListShelved(ctx, outbox.ShelfQuery{Subscription: &l.Subscription, FirstOf: some, Limit: len(some)})
		if err != nil {
			return nil, err
		}
		if firsts == nil && len(found) > 0 {
			firsts = make(map[string]outbox.Shelved, len(found))
		}
		for _, m := range found {
			firsts[m.Chain] = m
		}
	}
	return firsts, nil
}

// First returns a chain's first message, or nil if it has none.
func (l Lot) First(ctx context.Context, chain string, content bool) (*outbox.Shelved, error) {
	return l.one(ctx, outbox.ShelfQuery{Chain: chain, Content: content})
}

// Get returns a whole message, or nil if it has gone.
func (l Lot) Get(ctx context.Context, shelfID string) (*outbox.Shelved, error) {
	return l.one(ctx, outbox.ShelfQuery{ShelfID: shelfID, Content: true})
}

func (l Lot) one(ctx context.Context, q outbox.ShelfQuery) (*outbox.Shelved, error) {
	q.Subscription, q.Limit = &l.Subscription, 1
	found, err := l.Shelf.ListShelved(ctx, q)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Put parks a message at the end of its label's chain, and returns the label that it got: behind
// another, a message that was to be retried is waiting instead. One that is parked already is left as it is.
//
// It reads the end of the chain each time, since the key's last owner may still be parking too.
func (l Lot) Put(ctx context.Context, m outbox.Message, label outbox.Label) (outbox.Label, error) {
	var lastID string
	if label.Chain != "" {
		last, err := l.one(ctx, outbox.ShelfQuery{Chain: label.Chain, Backward: true})
		if err != nil {
			return label, err
		}
		if last != nil {
			lastID = last.ShelfID
		}
	}
	if lastID != "" && label.State == outbox.Dead {
		label.State, label.Due = outbox.Waiting, time.Time{}
	}
	return label, l.put(ctx, idAfter(lastID), m, label)
}

func (l Lot) put(ctx context.Context, shelfID string, m outbox.Message, label outbox.Label) error {
	err := l.Shelf.PutShelved(ctx, outbox.Shelved{
		Slot: outbox.Slot{ShelfID: shelfID}, Label: label, Message: m, Fingerprint: Fingerprint(l.Subscription, &m),
	})
	if errors.Is(err, outbox.ErrConflict) {
		return nil
	}
	return err
}

// Rewrite replaces a parked message with a changed copy, in the same place. The copy must differ in
// its fingerprint, or it would be taken for a duplicate of the message that is about to be deleted.
func (l Lot) Rewrite(ctx context.Context, old outbox.Slot, m outbox.Message, label outbox.Label) error {
	if err := l.put(ctx, idAt(old.ShelfID), m, label); err != nil {
		return err
	}
	_, err := l.Shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{old}})
	return err
}

// Wake makes the first message of a chain due, if it was only waiting. Call it after taking a message
// out of a chain. Without it, consumers find that message only when they next look through all that wait.
func (l Lot) Wake(ctx context.Context, chain string) error {
	first, err := l.First(ctx, chain, false)
	if err != nil || first == nil || first.State != outbox.Waiting {
		return err
	}
	first.State, first.Due = outbox.Dead, time.Now()
	err = l.Shelf.Relabel(ctx, outbox.RelabelRequest{Slot: first.Slot, Label: first.Label})
	if errors.Is(err, outbox.ErrConflict) {
		return nil // a consumer has found it already
	}
	return err
}

// Check parks a trial message and takes it back, since a store with a full disk still answers reads.
// It reports whether the store keeps chains, which one from outside this project may not.
//
// The shelf id is always the same, so what a killed process leaves is removed by the next one.
func (l Lot) Check(ctx context.Context) (keepsChains bool, err error) {
	chain, now := ChainOf(l.Subscription, "", "check"), time.Now().Truncate(time.Millisecond)
	slot := outbox.Slot{ShelfID: "check-" + chain, Version: 1}
	for {
		err := l.Shelf.PutShelved(ctx, outbox.Shelved{
			Slot:    slot,
			Label:   outbox.Label{Subscription: l.Subscription, State: outbox.Dispatched, ShelvedAt: now, Chain: chain},
			Message: outbox.Message{ID: slot.ShelfID, Topic: l.Subscription, CreatedAt: now},
		})
		if err != nil && !errors.Is(err, outbox.ErrConflict) {
			return false, err
		}
		stored, err := l.Get(ctx, slot.ShelfID)
		if err != nil {
			return false, fmt.Errorf("read it back: %w", err)
		}
		if stored != nil { // otherwise another process has just taken it back
			_, err = l.Shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{stored.Slot}})
			return stored.Chain == chain, err
		}
	}
}

// IsRunning reports whether a label is a claim: a handler has its message now, or had it when its process died.
func IsRunning(l outbox.Label) bool {
	return l.Reason == outbox.ReasonRunning || l.Reason == outbox.ReasonRunningAlone
}
