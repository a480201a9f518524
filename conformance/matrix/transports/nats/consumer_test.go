package nats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/nats"
)

func TestConsumerOutage(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.ackWait = 10 * time.Second
	suite.ConsumerOutage(t, h)
}

func TestConsumerFailures(t *testing.T) {
	t.Parallel()
	suite.ConsumerFailures(t, func(t *testing.T) sourcetest.Harness {
		h := newSourceHarness(t)
		h.ackWait = 10 * time.Second
		return h
	})
}

// limited makes consumers that give up on a message after three deliveries.
type limited struct{ sourceHarness }

func (h limited) Create(topic string) {
	h.sourceHarness.Create(topic)
	_, err := h.client.CreateConsumer(h.t.Context(), topic, jetstream.ConsumerConfig{Durable: "outfuse-" + topic, FilterSubject: topic, MaxDeliver: 3})
	suite.Check(h.t, err)
}

func TestRestartsPastMaxDeliverLoseNothing(t *testing.T) {
	t.Parallel()
	suite.ConsumerRestarts(t, limited{newSourceHarness(t)}, 6)
}

func consume(t *testing.T, source outbox.Source, handle consumer.HandlerFunc) suite.Consumer {
	return suite.Consume(t, source, consumer.Config{Handlers: []consumer.Handler{{Handle: handle}}})
}

func TestASlowHandlerKeepsAPlainClientsMessagePastItsDeadline(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.Create("orders")
	var calls atomic.Int64
	slow := func(context.Context, outbox.Message) error {
		calls.Add(1)
		time.Sleep(2 * h.ackWait)
		return nil
	}
	a, b := consume(t, h.NewSource("orders"), slow), consume(t, h.NewSource("orders"), slow)
	h.SendPlain("orders", []byte("a"), nil)

	eventually(t, func() error {
		if a.Stats().Handled+b.Stats().Handled == 0 {
			return fmt.Errorf("nothing is handled after %d calls", calls.Load())
		}
		return nil
	})
	durable, err := h.client.Consumer(t.Context(), "orders", "outfuse-orders")
	suite.Check(t, err)
	if n := durable.CachedInfo().Delivered.Consumer; n != 1 || calls.Load() != 1 {
		t.Errorf("the message had %d deliveries and %d calls", n, calls.Load())
	}
}

func TestWhatIsHeldAtARestartComesBackFirst(t *testing.T) {
	t.Parallel()
	s := natsserver.New(t)
	s.Client().Create("orders")
	newPublisher(t, s.URL).want("CCCC", "", batch("orders", "a", "b", "c", "d"))
	source := newSource(t, nats.SourceConfig{URL: s.URL, Subject: "orders", Create: true, AckWait: time.Hour})
	sub := open(t, source, 2)
	sub.wantBodies("a", "b")

	s.Stop()
	_ = sub.awaitEnd()
	suite.Check(t, sub.Close(t.Context()))
	s.Start()
	open(t, source, 4).wantBodies("a", "b", "c", "d")
}

func TestAConsumerOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	nodes := natsserver.NewCluster(t)
	awaitLeader(t, nodes[0].Client(), nodes)
	subscribing := func(s *natsserver.Server) outbox.Source {
		return newSource(t, nats.SourceConfig{URL: s.URL, Subject: "a", Create: true, AckWait: 2 * time.Second})
	}
	suite.Check(t, open(t, subscribing(nodes[0]), 1).Close(t.Context()))
	leader := -1
	eventually(t, func() error {
		if leader = slices.IndexFunc(nodes, func(s *natsserver.Server) bool { return s.JetStreamIsConsumerLeader("$G", "a", "outfuse-a") }); leader < 0 {
			return errors.New("the consumer has no leader")
		}
		return nil
	})

	// The subscription keeps its connection, so only its pulls can tell it of the change.
	other := nodes[(leader+1)%len(nodes)]
	var handled sync.Map
	consume(t, subscribing(other), func(_ context.Context, m outbox.Message) error {
		handled.Store(string(m.Body), true)
		return nil
	})
	p := newPublisher(t, other.URL)
	for n := range 10 {
		if n == 5 {
			nodes[leader].Stop()
		}
		p.await("confirmed", batch("a", strconv.Itoa(n)))
		eventually(t, func() error {
			if _, ok := handled.Load(strconv.Itoa(n)); !ok {
				return fmt.Errorf("message %d is not handled", n)
			}
			return nil
		})
	}
}

// Each would otherwise get about half of the messages, and neither would know.
func TestTwoServicesDoNotShareTheDefaultDurableByAccident(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.Create("orders")
	subscribe := func(name string, cfg nats.SourceConfig) error {
		cfg.Subject, cfg.Create = "orders", true
		sub, err := h.source(cfg).Subscribe(t.Context(), outbox.SubscribeRequest{Name: name, Window: 1})
		if err != nil {
			return err
		}
		return sub.Close(t.Context())
	}
	suite.Check(t, subscribe("billing", nats.SourceConfig{}))
	suite.Check(t, subscribe("billing", nats.SourceConfig{}))
	suite.WantAdvice(t, subscribe("shipping", nats.SourceConfig{}), `"billing"`)
	suite.Check(t, subscribe("billing-renamed", nats.SourceConfig{Durable: "outfuse-orders"}))
}
