package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfuse/outfuse/core/outbox"
)

// fetchWait is the Java client's. A partition whose records have been taken waits this long behind
// a fetch for idle ones.
const fetchWait = 500 * time.Millisecond

// subscription is a member of a group. The client sends heartbeats and rejoins whether or not it
// is polled, so a pause is no concern of the group's.
type subscription struct {
	*member
	client *kgo.Client
	// abort fails all of the client's requests.
	abort context.CancelFunc
	// trouble came with records, and is the next Receive's to report.
	trouble error
}

func join(cfg SourceConfig) (*subscription, error) {
	m := newMember(cfg.Topic, cfg.Group)
	life, abort := context.WithCancel(context.Background())
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID(clientID),
		kgo.DisableClientMetrics(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(fetchWait),
		// After a broker has lost records, the client would go back a minute by the records' timestamps.
		// Producers choose those, so that can skip records which were never read.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}, cfg.Options, m.options(), []kgo.Opt{
		kgo.WithContext(life),
		kgo.KeepRetryableFetchErrors(), // or a deleted topic would look idle
		kgo.KeepControlRecords(),       // to commit past a transaction's marker, which would show as lag
	})...)
	if err != nil {
		abort()
		return nil, err
	}
	return &subscription{member: m, client: client, abort: abort}, nil
}

func (s *subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	polling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.active, cancel)()
	for {
		if err := s.ended(); err != nil {
			return nil, err
		}
		if err := s.trouble; err != nil {
			s.trouble = nil
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if deliveries := s.poll(polling, limit); len(deliveries) > 0 {
			return deliveries, nil
		}
	}
}

// poll holds off a revocation from the moment that it has records until they are in the ledger.
func (s *subscription) poll(ctx context.Context, limit int) []outbox.Delivery {
	defer s.client.AllowRebalance()
	fetches := s.client.PollRecords(ctx, limit)
	fetches.EachError(func(_ string, partition int32, err error) {
		if !errors.Is(err, ctx.Err()) {
			s.judge(partition, err)
		}
	})
	return s.ledger.lend(fetches.Records())
}

// judge ends the subscription unless the client is known to get over err: after some errors it
// never reads the partition again.
func (s *subscription) judge(partition int32, err error) {
	_, dataLoss := errors.AsType[*kgo.ErrDataLoss](err)
	if partition >= 0 {
		err = fmt.Errorf("partition %d: %w", partition, err)
	}
	err = fmt.Errorf("reading topic %q: %w", s.topic, err)
	switch {
	case dataLoss, errors.Is(err, kerr.LeaderNotAvailable), errors.Is(err, kerr.KafkaStorageError):
		s.trouble = fmt.Errorf("kafka: %w", err)
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID), !kerr.IsRetriable(err):
		s.end(err)
	}
}

// Ack leaves the commit to Extend.
func (s *subscription) Ack(_ context.Context, receipts []outbox.Receipt) error {
	s.ledger.ack(receipts)
	return s.ended()
}

func (s *subscription) Extend(ctx context.Context) error {
	if err := s.ended(); err != nil {
		return err
	}
	err := s.commit(ctx, s.client)
	if ended := s.ended(); ended != nil {
		return ended
	}
	return err
}

func (s *subscription) Close(ctx context.Context) error {
	defer s.client.Close()
	defer s.abort()
	err := s.commit(ctx, s.client)
	s.ledger.close()
	// A member that has ended may be unknown to the group, or have no way to reach it.
	if leaving := s.client.LeaveGroupContext(ctx); leaving != nil && s.ended() == nil {
		err = errors.Join(err, fmt.Errorf("kafka: leaving group %q: %w", s.group, leaving))
	}
	return err
}
