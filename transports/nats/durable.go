package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go/jetstream"
)

// minAckWait leaves room for Extend, which is called four times a second.
const minAckWait = time.Second

// createdFor is the key, in a durable consumer's metadata, of the name of the Outfuse consumer that made it.
const createdFor = "outfuse.consumer"

// durable says how to find a durable consumer.
type durable struct {
	stream, name, subject string
	// named is set if the user chose the name.
	named, create bool
	ackWait       time.Duration
}

func newDurable(cfg SourceConfig) (durable, error) {
	switch {
	case cfg.Subject == "" && (cfg.Stream == "" || cfg.Durable == ""):
		return durable{}, errors.New("a source needs a Subject, or both a Stream and a Durable")
	case cfg.Subject != "" && (slices.Contains(strings.Split(cfg.Subject, "."), "") || strings.ContainsFunc(cfg.Subject, isBlank)):
		return durable{}, fmt.Errorf("subject %.64q has an empty token, white space or a control character", cfg.Subject)
	case strings.ContainsFunc(cfg.Stream+cfg.Durable, isIllegalInName):
		return durable{}, errors.New(`the names of Stream and Durable can't have white space or any of . * > / \`)
	case cfg.AckWait != 0 && (!cfg.Create || cfg.AckWait < minAckWait):
		return durable{}, fmt.Errorf("AckWait needs Create, and must be at least %s", minAckWait)
	}
	name := "outfuse-" + strings.Map(func(r rune) rune {
		if isIllegalInName(r) {
			return '_'
		}
		return r
	}, cfg.Subject)
	return durable{
		stream: cfg.Stream, name: cmp.Or(cfg.Durable, name), subject: cfg.Subject,
		named: cfg.Durable != "", create: cfg.Create, ackWait: cfg.AckWait,
	}, nil
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }

func isIllegalInName(r rune) bool { return isBlank(r) || strings.ContainsRune(`.*>/\`, r) }

// find returns the durable consumer, for the Outfuse consumer that is named reader.
func (d durable) find(ctx context.Context, js jetstream.JetStream, reader string) (_ jetstream.Consumer, err error) {
	stream := d.stream
	if stream == "" {
		if stream, err = js.StreamNameBySubject(ctx, d.subject); err != nil {
			return nil, fmt.Errorf("finding the stream of subject %q: %w", d.subject, err)
		}
	}
	consumer, err := js.Consumer(ctx, stream, d.name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) && d.create {
		// Of two processes that race here with the same settings, both succeed.
		consumer, err = js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			Durable: d.name, FilterSubject: d.subject, AckPolicy: jetstream.AckExplicitPolicy, AckWait: d.ackWait,
			Metadata: map[string]string{createdFor: reader},
		})
	}
	if err == nil {
		err = d.check(consumer.CachedInfo().Config, reader)
	}
	if err != nil {
		return nil, fmt.Errorf("on stream %q: %w", stream, err)
	}
	return consumer, nil
}

// check refuses a consumer that would lose messages, or deliver others than were asked for.
func (d durable) check(cfg jetstream.ConsumerConfig, reader string) error {
	switch owner := cfg.Metadata[createdFor]; {
	case !d.named && owner != "" && reader != "" && owner != reader:
		return fmt.Errorf("it was made for %q, and two services that share it would each miss the other's messages: set Durable", owner)
	case cfg.AckPolicy != jetstream.AckExplicitPolicy:
		return errors.New("its acknowledgement policy must be explicit")
	case cfg.HeadersOnly:
		return errors.New("it delivers only headers")
	case cfg.MaxDeliver == 1:
		return errors.New("its MaxDeliver is 1, so each stop would lose the messages in hand: raise it, or leave it unlimited")
	case deadline(cfg) < minAckWait:
		return fmt.Errorf("its AckWait and BackOff must be at least %s", minAckWait)
	case d.subject != "" && cfg.FilterSubject != d.subject && !slices.Equal(cfg.FilterSubjects, []string{d.subject}):
		return fmt.Errorf("its filter is not %q: choose another Durable, or give its Stream and no Subject", d.subject)
	default:
		return nil
	}
}

// deadline is the least time for which the consumer lends a message.
func deadline(cfg jetstream.ConsumerConfig) time.Duration {
	return slices.Min(append([]time.Duration{cfg.AckWait}, cfg.BackOff...))
}
