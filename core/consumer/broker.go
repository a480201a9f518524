package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/outbox"
)

// DeadLetters keeps one consumer's dead letters in a broker. Each has its original body and headers,
// and its label in further headers that start with "outfuse-dead-". A message that goes there leaves
// its key's order.
type DeadLetters struct {
	Publisher outbox.Publisher
	// Topic is where they wait for their retry, and Source reads it.
	Topic  string
	Source outbox.Source
	// Quarantine is the topic of those that the consumer has given up on.
	Quarantine string
}

func (d *DeadLetters) check() error {
	errs := []error{setting.Name("DeadLetters.Topic", d.Topic), setting.Name("DeadLetters.Quarantine", d.Quarantine)}
	if d.Publisher == nil || d.Source == nil {
		errs = append(errs, errors.New("DeadLetters needs a Publisher and a Source"))
	}
	if d.Topic != "" && d.Topic == d.Quarantine {
		errs = append(errs, errors.New("DeadLetters.Quarantine must differ from its Topic, or nothing would stay there"))
	}
	return errors.Join(errs...)
}

const (
	headerSubscription = "outfuse-dead-subscription"
	headerTopic        = "outfuse-dead-topic"
	headerReason       = "outfuse-dead-reason"
	headerError        = "outfuse-dead-error"
	headerAttempts     = "outfuse-dead-attempts"
	headerSince        = "outfuse-dead-since"
	headerDue          = "outfuse-dead-due"
)

// brokerBox is a letterbox in a broker, which can keep no order.
type brokerBox struct {
	DeadLetters
	subscription string
}

// open takes the label out of a letter's headers. One with none, such as one that the broker itself
// sent there, is due now.
func (b brokerBox) open(d *outbox.Delivery) outbox.Label {
	take := func(name string) string {
		defer delete(d.Headers, name)
		return d.Headers[name]
	}
	take(headerSubscription)
	d.Topic = cmp.Or(take(headerTopic), d.Topic)
	attempts, _ := strconv.ParseUint(take(headerAttempts), 10, 16)
	since, _ := time.Parse(time.RFC3339, take(headerSince))
	due, _ := time.Parse(time.RFC3339, take(headerDue))
	return outbox.Label{
		State:     outbox.Dead,
		Reason:    cmp.Or(outbox.Reason(take(headerReason)), outbox.ReasonUnknownType),
		LastError: take(headerError), Attempts: int(attempts), ShelvedAt: since, Due: due,
	}
}

func (b brokerBox) put(ctx context.Context, m outbox.Message, l outbox.Label) (outbox.Label, error) {
	return l, b.publish(ctx, m, l)
}

func (b brokerBox) publish(ctx context.Context, m outbox.Message, l outbox.Label) error {
	headers := make(map[string]string)
	maps.Copy(headers, m.Headers)
	maps.Copy(headers, map[string]string{
		headerSubscription: b.subscription, headerTopic: m.Topic, headerReason: string(l.Reason), headerError: cmp.Or(l.LastError, "none"),
		headerAttempts: strconv.Itoa(l.Attempts), headerSince: l.ShelvedAt.UTC().Format(time.RFC3339Nano),
	})
	// A position of its own gives each letter a new dedup token, so that a broker doesn't swallow a retry.
	e := outbox.Entry{Message: m, Position: 1 + rand.Int64N(math.MaxInt64), QueuedAt: time.Now()}
	e.Topic, e.Headers = b.Quarantine, headers
	if l.State == outbox.Dead {
		e.Topic, headers[headerDue] = b.Topic, l.Due.UTC().Format(time.RFC3339Nano)
	}

	results := b.Publisher.Publish(ctx, outbox.Batch{Topic: e.Topic, Entries: []outbox.Entry{e}})
	if len(results) != 1 {
		return fmt.Errorf("the publisher gave %d results for one message", len(results))
	}
	r := results[0]
	switch cause := cmp.Or(r.Err, errors.New(r.Outcome.String())); r.Outcome {
	case outbox.Confirmed:
		return nil
	case outbox.Refused, outbox.Unsendable:
		return fmt.Errorf("publish to %q: %w: %w", e.Topic, errLetterRefused, cause)
	default:
		return fmt.Errorf("publish to %q: %w", e.Topic, cause)
	}
}

var errLetterRefused = errors.New("the broker won't take this message")

// check can't tell without publishing something that would stay.
func (brokerBox) check(context.Context) (keepsOrder bool, _ error) { return false, nil }

func (brokerBox) blamesTheMessage(_ context.Context, err error) bool {
	return errors.Is(err, errLetterRefused)
}
