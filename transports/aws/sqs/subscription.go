package sqs

import (
	"context"
	"errors"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// maxHidden is how long SQS lets one receive hide a message, extensions included.
const maxHidden = 12 * time.Hour

type subscription struct {
	remote remote
	cfg    SourceConfig
	ledger *ledger

	// A poll outlives the Receive that began it. If it were cancelled, SQS could still hand messages
	// to it, and they would stay hidden for the whole visibility timeout.
	life  context.Context
	abort context.CancelFunc
	// polled gets the end of the poll that is under way, and is nil if there is none.
	polled chan error
}

func newSubscription(r remote, cfg SourceConfig, maxReceiveCount int) *subscription {
	s := &subscription{remote: r, cfg: cfg, ledger: newLedger(maxReceiveCount)}
	s.life, s.abort = context.WithCancel(context.Background())
	return s
}

func (s *subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	for ctx.Err() == nil {
		if deliveries := s.ledger.lend(limit); len(deliveries) > 0 {
			return deliveries, nil
		}
		if s.polled == nil {
			s.polled = make(chan error, 1)
			go s.poll(limit, s.polled)
		}
		select {
		case err := <-s.polled:
			if s.polled = nil; err != nil {
				return nil, err
			}
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// poll puts what it gets in the ledger, where Extend finds it even if the consumer has paused.
func (s *subscription) poll(limit int, done chan<- error) {
	arrivals, err := s.remote.receive(s.life, limit, s.cfg)
	s.ledger.add(arrivals, time.Now())
	done <- err
}

func (s *subscription) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	s.ledger.ack(receipts)
	return s.deleteAcked(ctx)
}

// deleteAcked goes round again for a message that was redelivered while it was being deleted.
func (s *subscription) deleteAcked(ctx context.Context) error {
	for {
		tickets := s.ledger.tickets(func(l *loan) bool { return l.acked })
		if len(tickets) == 0 {
			return nil
		}
		v, err := s.remote.delete(ctx, tickets)
		s.ledger.settle(append(v.done, v.void...))
		if err != nil {
			return err
		}
	}
}

func (s *subscription) Extend(ctx context.Context) error {
	now, timeout := time.Now(), s.cfg.VisibilityTimeout
	due := func(l *loan) bool { return now.Sub(l.renewed) >= timeout/3 }
	spent := func(l *loan) bool { return now.Add(timeout).Sub(l.received) >= maxHidden }

	s.ledger.lose(s.ledger.tickets(func(l *loan) bool { return due(l) && spent(l) }))
	v, err := s.remote.hide(ctx, s.ledger.tickets(func(l *loan) bool { return due(l) && !spent(l) }), timeout)
	s.ledger.renew(v.done, now)
	s.ledger.lose(v.void)
	return err
}

func (s *subscription) Close(ctx context.Context) error {
	deleting := s.deleteAcked(ctx)
	s.endPoll(ctx)
	_, returning := s.remote.hide(ctx, s.ledger.tickets(func(*loan) bool { return true }), 0)
	return errors.Join(deleting, returning)
}

// endPoll waits for the poll, which would take what is given back. It leaves half of ctx's time for
// the giving.
func (s *subscription) endPoll(ctx context.Context) {
	defer s.abort()
	if s.polled == nil {
		return
	}
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)/2, s.abort).Stop()
	}
	defer context.AfterFunc(ctx, s.abort)()
	<-s.polled
}
