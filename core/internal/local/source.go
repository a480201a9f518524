// Package local lends the messages of one topic to a consumer, straight from the store's queue.
//
// Like a sweeper, it reads each key from its head into a window, which lends one message of a key at a
// time. So two processes that serve a key at once cause duplicates, but never a wrong order, and the
// slots by which they share a topic need be no more than an agreement.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/outbox"
)

// Source is one topic of a store.
type Source struct {
	Store outbox.Store
	Topic string
}

// Options is what a subscription needs of its consumer. Each field may be zero.
type Options struct {
	// Parked is where the consumer parks messages. A key that has any there is left in the queue.
	Parked *parking.Lot
	// Blocked is told of the first parked message of each such key that is found.
	Blocked func(first *outbox.Shelved)
	// Freed signals that a key's last parked message has gone.
	Freed <-chan struct{}
	// Breakers is where operators' holds are. It defaults to the source's store.
	Breakers breaker.Store
	Logger   *slog.Logger
}

// Validate names what is wrong with the source.
func (s Source) Validate() error {
	if s.Store == nil {
		return errors.New("FromStore needs a store")
	}
	return setting.Name("the topic", s.Topic)
}

// Reserve checks the store, and keeps sweepers off the topic.
func (s Source) Reserve(ctx context.Context, subscription string) error {
	if err := s.Store.Check(ctx); err != nil {
		return err
	}
	return reserved.Reserve(ctx, s.Store, s.Topic, subscription)
}

// Subscribe implements [outbox.Source].
func (s Source) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	sub, err := s.Open(ctx, r, Options{})
	if err != nil {
		return nil, err
	}
	return sub, nil
}

// Due returns all of the topic's messages that are due, each key's in order, however many they are.
func (s Source) Due(ctx context.Context) ([]outbox.Entry, error) {
	if _, err := s.releaseScheduled(ctx); err != nil {
		return nil, err
	}
	for q := (outbox.HeadQuery{Topic: s.Topic, Limit: maxRead, MaxBytes: math.MaxInt32}); ; q.Limit *= 4 {
		page, err := s.Store.Head(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("read messages: %w", err)
		}
		if len(page.Entries) < q.Limit {
			return slices.DeleteFunc(page.Entries, func(e outbox.Entry) bool { return e.DeliverAt.After(time.Now()) }), nil
		}
	}
}

// shelveScheduled takes messages that have a delivery time out of the way, until that has come.
func (s Source) shelveScheduled(ctx context.Context, timed []outbox.Timed) error {
	if len(timed) == 0 {
		return nil
	}
	r := outbox.ShelveRequest{Topic: s.Topic}
	for _, t := range timed {
		label := outbox.Label{State: outbox.Scheduled, ShelvedAt: time.Now(), Due: t.DeliverAt}
		r.Moves = append(r.Moves, outbox.Move{Handle: t.Handle, ShelfID: outbox.NewID(), Label: label})
	}
	if _, err := s.Store.Shelve(ctx, r); err != nil {
		return fmt.Errorf("shelve scheduled messages: %w", err)
	}
	return nil
}

// releaseScheduled moves a page of the topic's scheduled messages that are due to the queue, and
// returns how many. A sweeper would do so too, but there may be none.
func (s Source) releaseScheduled(ctx context.Context) (released int, err error) {
	due, err := s.Store.ListShelved(ctx, outbox.ShelfQuery{States: []outbox.State{outbox.Scheduled}, Topic: s.Topic, DueBy: time.Now(), Limit: maxRead})
	if err == nil && len(due) > 0 {
		var r outbox.SlotsRequest
		for _, m := range due {
			r.Slots = append(r.Slots, m.Slot)
		}
		released, err = s.Store.Requeue(ctx, r)
	}
	if err != nil {
		return released, fmt.Errorf("release scheduled messages: %w", err)
	}
	return released, nil
}
