package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/internal/skips"
	"github.com/outfuse/outfuse/core/outbox"
)

// SkipDelivery makes a subscription go on without a message. If the message is on the shelf, it is
// quarantined at once and no longer blocks its key, so a replay would bring it after the key's later ones.
//
// Otherwise the consumers are told to quarantine it in place of its next retry or trial. Nothing can
// say whether there is such a message. The last 100 such orders stand.
func (a *Admin) SkipDelivery(ctx context.Context, subscription, id string) error {
	return a.skipDelivery(ctx, subscription, id, time.Time{})
}

// skipDelivery takes the time since which the operator saw the message block its key, or else zero.
func (a *Admin) skipDelivery(ctx context.Context, subscription, id string, since time.Time) error {
	if err := errors.Join(setting.Name("the subscription", subscription), setting.Name("the id", id)); err != nil {
		return misuse("skip: %w", err)
	}
	// A consumer may change the message, or finish with it, between the read and the write.
	err := record.Retry(func() error {
		parked, err := a.store.ListShelved(ctx, outbox.ShelfQuery{
			Subscription: &subscription, ID: id, States: []outbox.State{outbox.Dead, outbox.Quarantined, outbox.Waiting}, Limit: pageSize,
		})
		if !since.IsZero() {
			parked = slices.DeleteFunc(parked, func(m outbox.Shelved) bool { return !blocksKey(m) || !m.ShelvedAt.Equal(since) })
		}
		switch {
		case err != nil:
			return err
		case len(parked) > 0:
			return a.skipParked(ctx, parked)
		case !since.IsZero():
			return fmt.Errorf("message %q no longer blocks its key: %w", id, ErrChanged)
		default:
			return skips.Set(ctx, a.store, subscription, id, true)
		}
	})
	if err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	a.logAction(ctx, ActionSkip, slog.String("subscription", subscription), slog.String("id", id))
	return nil
}

// skipParked takes the last message first, so that none is woken only to be skipped.
func (a *Admin) skipParked(ctx context.Context, parked []outbox.Shelved) error {
	for _, m := range slices.Backward(parked) {
		label := m.Label
		label.Chain, label.Due = "", time.Time{}
		if label.State != outbox.Quarantined {
			label.State, label.Reason, label.ShelvedAt = outbox.Quarantined, outbox.ReasonSkipped, time.Now()
		}
		if err := a.store.Relabel(ctx, outbox.RelabelRequest{Slot: m.Slot, Label: label}); err != nil {
			return err
		}
		if err := a.wake(ctx, chainNameOf(m)); err != nil {
			return err
		}
	}
	return nil
}

// wake lets a key go on after a message has been taken out of its chain.
func (a *Admin) wake(ctx context.Context, c chainName) error {
	if c.chain == "" {
		return nil
	}
	if err := (parking.Lot{Shelf: a.store, Subscription: c.subscription}).Wake(ctx, c.chain); err != nil {
		return fmt.Errorf("wake the key's next message: %w", err)
	}
	return nil
}
