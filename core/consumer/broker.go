package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strconv"
	"time"

	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/outbox"
)

// DeadLetters keeps one consumer's dead letters in a broker. Each has its original body and headers,
// and its label in further headers that start with "outfuse-dead-".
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

type brokerBox struct {
	DeadLetters
	subscription string
}

func (b brokerBox) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	return b.Source.Subscribe(ctx, r)
}

// open takes a message with no label, such as one that the broker itself sent there, as due now.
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
		Reason:    cmp.Or(outbox.Reason(take(headerReason)), outbox.ReasonUnknownType),
		LastError: take(headerError), Attempts: int(attempts), ShelvedAt: since, Due: due,
	}
}

// confirm has nothing to ask: a source reports its losses itself.
func (brokerBox) confirm(context.Context, outbox.Receipt) error { return nil }

func (b brokerBox) keep(ctx context.Context, l letter) error {
	headers := make(map[string]string)
	maps.Copy(headers, l.Headers)
	maps.Copy(headers, map[string]string{
		headerSubscription: b.subscription, headerTopic: l.Topic, headerReason: string(l.Reason), headerError: cmp.Or(l.LastError, "none"),
		headerAttempts: strconv.Itoa(l.Attempts), headerSince: l.ShelvedAt.UTC().Format(time.RFC3339Nano),
	})
	e := outbox.Entry{Message: l.Message, Position: positionOf(l.id), QueuedAt: time.Now()}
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
func (brokerBox) check(context.Context) error { return nil }

func (brokerBox) blamesTheLetter(_ context.Context, err error) bool {
	return errors.Is(err, errLetterRefused)
}

// positionOf gives each letter a dedup token of its own, so that a broker doesn't swallow a retry.
func positionOf(letterID string) int64 {
	h := fnv.New64a()
	h.Write([]byte(letterID))
	return int64(h.Sum64()>>1 | 1)
}
