package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

// SourceConfig configures a [Source]. It needs URL, and either Subject or both Stream and Durable.
type SourceConfig struct {
	// URL and Options are as in [Config].
	URL     string
	Options []nats.Option
	// Subject is the durable consumer's filter, and may have wildcards.
	Subject string
	// Stream defaults to the one that takes Subject.
	Stream string
	// Durable names a pull consumer with explicit acknowledgements. Sources with the same one share
	// its messages. It defaults to "outfuse-" and Subject, with "_" for each of . * > / and \.
	// A consumer that Create made under that default is refused to a service of another name.
	Durable string
	// Create makes the durable consumer if it is missing, to start at the stream's first message.
	// One that exists is never changed, and a stream is never made.
	Create bool
	// AckWait is that of a consumer made by Create: how long the messages of a process that has
	// died wait for another. It defaults to the server's 30 s, and is at least a second.
	AckWait time.Duration
}

// Source is an [outbox.Source] of one durable consumer. Each subscription has a connection of its own.
type Source struct {
	dialer  dialer
	durable durable

	mu sync.Mutex
	// stranded is what subscriptions failed to give back. The server doesn't notice their end, so
	// later messages would overtake these until their deadline.
	stranded []loan
}

var _ outbox.Source = (*Source)(nil)

// NewSource checks cfg and returns a source. It does no I/O, and there is nothing to close.
func NewSource(cfg SourceConfig) (*Source, error) {
	d, dialErr := newDialer(cfg.URL, cfg.Options)
	durable, durableErr := newDurable(cfg)
	if err := errors.Join(dialErr, durableErr); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	d.strict = true
	return &Source{dialer: d, durable: durable}, nil
}

// Subscribe implements [outbox.Source].
func (s *Source) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	connector := transportkit.NewConnector(s.dialer.hosts, s.dialer.dial)
	conn, err := connector.Connection(ctx)
	if err != nil {
		connector.Close()
		return nil, fmt.Errorf("nats: %w", err)
	}
	sub := &subscription{source: s, conn: conn, ledger: newLedger(r.Window), extended: time.Now()}
	stranded := s.takeStranded()
	err = conn.call(ctx, func() error {
		if err := sub.open(ctx, r.Name); err != nil {
			return err
		}
		return sub.giveBack(ctx, stranded)
	})
	if err != nil {
		connector.Close()
		s.strand(stranded)
		return nil, fmt.Errorf("nats: subscribing as consumer %q: %w", s.durable.name, err)
	}
	return sub, nil
}

func (s *Source) strand(loans []loan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stranded = append(s.stranded, loans...)
}

func (s *Source) takeStranded() (loans []loan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	loans, s.stranded = s.stranded, nil
	return loans
}
