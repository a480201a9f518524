package consumer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// claimFor is how long other processes leave alone a dead letter that one has taken. A claim is no
// more than a later due time, so it ends by itself if its process dies.
const claimFor = 30 * time.Second

// shelfBox keeps dead letters on a store's shelf. It is its own subscription, one at a time.
type shelfBox struct {
	shelf        outbox.Shelf
	subscription string
	pollEvery    time.Duration

	mu     sync.Mutex
	last   outbox.Receipt
	claims map[outbox.Receipt]*claim
}

type claim struct {
	turn  chan struct{} // held while it is written, since each write needs the last one's version
	slot  outbox.Slot
	label outbox.Label // as it was found
	until time.Time
	lost  chan struct{}
}

func newShelfBox(shelf outbox.Shelf, subscription string, pollEvery time.Duration) *shelfBox {
	return &shelfBox{shelf: shelf, subscription: subscription, pollEvery: pollEvery, claims: make(map[outbox.Receipt]*claim)}
}

func (b *shelfBox) Subscribe(context.Context, outbox.SubscribeRequest) (outbox.Subscription, error) {
	return b, nil
}

func (b *shelfBox) Receive(ctx context.Context, limit int) (deliveries []outbox.Delivery, err error) {
	for {
		err = bounded(ctx, func(ctx context.Context) error { return b.claimDue(ctx, limit, &deliveries) })
		if len(deliveries) > 0 {
			return deliveries, nil
		}
		if err != nil {
			return nil, err
		}
		if !sleep(ctx, b.pollEvery) {
			return nil, ctx.Err()
		}
	}
}

func (b *shelfBox) claimDue(ctx context.Context, limit int, deliveries *[]outbox.Delivery) error {
	due, err := b.shelf.ListShelved(ctx, outbox.ShelfQuery{
		States: []outbox.State{outbox.Dead}, Subscription: &b.subscription, DueBy: time.Now(), Limit: limit, Content: true,
	})
	if err != nil {
		return err
	}
	for _, m := range due {
		c := &claim{turn: make(chan struct{}, 1), slot: m.Slot, label: m.Label, lost: make(chan struct{})}
		if err := b.renew(ctx, c); errors.Is(err, outbox.ErrConflict) {
			continue // another process has it
		} else if err != nil {
			return err
		}
		b.mu.Lock()
		b.last++
		b.claims[b.last] = c
		*deliveries = append(*deliveries, outbox.Delivery{Message: m.Message, Receipt: b.last, Lost: c.lost})
		b.mu.Unlock()
	}
	return nil
}

func (b *shelfBox) renew(ctx context.Context, c *claim) error {
	label := c.label
	label.Due = time.Now().Add(claimFor)
	err := b.shelf.Relabel(ctx, outbox.RelabelRequest{Slot: c.slot, Label: label})
	if err == nil {
		c.slot.Version, c.until = c.slot.Version+1, label.Due
	}
	return err
}

// write calls f with a claim that still stands. The claim ends if f says so, or if someone else
// has changed the letter, as an operator may.
func (b *shelfBox) write(ctx context.Context, r outbox.Receipt, f func(*claim) (ends bool, err error)) error {
	c := b.find(r)
	if c == nil {
		return nil
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.find(r) == nil {
		return nil
	}
	ends, err := f(c)
	if errors.Is(err, outbox.ErrConflict) {
		close(c.lost)
		ends, err = true, nil
	}
	if ends && err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.claims, r)
	}
	return err
}

func (b *shelfBox) find(r outbox.Receipt) *claim {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.claims[r]
}

func (b *shelfBox) each(ctx context.Context, receipts []outbox.Receipt, f func(*claim) (ends bool, err error)) error {
	for _, r := range receipts {
		if err := b.write(ctx, r, f); err != nil {
			return err
		}
	}
	return nil
}

func (b *shelfBox) held() []outbox.Receipt {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.claims))
}

func (b *shelfBox) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	return b.each(ctx, receipts, func(c *claim) (bool, error) {
		_, err := b.shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{c.slot}})
		return true, err
	})
}

func (b *shelfBox) Extend(ctx context.Context) error {
	return b.each(ctx, b.held(), func(c *claim) (bool, error) {
		if time.Until(c.until) > claimFor/2 {
			return false, nil
		}
		return false, b.renew(ctx, c)
	})
}

func (b *shelfBox) Close(ctx context.Context) error {
	err := b.each(ctx, b.held(), func(c *claim) (bool, error) {
		return true, b.shelf.Relabel(ctx, outbox.RelabelRequest{Slot: c.slot, Label: c.label})
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.claims)
	return err
}

func (b *shelfBox) open(d *outbox.Delivery) outbox.Label {
	if c := b.find(d.Receipt); c != nil {
		return c.label
	}
	return outbox.Label{} // lost already
}

func (b *shelfBox) confirm(ctx context.Context, r outbox.Receipt) error {
	return b.write(ctx, r, func(c *claim) (bool, error) { return false, b.renew(ctx, c) })
}

func (b *shelfBox) keep(ctx context.Context, l letter) error {
	if l.replaces != nil {
		return b.write(ctx, *l.replaces, func(c *claim) (bool, error) {
			return true, b.shelf.Relabel(ctx, outbox.RelabelRequest{Slot: c.slot, Label: l.Label})
		})
	}
	err := b.shelf.PutShelved(ctx, outbox.Shelved{Slot: outbox.Slot{ShelfID: l.id}, Label: l.Label, Message: l.Message})
	if errors.Is(err, outbox.ErrConflict) {
		return nil // an earlier try did land
	}
	return err
}

// check writes to the shelf and takes it back, since a store with a full disk still answers reads.
// Its shelf id is always the same, so what a killed process leaves is removed by the next one.
func (b *shelfBox) check(ctx context.Context) error {
	id := fmt.Sprintf("check-%.16x", sha256.Sum256([]byte(b.subscription)))
	now := time.Now().Truncate(time.Millisecond)
	err := b.shelf.PutShelved(ctx, outbox.Shelved{
		Slot:    outbox.Slot{ShelfID: id},
		Label:   outbox.Label{Subscription: b.subscription, State: outbox.Dispatched, ShelvedAt: now},
		Message: outbox.Message{ID: id, Topic: b.subscription, CreatedAt: now},
	})
	if err != nil && !errors.Is(err, outbox.ErrConflict) {
		return err
	}
	_, err = b.shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{{ShelfID: id, Version: 1}}})
	return err
}

// blamesTheLetter goes by whether another write works, since each store has its own error for a message that is too large.
func (b *shelfBox) blamesTheLetter(ctx context.Context, _ error) bool {
	return bounded(ctx, b.check) == nil
}
