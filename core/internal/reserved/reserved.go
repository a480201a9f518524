// Package reserved is the record of the topics that a consumer reads straight from the store.
//
// Sweepers leave such a topic alone. That must hold while its consumer is down, or a relay that
// takes every topic would send its messages elsewhere. So the record lasts until an operator ends it.
package reserved

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/outbox"
)

const prefix = "reserved/"

// ErrTaken means that a topic is reserved for another subscription. Each message leaves the queue when
// it is handled, so two subscriptions would each miss what the other took.
var ErrTaken = errors.New("only one subscription can read a topic from the store")

type reservation struct {
	Subscription string `json:"subscription"`
}

// List returns the subscription of each reserved topic.
func List(ctx context.Context, store outbox.Records) (map[string]string, error) {
	records, err := record.List[reservation](ctx, store, prefix)
	if err != nil {
		return nil, fmt.Errorf("read the reserved topics: %w", err)
	}
	byTopic := make(map[string]string, len(records))
	for topic, r := range records {
		byTopic[topic] = r.Value.Subscription
	}
	return byTopic, nil
}

// Reserve marks a topic as the subscription's, unless it is already.
func Reserve(ctx context.Context, store outbox.Records, topic, subscription string) error {
	return record.Retry(func() error {
		r, err := record.Get[reservation](ctx, store, prefix+topic)
		switch owner := r.Value.Subscription; {
		case err != nil, owner == subscription:
			return err
		case owner != "":
			return fmt.Errorf("topic %q is reserved for subscription %q: %w", topic, owner, ErrTaken)
		}
		_, err = record.Swap(ctx, store, prefix+topic, r.Version, reservation{subscription})
		return err
	})
}

// Release gives a topic back to the sweepers. It returns [outbox.ErrNotFound] if that wasn't reserved.
func Release(ctx context.Context, store outbox.Records, topic string) error {
	return record.Retry(func() error {
		r, err := record.Get[reservation](ctx, store, prefix+topic)
		if err != nil {
			return err
		}
		if r.Version == 0 {
			return fmt.Errorf("topic %q is not reserved: %w", topic, outbox.ErrNotFound)
		}
		return record.Delete(ctx, store, prefix+topic, r.Version)
	})
}
