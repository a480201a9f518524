package rabbitmq_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/rabbitmq"
)

func TestConsumerOutage(t *testing.T) {
	t.Parallel()
	suite.ConsumerOutage(t, newSourceHarness(t, servers.RabbitMQ(t), "quorum"))
}

func TestConsumerFailures(t *testing.T) {
	t.Parallel()
	suite.ConsumerFailures(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t, servers.RabbitMQ(t), "quorum") })
}

func TestRestartsPastTheDeliveryLimitLoseNothing(t *testing.T) {
	t.Parallel()
	suite.ConsumerRestarts(t, newSourceHarness(t, servers.RabbitMQ(t), "quorum"), 24)
}

// tally is the distinct ids that a handler has done with.
type tally struct {
	ids sync.Map
	n   atomic.Int64
}

func (y *tally) add(id string) {
	if _, again := y.ids.LoadOrStore(id, true); !again {
		y.n.Add(1)
	}
}

func (y *tally) await(t *testing.T, n int64) {
	t.Helper()
	eventually(t, "the messages are handled", func() bool { return y.n.Load() >= n })
}

func newGuard(t *testing.T, cfg guard.Config) *guard.Guard {
	cfg.Logger = slog.New(slog.DiscardHandler)
	g, err := guard.New("email", nil, cfg)
	suite.Check(t, err)
	return g
}

func (p publisher) fill(queue string, n int) {
	p.tb.Helper()
	p.want(strings.Repeat("C", n), "", queue, bodies(make([]int, n)...)...)
}

func TestAHundredPausesUseUpNoDeliveryLimit(t *testing.T) {
	t.Parallel()
	const messages, pauses = 300, 100
	h, queue := newSourceHarness(t, servers.RabbitMQ(t), "quorum"), rand.Text()
	// Any message that the broker gets back is past the limit.
	dropped := h.client.declare(rand.Text(), nil)
	h.client.declare(queue, amqp.Table{
		"x-queue-type": "quorum", "x-delivery-limit": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dropped,
	})
	h.publisher.fill(queue, messages)

	var opened atomic.Int64
	var handled tally
	email := newGuard(t, guard.Config{Cooldown: time.Millisecond, Hooks: breaker.Hooks{
		OnOpen: func(context.Context, breaker.Transition) { opened.Add(1) },
	}})
	c := suite.Consume(t, h.NewSource(queue), consumer.Config{
		RetryDelay: time.Millisecond, MaxRetryDelay: time.Millisecond,
		Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: func(ctx context.Context, m outbox.Message) error {
			return email.Do(ctx, func(context.Context) error {
				if opened.Load() < pauses {
					return errors.New("down")
				}
				handled.add(m.ID)
				return nil
			})
		}}},
	})
	handled.await(t, messages)
	c.Stop()
	if stats := c.Stats(); stats.Quarantined > 0 || stats.Handled != messages {
		t.Errorf("got %+v, want each message handled once", stats)
	}
	h.client.wantCount(queue, 0)
	h.client.wantCount(dropped, 0)
}

func TestConsumptionResumesAfterEachRestart(t *testing.T) {
	t.Parallel()
	const queue, batch = "orders", 200
	broker := servers.PrivateRabbitMQ(t)
	newClient(t, broker.URL).declare(queue, amqp.Table{"x-queue-type": "quorum"})
	newPublisher(t, rabbitmq.Config{URL: broker.URL}).fill(queue, 3*batch)
	source, err := rabbitmq.NewSource(rabbitmq.SourceConfig{URL: broker.URL, Queue: queue})
	suite.Check(t, err)

	var handled tally
	var calls atomic.Int64
	email, stopped := newGuard(t, guard.Config{}), make(chan struct{})
	c := suite.Consume(t, source, consumer.Config{
		Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: func(ctx context.Context, m outbox.Message) error {
			if calls.Add(1) > batch {
				select {
				case <-stopped:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			if handled.add(m.ID); handled.n.Load() == 2*batch {
				return email.Hold(ctx, "maintenance")
			}
			return nil
		}}},
		Concurrency: 1,
	})

	handled.await(t, batch)
	broker.Stop()
	close(stopped)
	broker.Start()

	eventually(t, "the consumer has gone on, and paused", func() bool { return handled.n.Load() >= 2*batch && c.Stats().Paused })
	broker.Stop()
	broker.Start()
	if n := handled.n.Load(); n != 2*batch {
		t.Errorf("%d messages are handled, want the %d before the pause", n, 2*batch)
	}
	suite.Check(t, email.Reset(t.Context()))
	handled.await(t, 3*batch)
}

// The broker looks for overdue messages once a minute, which rabbitmq.conf can't change.
func TestAPausePastTheConsumerTimeoutLosesNothing(t *testing.T) {
	t.Parallel()
	const queue, messages = "orders", 20
	h := newSourceHarness(t, servers.PrivateRabbitMQ(t, "consumer_timeout = 2000").URL, "quorum")
	h.Create(queue)
	h.publisher.fill(queue, messages)

	var handled tally
	var up atomic.Bool
	email := newGuard(t, guard.Config{Threshold: 1, Cooldown: time.Hour})
	c := suite.Consume(t, h.NewSource(queue), consumer.Config{
		Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: func(ctx context.Context, m outbox.Message) error {
			return email.Do(ctx, func(context.Context) error {
				if !up.Load() {
					return errors.New("down")
				}
				handled.add(m.ID)
				return nil
			})
		}}},
	})
	eventually(t, "the broker ends the paused subscription", func() bool {
		stats := c.Stats()
		return stats.Paused && strings.Contains(fmt.Sprint(stats.Fault), "timed out")
	})
	up.Store(true)
	suite.Check(t, email.Reset(t.Context()))
	handled.await(t, messages)
	c.Stop()
	if stats := c.Stats(); stats.Quarantined > 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestAPlainClientsPoisonGoesThroughADeadLetterQueueToQuarantine(t *testing.T) {
	t.Parallel()
	h, queue := newSourceHarness(t, servers.RabbitMQ(t), "quorum"), rand.Text()
	dead, quarantine := queue+".dead", queue+".quarantine"
	for _, name := range []string{queue, dead, quarantine} {
		h.Create(name)
	}
	for _, body := range []string{"good", "poison", "flaky"} {
		h.client.send("", queue, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"tenant": int32(7), "CC": []any{"nowhere"}}})
	}

	var handled tally
	var poisonCalls, flakyCalls atomic.Int64
	c := suite.Consume(t, h.NewSource(queue), consumer.Config{
		RetryDelay:  10 * time.Millisecond,
		DeadLetters: &consumer.DeadLetters{Publisher: h.publisher, Topic: dead, Source: h.NewSource(dead), Quarantine: quarantine},
		Handlers: []consumer.Handler{{Handle: func(_ context.Context, m outbox.Message) error {
			switch body := string(m.Body); {
			case body == "poison":
				poisonCalls.Add(1)
				return errors.New("no such order")
			case body == "flaky" && flakyCalls.Add(1) == 1:
				return errors.New("not this time")
			default:
				handled.add(body)
				return nil
			}
		}}},
	})
	handled.await(t, 2)
	eventually(t, "the poison is quarantined", func() bool { return c.Stats().Quarantined > 0 })
	c.Stop()

	if stats := c.Stats(); stats.DeadLettered == 0 || poisonCalls.Load() != 3 {
		t.Errorf("got %+v and %d calls with the poison, want dead letters and 3", stats, poisonCalls.Load())
	}
	h.client.wantCount(queue, 0)
	h.client.wantCount(dead, 0)
	got := h.client.take(quarantine)
	if len(got) != 1 || string(got[0].Body) != "poison" {
		t.Fatalf("the quarantine holds %+v", got)
	}
	for name, want := range map[string]string{
		"tenant": "7", "outfuse-dead-topic": queue, "outfuse-dead-attempts": "3", "outfuse-dead-error": "no such order",
	} {
		if value := got[0].Headers[name]; value != want {
			t.Errorf("header %s is %q, want %q", name, value, want)
		}
	}
}
