package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfuse/outfuse/core/outbox"
)

// What a loan's reply subject can be told.
const (
	verbAck      = "+ACK"
	verbProgress = "+WPI"
	verbReturn   = "-NAK"
)

// apiTimeout bounds a request to JetStream whose context has no deadline.
const apiTimeout = 10 * time.Second

// subscription pulls from a durable consumer. It uses the client only within [connection.call].
type subscription struct {
	source *Source
	conn   *connection
	ledger *ledger

	// These are set by open.
	consumer jetstream.Consumer
	puller   puller
	inbox    *nats.Subscription
	deadline time.Duration
	// maxDeliver is 0 if there is no limit.
	maxDeliver int

	extended time.Time
}

func (s *subscription) open(ctx context.Context, reader string) error {
	js, err := jetstream.New(s.conn.client, jetstream.WithDefaultTimeout(apiTimeout))
	if err != nil {
		return err
	}
	if s.consumer, err = s.source.durable.find(ctx, js, reader); err != nil {
		return err
	}
	info := s.consumer.CachedInfo()
	s.puller, s.deadline = newPuller(info, s.conn.client.NewInbox()), deadline(info.Config)
	s.maxDeliver = max(info.Config.MaxDeliver, 0)
	if s.inbox, err = s.conn.client.Subscribe(s.puller.inboxPrefix+"*", s.ledger.arrive); err != nil {
		return err
	}
	return s.inbox.SetPendingLimits(-1, -1) // the window bounds them
}

func (s *subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	// The ticks are for noticing a pull that is overdue.
	for ticks := time.Tick(time.Second); !s.conn.Dead(); {
		deliveries, err := s.ledger.take(limit)
		if err != nil {
			return nil, s.explain("pulling", s.diagnose(ctx, err))
		}
		if len(deliveries) > 0 {
			for i := range deliveries {
				deliveries[i].DeliveryLimit = s.maxDeliver
			}
			return deliveries, nil
		}
		if err := s.conn.call(ctx, s.pull); err != nil {
			return nil, s.explain("pulling", err)
		}
		select {
		case <-s.ledger.changed:
		case <-ticks:
		case <-s.conn.life.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, s.ended()
}

func (s *subscription) pull() error {
	if p, ok := s.ledger.startPull(s.puller); ok {
		return s.publish(s.puller.request(p))
	}
	return nil
}

// diagnose ends the subscription if its consumer is gone. A failed pull alone doesn't tell that
// from an election, through which the loans last.
func (s *subscription) diagnose(ctx context.Context, failure error) error {
	info := make(chan error, 1)
	go func() { // it takes no turn, which would hold up Extend
		_, err := s.consumer.Info(ctx)
		info <- err
	}()
	select {
	case err := <-info:
		if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
			s.ledger.forget()
			s.conn.end(err)
		}
	case <-ctx.Done():
	}
	return failure
}

func (s *subscription) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	receipts = slices.Clone(receipts) // a stuck write can outlast Ack
	return s.explain("acknowledging", s.conn.call(ctx, func() error { return s.tell(verbAck, s.ledger.settle(receipts)) }))
}

// Extend renews every loan at once, each time that a third of the deadline has passed.
func (s *subscription) Extend(ctx context.Context) error {
	now := time.Now()
	if now.Sub(s.extended) < s.deadline/3 {
		return s.ended()
	}
	err := s.conn.call(ctx, func() error { return s.tell(verbProgress, s.ledger.outstanding()) })
	if err == nil {
		s.extended = now
	}
	return s.explain("extending", err)
}

func (s *subscription) Close(ctx context.Context) error {
	defer s.conn.Close()
	if s.conn.Dead() {
		s.source.strand(s.ledger.outstanding())
		return nil
	}
	err := s.conn.call(ctx, func() error {
		// An open pull would bring back what is given back.
		if err := s.drain(); err != nil {
			return err
		}
		return s.giveBack(ctx, s.ledger.outstanding())
	})
	if err != nil {
		s.source.strand(s.ledger.outstanding())
		return fmt.Errorf("nats: giving messages back: %w", err)
	}
	return nil
}

// drain returns once the server has read all that was written, and the ledger has all that it sent.
func (s *subscription) drain() error {
	drained := make(chan struct{})
	s.inbox.SetClosedHandler(func(string) { close(drained) })
	if err := s.inbox.Drain(); err != nil {
		return err
	}
	select {
	case <-drained:
		return nil
	case <-s.conn.life.Done():
		return context.Cause(s.conn.life)
	}
}

// giveBack goes in the stream's order, which becomes that of redelivery. It waits for an answer to
// the last, since the server reads pulls on another goroutine, and one could get ahead.
func (s *subscription) giveBack(ctx context.Context, loans []loan) error {
	if len(loans) == 0 {
		return nil
	}
	loans = slices.SortedFunc(slices.Values(loans), func(a, b loan) int { return cmp.Compare(a.sequence, b.sequence) })
	last := len(loans) - 1
	if err := s.tell(verbReturn, loans[:last]); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	_, err := s.conn.client.RequestWithContext(ctx, loans[last].reply, []byte(verbReturn))
	if errors.Is(err, nats.ErrNoResponders) {
		return nil // their consumer is gone or has no leader, so they are left to their deadline
	}
	return err
}

func (s *subscription) tell(verb string, loans []loan) error {
	for _, loan := range loans {
		if err := s.publish(&nats.Msg{Subject: loan.reply, Data: []byte(verb)}); err != nil {
			return err
		}
	}
	return nil
}

func (s *subscription) publish(msg *nats.Msg) error {
	err := s.conn.client.PublishMsg(msg)
	if err != nil {
		s.conn.lose(err)
	}
	return err
}

func (s *subscription) ended() error {
	if !s.conn.Dead() {
		return nil
	}
	return fmt.Errorf("nats: %w: %w", outbox.ErrEnded, context.Cause(s.conn.life))
}

// explain puts the end of the subscription before any other error.
func (s *subscription) explain(doing string, err error) error {
	if ended := s.ended(); ended != nil || err == nil {
		return ended
	}
	return fmt.Errorf("nats: %s as consumer %q: %w", doing, s.source.durable.name, err)
}
