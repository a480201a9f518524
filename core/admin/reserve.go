package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/internal/setting"
)

// These actions are only logged, since the HTTP API has no route for them.
const (
	actionReserve Action = "reserve"
	actionRelease Action = "release"
)

// Reserve keeps a topic for the subscription that reads it straight from the store. Sweepers stop
// sending it within two sweeps. It fails if another subscription has the topic.
//
// A consumer reserves its topic when it starts. Reserve it earlier if its messages can come before
// that, or a sweeper that takes every topic would send them elsewhere.
func (a *Admin) Reserve(ctx context.Context, topic, subscription string) error {
	if err := errors.Join(setting.Name("the topic", topic), setting.Name("the subscription", subscription)); err != nil {
		return misuse("reserve: %w", err)
	}
	if err := reserved.Reserve(ctx, a.store, topic, subscription); err != nil {
		return fmt.Errorf("reserve: %w", err)
	}
	a.logAction(ctx, actionReserve, slog.String("topic", topic), slog.String("subscription", subscription))
	return nil
}

// Release gives a reserved topic back to the sweepers. Stop its consumers first. The messages that they
// have parked stay on the shelf, and sweepers don't wait for those.
// If the topic is not reserved, the error wraps [outbox.ErrNotFound].
func (a *Admin) Release(ctx context.Context, topic string) error {
	if err := setting.Name("the topic", topic); err != nil {
		return misuse("release: %w", err)
	}
	if err := reserved.Release(ctx, a.store, topic); err != nil {
		return fmt.Errorf("release: %w", err)
	}
	a.logAction(ctx, actionRelease, slog.String("topic", topic))
	return nil
}

func (a *Admin) readReserved(ctx context.Context, r *report) error {
	byTopic, err := reserved.List(ctx, a.store)
	for topic, subscription := range byTopic {
		r.topic(topic).ReservedFor = subscription
	}
	return err
}
