package simulation

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

// source is a consumer's view of the broker.
type source struct{ *link }

func (s source) Subscribe(context.Context, outbox.SubscribeRequest) (outbox.Subscription, error) {
	if err := s.hop(); err != nil {
		return nil, err
	}
	c := &connection{link: s.link, member: s.group.join(s.name)}
	c.open, c.cut = context.WithCancel(s.alive)
	context.AfterFunc(c.open, func() { s.group.leave(c.member) })
	return c, nil
}

// connection is a subscription whose messages the broker takes back when it is cut, as by a crash.
type connection struct {
	*link
	member *member
	open   context.Context
	cut    context.CancelFunc
}

func (c *connection) check() error {
	if c.strikes(lostSubscription, "", 2) {
		c.cut()
	}
	if c.travel(0) != nil || c.open.Err() != nil || c.member.evicted.Load() {
		return fmt.Errorf("connection reset: %w", outbox.ErrEnded)
	}
	return nil
}

// Receive breaks before the broker lends and not after. No consumer could save a message whose
// deliveries were all used up on the way to it.
func (c *connection) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	for ctx.Err() == nil {
		changed := c.group.nextChange()
		if err := c.check(); err != nil {
			return nil, err
		}
		if deliveries := c.group.lend(c.member, limit); len(deliveries) > 0 {
			return deliveries, nil
		}
		select {
		case <-changed:
		case <-c.open.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (c *connection) Ack(_ context.Context, receipts []outbox.Receipt) error {
	if err := c.check(); err != nil {
		return err
	}
	if c.strikes(lostAck, "", 2) {
		return errReplyLost
	}
	c.group.ack(c.member, receipts)
	return nil
}

func (c *connection) Extend(context.Context) error { return c.check() }

func (c *connection) Close(context.Context) error {
	c.cut()
	c.group.leave(c.member)
	return nil
}
