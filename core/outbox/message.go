package outbox

import (
	"context"
	"time"

	"github.com/google/uuid"
)

// Message is what an application publishes. Only Topic is required. Every string in it must be
// UTF-8 without NUL; the body may be any bytes.
type Message struct {
	// ID stays the same on every delivery, so that receivers can drop duplicates.
	// It defaults to a UUIDv7. Stores do not check that it is unique.
	ID string
	// Topic names the destination. Each topic has its own breaker.
	Topic string
	// Key orders messages: those with the same topic and key arrive in the order they were added.
	// Messages without a key have no order.
	Key string
	// Type tells the receiver what happened, such as "order.paid".
	Type string
	// ContentType is the media type of Body.
	ContentType string
	// Headers travel in the destination's own header fields.
	Headers map[string]string
	// Body is sent as it is, with no envelope.
	Body []byte
	// CreatedAt defaults to the time of adding.
	CreatedAt time.Time
	// DeliverAt, if set, holds the message back until then. It then leaves its key's order.
	DeliverAt time.Time
}

// Ref returns the reference to m.
func (m Message) Ref() Ref { return Ref{Topic: m.Topic, Key: m.Key, ID: m.ID} }

// Size is the number of bytes in m's body and headers.
func (m Message) Size() int { return len(m.Body) + headerBytes(m.Headers) }

func headerBytes(headers map[string]string) int {
	n := 0
	for name, value := range headers {
		n += len(name) + len(value)
	}
	return n
}

// Ref identifies a message that was added.
type Ref struct {
	Topic string
	Key   string
	ID    string
}

// Writer adds messages inside an application's transaction, whose type is Tx.
type Writer[Tx any] interface {
	// Add queues the messages in the order given, to be published if and only if tx commits.
	// If any is invalid it returns an [*InvalidError] without having touched tx.
	// After any other error, roll tx back.
	Add(ctx context.Context, tx Tx, messages ...Message) ([]Ref, error)
}

// NewID returns a UUIDv7. Within a process, each sorts after the one before.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }
