package suite

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// Consumer runs until Stop is called, or the test ends.
type Consumer struct {
	*consumer.Consumer
	Stop func()
}

// Consume starts a consumer that has a store of its own, and logs to the test.
func Consume(t *testing.T, source outbox.Source, cfg consumer.Config) Consumer {
	t.Helper()
	cfg.Name, cfg.Logger = "receipts", slog.New(slog.NewTextHandler(t.Output(), nil))
	c, err := consumer.New(memory.NewStore(memory.Config{}), source, cfg)
	Check(t, err)
	return Consumer{c, Start(t, c.Run)}
}

const (
	outageMessages = 5000
	outageKeys     = 100
	outageLength   = time.Minute
)

// ConsumerOutage breaks one consumer's dependency for a minute in mid-run, and meanwhile gives
// work to a consumer with another.
func ConsumerOutage(t *testing.T, h sourcetest.Harness) {
	store := memory.NewStore(memory.Config{})
	email, payments := newService(t, h, store, "email"), newService(t, h, store, "payments")
	email.failsAfter = outageMessages / 5
	email.publish(outageMessages)
	Start(t, email.consumer.Run)
	Start(t, payments.consumer.Run)

	awaitSlowly(t, "the email breaker to open", func() bool { return email.guard.Status().State != breaker.Closed })
	payments.publish(outageMessages / 10)
	awaitSlowly(t, "the payments", func() bool { return payments.handled() == outageMessages/10 })
	if n := email.handled(); n != email.failsAfter {
		t.Errorf("%d emails were sent by the time that the payments were done, want the %d before the outage", n, email.failsAfter)
	}
	awaitSlowly(t, "every email", func() bool { return email.handled() == outageMessages })

	const threshold, inFlight = 5, 16
	failed, trials := email.failedCalls.Load(), email.trials.Load()
	t.Logf("in the outage: %d calls, with %d trials", failed, trials)
	if failed < threshold || failed > threshold+inFlight+trials || trials > int64(outageLength/serviceBreak)+1 {
		t.Errorf("the outage got %d calls, with %d trials", failed, trials)
	}
	for _, s := range []*service{email, payments} {
		if stats := s.consumer.Stats(); stats.DeadLettered+stats.Quarantined > 0 || s == payments && stats.Failed+s.trials.Load() > 0 {
			t.Errorf("%s: %+v", s.topic, stats)
		}
	}
}

const serviceBreak = 5 * time.Second

// service is a topic, its consumer, and the dependency that this calls.
type service struct {
	t          *testing.T
	harness    sourcetest.Harness
	topic      string
	guard      *guard.Guard
	consumer   *consumer.Consumer
	failsAfter int

	failedCalls, trials atomic.Int64

	mu       sync.Mutex
	next     [outageKeys]int // how many of each key have been handled
	total    int
	recovers time.Time
}

func newService(t *testing.T, h sourcetest.Harness, store *memory.Store, name string) *service {
	s := &service{t: t, harness: h, topic: name + strings.ToLower(rand.Text()), failsAfter: -1}
	h.Create(s.topic)
	quiet := slog.New(slog.DiscardHandler)
	var err error
	s.guard, err = guard.New(name, store, guard.Config{
		Cooldown: serviceBreak, Logger: quiet,
		Hooks: breaker.Hooks{OnHalfOpen: func(context.Context, breaker.Transition) { s.trials.Add(1) }},
	})
	Check(t, err)
	s.consumer, err = consumer.New(store, h.NewSource(s.topic), consumer.Config{
		Name: name, Logger: quiet,
		Handlers: []consumer.Handler{{Calls: []*guard.Guard{s.guard}, Handle: func(ctx context.Context, m outbox.Message) error {
			return s.guard.Do(ctx, func(context.Context) error { return s.call(m) })
		}}},
	})
	Check(t, err)
	return s
}

func (s *service) publish(n int) {
	for first := 0; first < n; first += outageKeys {
		batch := outbox.Batch{Topic: s.topic}
		for i := first; i < first+outageKeys; i++ {
			batch.Entries = append(batch.Entries, outbox.Entry{Position: int64(i + 1), Message: outbox.Message{
				ID: outbox.NewID(), Topic: s.topic, Key: fmt.Sprint("k", i%outageKeys), Body: fmt.Append(nil, i), CreatedAt: time.Now(),
			}})
		}
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
		results := s.harness.Publisher().Publish(ctx, batch)
		cancel()
		for _, r := range results {
			if r.Outcome != outbox.Confirmed {
				s.t.Fatalf("publish: %v: %v", r.Outcome, r.Err)
			}
		}
	}
}

func (s *service) call(m outbox.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total == s.failsAfter && s.recovers.IsZero() {
		s.recovers = time.Now().Add(outageLength)
	}
	if time.Now().Before(s.recovers) {
		s.failedCalls.Add(1)
		return errors.New("service unavailable")
	}
	i, err := strconv.Atoi(string(m.Body))
	if err != nil || i/outageKeys != s.next[i%outageKeys] {
		s.t.Errorf("%s: message %q came twice or out of turn", s.topic, m.Body)
		return nil
	}
	s.next[i%outageKeys]++
	s.total++
	return nil
}

func (s *service) handled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

func awaitSlowly(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if t.Failed() || time.Since(start) > 6*time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
