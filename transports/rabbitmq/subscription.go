package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/core/outbox"
)

// commitTime is how long a quorum queue is given to commit an acknowledgement.
const commitTime = 500 * time.Millisecond

// subscription is one consumer on one channel. A receipt is a delivery tag.
//
// A pause needs no action. The client keeps prefetched messages in a list of its own, so it goes
// on reading and sending heartbeats, and the broker sends no more than the window.
type subscription struct {
	conn       *connection
	channel    *amqp.Channel
	queue      string
	deliveries <-chan amqp.Delivery
	// life ends with the consumer, and its cause wraps [outbox.ErrEnded].
	life context.Context
	// turn is held while acknowledgements are written, which can outlast Ack.
	turn chan struct{}
	// lastAck belongs to whoever has the turn.
	lastAck time.Time

	mu sync.Mutex
	// held guards against acknowledging twice, for which the broker closes the channel.
	held map[outbox.Receipt]bool
}

func subscribe(conn *connection, queue string, window int) (*subscription, error) {
	channel, err := conn.client.Channel()
	if err != nil {
		return nil, err
	}
	closed, cancelled := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.NotifyCancel(make(chan string, 1))
	if err := channel.Qos(min(window, math.MaxUint16), 0, false); err != nil {
		return nil, err
	}
	// The priority is the default one. Naming it makes a stream refuse the consumer, which would start
	// at the stream's end and never get back what it had held. Nothing else tells a queue's type.
	deliveries, err := channel.Consume(queue, "outfuse", false, false, false, false, amqp.Table{"x-priority": int32(0)})
	if err != nil {
		return nil, err
	}

	life, end := context.WithCancelCause(context.Background())
	go func() { end(fmt.Errorf("rabbitmq: %w: %w", outbox.ErrEnded, awaitEnd(closed, cancelled))) }()
	return &subscription{
		conn: conn, channel: channel, queue: queue, deliveries: deliveries, life: life,
		turn: make(chan struct{}, 1), held: make(map[outbox.Receipt]bool),
	}, nil
}

func awaitEnd(closed <-chan *amqp.Error, cancelled <-chan string) error {
	if _, ok := <-cancelled; ok {
		return errors.New("the broker cancelled the consumer, as it does when a queue is deleted")
	}
	if err := <-closed; err != nil {
		return err
	}
	return amqp.ErrClosed
}

func (s *subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	if err := context.Cause(s.life); err != nil {
		return nil, err
	}
	select {
	case d, ok := <-s.deliveries:
		if !ok {
			return nil, s.awaitCause(ctx)
		}
		return s.lend(d, limit), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// lend returns d, and as many as are ready behind it.
func (s *subscription) lend(d amqp.Delivery, limit int) (lent []outbox.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for more := true; more; {
		s.held[outbox.Receipt(d.DeliveryTag)] = true
		if lent = append(lent, decode(d, s.queue)); len(lent) >= limit {
			break
		}
		select {
		case d, more = <-s.deliveries:
		default:
			more = false
		}
	}
	return lent
}

// awaitCause explains an end that has begun.
func (s *subscription) awaitCause(ctx context.Context) error {
	select {
	case <-s.life.Done():
		return context.Cause(s.life)
	case <-ctx.Done():
		return fmt.Errorf("rabbitmq: %w", outbox.ErrEnded)
	}
}

func (s *subscription) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	if err := context.Cause(s.life); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("rabbitmq: %w", s.conn.unanswered(ctx))
	}
	through, others := s.release(receipts)
	written := make(chan error, 1)
	go func() {
		defer func() { <-s.turn }()
		written <- s.write(through, others)
	}()
	select {
	case err := <-written:
		if err != nil {
			return s.awaitCause(ctx)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("rabbitmq: %w", s.conn.unanswered(ctx))
	}
}

// release forgets deliveries. One acknowledgement of the tag through, unless that is 0, covers all of
// them that came before the oldest that is still held. The others need one each.
func (s *subscription) release(receipts []outbox.Receipt) (through uint64, others []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, receipt := range receipts {
		if s.held[receipt] {
			delete(s.held, receipt)
			others = append(others, uint64(receipt))
		}
	}
	if len(others) < 2 {
		return 0, others
	}
	oldestHeld := uint64(math.MaxUint64)
	for receipt := range s.held {
		oldestHeld = min(oldestHeld, uint64(receipt))
	}
	slices.Sort(others)
	covered, _ := slices.BinarySearch(others, oldestHeld)
	if covered == 0 {
		return 0, others
	}
	return others[covered-1], others[covered:]
}

func (s *subscription) write(through uint64, others []uint64) error {
	if through != 0 {
		others = append([]uint64{through}, others...)
	}
	for _, tag := range others {
		if err := s.channel.Ack(tag, tag == through); err != nil {
			s.conn.abort() // the rest can't be tried again, so the broker must take them back
			return err
		}
		s.lastAck = time.Now()
	}
	return nil
}

// Extend only reports the end: nothing extends the broker's consumer_timeout.
func (s *subscription) Extend(context.Context) error { return context.Cause(s.life) }

func (s *subscription) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.conn.abort)()
	s.conn.expectAnswer(func() { s.turn <- struct{}{} })
	defer func() { <-s.turn }()
	s.linger(ctx)
	var err error
	// The broker answers once it has read every acknowledgement, and requeues the rest.
	s.conn.expectAnswer(func() { err = s.channel.Close() })
	s.conn.Close()
	if err != nil {
		return fmt.Errorf("rabbitmq: closing the subscription: %w", errors.Join(ctx.Err(), err))
	}
	return nil
}

// linger lets the last acknowledgements reach a quorum queue. Their channel keeps them back while the
// queue is behind, and forgets them if it closes (rabbitmq-server issue 10327). Cancelling the consumer
// would flush them, but would also let a standby overtake the messages that are still held.
func (s *subscription) linger(ctx context.Context) {
	wait := time.Until(s.lastAck.Add(commitTime))
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2) // the rest is for closing
	}
	select {
	case <-time.After(wait):
	case <-s.life.Done():
	case <-ctx.Done():
	}
}
