package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// Config configures a [Consumer]. It needs a Name and Handlers; the rest is ready for production.
type Config struct {
	// Name identifies the subscription's breaker, dead letters and inbox. Every process that reads
	// the same queue uses the same one. Changing it leaves those behind.
	Name     string
	Handlers []Handler
	// Identify, if set, sees each message from the source first. It can fill in the ID, Type and Key
	// of another producer's from its body or headers. Its error quarantines the message.
	Identify func(m *outbox.Message) error
	// SkipUnknown acknowledges messages that no handler takes. By default they are quarantined, as
	// dead letters always are.
	SkipUnknown bool

	// Concurrency is how many handlers run at once. It defaults to 16.
	Concurrency int
	// Window is how many messages are held at once, running or waiting, and as many parked ones
	// again. It bounds memory. It defaults to eight times Concurrency, and at least 32.
	Window int
	// Unordered treats every message as if it had no key. It can't be used with [FromStore].
	Unordered bool
	// PassQuarantined lets a key go on past a quarantined message, which then leaves its key's order.
	// By default the key's later messages wait until an operator replays, skips or drops it.
	PassQuarantined bool
	// Timeout bounds a handler through its context, unless that has its own. It defaults to 30 s.
	Timeout time.Duration
	// Grace is how long a handler may go on when the consumer stops or the broker takes its message
	// back, and how long it is waited for once its context has ended. It is also how long a stop may
	// spend on saving the messages that have reached MaxRedeliveries. It defaults to 5 s.
	Grace time.Duration

	// WhileOpen says what happens while a dependency's breaker is open. It defaults to Pause.
	WhileOpen Mode
	// Breaker configures the subscription's own breaker.
	Breaker BreakerConfig

	// RetryDelay is the wait before a message's first retry. It defaults to 1 s, and doubles each
	// time up to MaxRetryDelay, which defaults to 1 min.
	RetryDelay, MaxRetryDelay time.Duration
	// MaxAttempts is how many charged failures quarantine a message. It defaults to 3.
	MaxAttempts int
	// TTL quarantines a message that is still failing this long after its first failure. Only time
	// in which this process ran with the message's breakers closed counts. It defaults to 1 h.
	TTL time.Duration
	// MaxRedeliveries is how often the broker may redeliver a message before the consumer parks it, out of
	// the broker's reach. It defaults to 10. Where the source knows the broker's limit, at most half of that is used.
	MaxRedeliveries int
	// DeadLetters, if set, keeps dead letters in a broker, and not in the store. They then leave their key's order.
	DeadLetters *DeadLetters

	// InboxRetention is how long [Once] remembers an id. It defaults to 7 days.
	InboxRetention time.Duration
	// Observers follow handlers, dead letters and the subscription's breaker, for metrics and traces.
	// Guards have their own.
	Observers []observe.Observer
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Mode is what a consumer does while a dependency's breaker is open.
type Mode int

const (
	// Pause stops taking messages, so that they stay in the broker and in order.
	Pause Mode = iota
	// DeadLetter parks the messages that need the dependency, and the later ones of their keys, so
	// that the rest go on.
	DeadLetter
)

// BreakerConfig configures the breaker that pauses a subscription whose handlers fail on everything,
// as after a bad deploy.
type BreakerConfig struct {
	// Store holds its state. It defaults to the consumer's.
	Store breaker.Store
	// Threshold is how many different messages must fail in a row. It defaults to 5. Those that are
	// [Permanent] don't count, but 1,000 messages parked for failures, with no success between, open it too.
	Threshold int
	// Cooldown is how long it stays open before a trial. It defaults to 30 s.
	Cooldown time.Duration
	// Backoff computes each break. It defaults to [breaker.Fixed].
	Backoff breaker.Backoff
	// Manual holds it when it would open, until an operator resets it.
	Manual bool
	// Hooks hear of every transition.
	Hooks breaker.Hooks
}

func (c Config) withDefaults(store Store, source outbox.Source) (Config, error) {
	errs := []error{
		setting.Name("Name", c.Name),
		setting.Default("Concurrency", &c.Concurrency, 16, 1),
		setting.Default("Window", &c.Window, min(max(8*c.Concurrency, 32), maxCount), 1),
		setting.Default("Timeout", &c.Timeout, 30*time.Second, time.Millisecond),
		setting.Default("Grace", &c.Grace, 5*time.Second, 0),
		setting.Default("Breaker.Threshold", &c.Breaker.Threshold, 5, 1),
		setting.Default("Breaker.Cooldown", &c.Breaker.Cooldown, 30*time.Second, time.Millisecond),
		setting.Default("RetryDelay", &c.RetryDelay, time.Second, time.Millisecond),
		setting.Default("MaxRetryDelay", &c.MaxRetryDelay, max(time.Minute, c.RetryDelay), c.RetryDelay),
		setting.Default("MaxAttempts", &c.MaxAttempts, 3, 1),
		setting.Default("TTL", &c.TTL, time.Hour, time.Millisecond),
		setting.Default("MaxRedeliveries", &c.MaxRedeliveries, 10, 1),
		setting.Default("InboxRetention", &c.InboxRetention, 7*24*time.Hour, time.Millisecond),
		checkHandlers(c.Handlers),
	}
	if most := max(c.Window, c.Breaker.Threshold); most > maxCount {
		errs = append(errs, fmt.Errorf("neither Window nor Breaker.Threshold may be over %d, but one is %d", maxCount, most))
	}
	if c.WhileOpen != Pause && c.WhileOpen != DeadLetter {
		errs = append(errs, fmt.Errorf("WhileOpen is %d, but must be Pause or DeadLetter", c.WhileOpen))
	}
	if source == nil {
		errs = append(errs, errors.New("a source is required"))
	}
	if s, ok := source.(local.Source); ok {
		errs = append(errs, s.Validate())
		if c.Unordered {
			errs = append(errs, errors.New("a topic in the store can't be read Unordered: add its messages with no key instead"))
		}
	}
	if c.DeadLetters != nil {
		errs = append(errs, c.DeadLetters.check())
	} else if store == nil {
		errs = append(errs, errors.New("dead letters need a store, or DeadLetters"))
	}
	if c.Breaker.Store == nil && store != nil {
		c.Breaker.Store = store
	}
	if c.Breaker.Manual && c.Breaker.Store == nil {
		errs = append(errs, errors.New("Breaker.Manual needs a store, through which an operator can reset it"))
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, errors.Join(errs...)
}

// maxCount is the most messages that AMQP can prefetch.
const maxCount = 65535
