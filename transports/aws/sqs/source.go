package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/aws/internal/awskit"
)

// SourceConfig configures a [Source]. Only Queue is required. Times are whole seconds.
type SourceConfig struct {
	// Queue is the one to read.
	Queue Queue
	// VisibilityTimeout is how long the messages of a consumer that has died stay hidden. It replaces
	// the queue's own, and is renewed when a third has passed. The default is 30 s, the most 1 h.
	VisibilityTimeout time.Duration
	// WaitTime is the length of a long poll. A longer one makes fewer requests of an idle queue, but
	// a consumer that stops has to wait it out. The default is 2 s, the most 20 s.
	WaitTime time.Duration
}

// Source is an [outbox.Source] of one queue. Its connections are the client's, so it has nothing
// to close.
type Source struct {
	client *sdk.Client
	cfg    SourceConfig
}

var _ outbox.Source = (*Source)(nil)

// NewSource checks cfg and returns a source. It does no I/O. Its calls bypass the client's retryer.
func NewSource(client *sdk.Client, cfg SourceConfig) (*Source, error) {
	if client == nil {
		return nil, errors.New("sqs: the client is nil")
	}
	cfg.VisibilityTimeout, cfg.WaitTime = cmp.Or(cfg.VisibilityTimeout, 30*time.Second), cmp.Or(cfg.WaitTime, 2*time.Second)
	if err := cmp.Or(
		cfg.Queue.Validate(),
		checkRegion(cfg.Queue.URL, client.Options().Region),
		checkSeconds("VisibilityTimeout", cfg.VisibilityTimeout, time.Hour),
		checkSeconds("WaitTime", cfg.WaitTime, 20*time.Second),
	); err != nil {
		return nil, fmt.Errorf("sqs: %w", err)
	}
	return &Source{client: client, cfg: cfg}, nil
}

func checkSeconds(field string, d, most time.Duration) error {
	if d < time.Second || d > most || d%time.Second != 0 {
		return fmt.Errorf("%s must be a whole number of seconds from 1 to %d", field, seconds(most))
	}
	return nil
}

func seconds(d time.Duration) int32 { return int32(d / time.Second) }

// Subscribe implements [outbox.Source].
func (s *Source) Subscribe(ctx context.Context, _ outbox.SubscribeRequest) (outbox.Subscription, error) {
	url, err := s.cfg.Queue.URL, ctx.Err()
	if url == "" {
		url, err = findURL(ctx, s.client, s.cfg.Queue.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("sqs: %w", awskit.Redact(err))
	}
	queue := remote{client: s.client, url: url}
	limit, err := queue.maxReceiveCount(ctx)
	if err != nil {
		return nil, err
	}
	return newSubscription(queue, s.cfg, limit), nil
}
