package outbox

import (
	"context"
	"errors"
)

// Source is one queue, or one group's view of a topic, from which a consumer takes messages.
type Source interface {
	// Subscribe connects. ctx governs only that, and not the subscription. It tries once: after an
	// error, or once a subscription has ended, the consumer calls it again.
	Subscribe(ctx context.Context, r SubscribeRequest) (Subscription, error)
}

// SubscribeRequest says how [Source.Subscribe] takes messages.
type SubscribeRequest struct {
	// Name is the consumer's. All the processes that should share the messages have the same one.
	Name string
	// Window is the most deliveries that the caller will hold unacknowledged. It is positive.
	Window int
}

// Subscription lends messages until they are acknowledged. A consumer that pauses stops receiving once
// its window is full, and keeps what it holds for any length of time: giving that back would use up
// the broker's limit on deliveries. Each method has one caller at a time, but different methods run at once.
//
// An error that wraps [ErrEnded] means that the broker has taken back every delivery, and that only
// Close is of any use. After any other error the deliveries are still held, and the call is tried
// again. Errors are logged, so they must hold no secret.
type Subscription interface {
	// Receive waits for messages, and returns from 1 to limit of them, in the broker's order. It
	// never returns one that is still held. If ctx ends first, no message is lost.
	Receive(ctx context.Context, limit int) ([]Delivery, error)

	// Ack tells the broker that these messages, in any order, are done with. It ignores receipts
	// that are lost or acknowledged already. It may leave the telling to Extend or Close.
	Ack(ctx context.Context, receipts []Receipt) error

	// Extend keeps the broker from taking back what is held. It is called four times a second, so
	// it does I/O only when a deadline draws near. It is also how a paused consumer learns of the end.
	Extend(ctx context.Context) error

	// Close gives back what is still held, for prompt delivery elsewhere, and frees everything even
	// if ctx ends first. It is the last call, and no other is under way.
	Close(ctx context.Context) error
}

// ErrEnded says that a [Subscription] is over, as when its connection has broken.
var ErrEnded = errors.New("the subscription has ended")

// Receipt identifies a delivery within its subscription.
type Receipt uint64

// Delivery is a message on loan from a broker.
type Delivery struct {
	// Message belongs to the caller. If another producer sent it, it need not be valid. Its ID is
	// then one that the broker keeps the same on each delivery, or empty if there is none.
	Message
	Receipt Receipt
	// Redeliveries is how often the broker has delivered it before, or 0 if it doesn't count.
	Redeliveries int
	// DeliveryLimit is how many deliveries the broker makes in all before it gives up on the message,
	// or 0 if there is no limit or the source can't find it out.
	DeliveryLimit int
	// Lost, unless nil, is closed when the broker takes this delivery back and the subscription goes
	// on, as when a partition moves. The later deliveries of its key are lost with it.
	Lost <-chan struct{}
}
