package nats_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/nats"
)

// sourceHarness gives each topic a stream, on which the source makes its consumer.
type sourceHarness struct {
	*servers.Proxy
	t         *testing.T
	client    natsserver.Client
	publisher publisher
	ackWait   time.Duration
}

func newSourceHarness(t *testing.T) sourceHarness {
	s := natsserver.New(t)
	return sourceHarness{servers.NewProxy(t, s.URL), t, s.Client(), newPublisher(t, s.URL), 2 * time.Second}
}

func (h sourceHarness) Create(topic string) { h.client.Create(topic) }

func (h sourceHarness) Publisher() outbox.Publisher { return h.publisher }

func (h sourceHarness) NewSource(topic string) outbox.Source {
	return h.source(nats.SourceConfig{Subject: topic, Create: true, AckWait: h.ackWait})
}

func (h sourceHarness) SendPlain(topic string, body []byte, headers map[string]string) {
	m := natsgo.NewMsg(topic)
	m.Data = body
	for name, value := range headers {
		m.Header.Set(name, value)
	}
	_, err := h.client.PublishMsg(h.t.Context(), m)
	suite.Check(h.t, err)
}

func (h sourceHarness) Deadline() time.Duration { return h.ackWait }

func (h sourceHarness) source(cfg nats.SourceConfig) outbox.Source {
	cfg.URL = h.URL
	return newSource(h.t, cfg)
}

func newSource(t *testing.T, cfg nats.SourceConfig) outbox.Source {
	cfg.Options = append(cfg.Options, natsgo.Timeout(patience))
	source, err := nats.NewSource(cfg)
	suite.Check(t, err)
	return source
}

type subscription struct {
	outbox.Subscription
	t *testing.T
}

func open(t *testing.T, source outbox.Source, window int) subscription {
	t.Helper()
	sub, err := source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: window})
	suite.Check(t, err)
	t.Cleanup(func() { _ = sub.Close(t.Context()) })
	return subscription{sub, t}
}

func (s subscription) try(timeout time.Duration) ([]outbox.Delivery, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	return s.Receive(ctx, 1)
}

func (s subscription) next() outbox.Delivery {
	s.t.Helper()
	deliveries, err := s.try(patience)
	suite.Check(s.t, err)
	return deliveries[0]
}

func (s subscription) wantBodies(bodies ...string) {
	s.t.Helper()
	for _, want := range bodies {
		if got := string(s.next().Body); got != want {
			s.t.Fatalf("received %q, want %q", got, want)
		}
	}
}

func (s subscription) awaitEnd() (err error) {
	s.t.Helper()
	eventually(s.t, func() error {
		if err = s.Extend(s.t.Context()); !errors.Is(err, outbox.ErrEnded) {
			return errors.Join(errors.New("the subscription goes on"), err)
		}
		return nil
	})
	return err
}

func wantRefusal(t *testing.T, source outbox.Source, want string) {
	t.Helper()
	_, err := source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: 1})
	if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
		t.Errorf("Subscribe returned %v, want %q and no password", err, want)
	}
}

func TestSourceConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t) })
}

func TestAConsumerIsMadeOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.client.Configure(jetstream.StreamConfig{Name: "shop", Subjects: []string{"orders.>", "mail"}})
	h.SendPlain("mail", []byte("other"), nil)
	h.SendPlain("orders.paid", []byte("a"), nil)

	wantRefusal(t, h.source(nats.SourceConfig{Subject: "orders.*"}), "consumer not found")
	if d := open(t, h.NewSource("orders.*"), 1).next(); d.Topic != "orders.paid" {
		t.Errorf("received %+v", d)
	}
	// This has the same default name.
	wantRefusal(t, h.NewSource("orders.>"), "its filter is not")
	open(t, h.source(nats.SourceConfig{Stream: "shop", Durable: "outfuse-orders__"}), 1)
}

func TestAConsumersOwnSettingsAreKeptOrRefused(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.Create("orders")
	source := func(cfg jetstream.ConsumerConfig) outbox.Source {
		_, err := h.client.CreateConsumer(t.Context(), "orders", cfg)
		suite.Check(t, err)
		return h.source(nats.SourceConfig{Stream: "orders", Durable: cfg.Durable, Create: true})
	}
	wantRefusal(t, source(jetstream.ConsumerConfig{Durable: "all", AckPolicy: jetstream.AckAllPolicy}), "must be explicit")
	wantRefusal(t, source(jetstream.ConsumerConfig{Durable: "bare", HeadersOnly: true}), "only headers")
	wantRefusal(t, source(jetstream.ConsumerConfig{Durable: "once", MaxDeliver: 1}), "MaxDeliver")
	wantRefusal(t, source(jetstream.ConsumerConfig{Durable: "hasty", BackOff: []time.Duration{time.Minute, time.Millisecond}}), "at least 1s")

	sub := open(t, source(jetstream.ConsumerConfig{Durable: "small", MaxRequestBatch: 2, MaxRequestExpires: 50 * time.Millisecond}), 10)
	if _, err := sub.try(300 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting through several pulls: %v", err)
	}
	h.publisher.want("CCC", "", batch("orders", "a", "b", "c"))
	sub.wantBodies("a", "b", "c")
}

func TestOtherProducersMessagesGetAnID(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.Create("orders")
	h.SendPlain("orders", nil, map[string]string{"Status": "408"})
	h.SendPlain("orders", nil, map[string]string{"Nats-Msg-Id": "theirs", "Content-Type": "text/plain"})
	h.SendPlain("orders", nil, map[string]string{"Nats-Msg-Id": "token", "ce-specversion": "1.0", "ce-id": "an%20event", "ce-type": "paid"})

	sub := open(t, h.NewSource("orders"), 3)
	first := sub.next()
	if !strings.HasPrefix(first.ID, "orders-1-") || first.Headers["Status"] != "408" {
		t.Errorf("got %+v, want an id from the stream", first)
	}
	if d := sub.next(); d.ID != "theirs" || d.ContentType != "text/plain" || !maps.Equal(d.Headers, map[string]string{"Content-Type": "text/plain"}) {
		t.Errorf("got %+v, want their id and content type", d)
	}
	if d := sub.next(); d.ID != "an event" || d.Type != "paid" {
		t.Errorf("got %+v, want the event's id and type", d)
	}

	suite.Check(t, h.client.DeleteStream(t.Context(), "orders"))
	if _, err := sub.try(patience); !errors.Is(err, outbox.ErrEnded) {
		t.Errorf("with its stream deleted, Receive returned %v", err)
	}
	h.Create("orders")
	h.SendPlain("orders", nil, nil)
	if d := open(t, h.NewSource("orders"), 1).next(); d.ID == first.ID {
		t.Errorf("a new stream repeats the id %s", d.ID)
	}
}

func TestARedeliveryOfAHeldMessageIsNotReturned(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.ackWait = time.Second
	h.Create("orders")
	h.publisher.want("C", "", batch("orders", "a"))
	sub := open(t, h.NewSource("orders"), 5)
	held := sub.next()
	info := func() *jetstream.ConsumerInfo {
		consumer, err := h.client.Consumer(t.Context(), "orders", "outfuse-orders")
		suite.Check(t, err)
		return consumer.CachedInfo()
	}

	eventually(t, func() error { // nothing extends it
		if info().Delivered.Consumer < 2 {
			return errors.New("no redelivery")
		}
		return nil
	})
	h.publisher.want("C", "", batch("orders", "b"))
	sub.wantBodies("b")
	suite.Check(t, sub.Ack(t.Context(), []outbox.Receipt{held.Receipt}))
	eventually(t, func() error {
		if info().AckFloor.Stream != 1 {
			return errors.New("the first receipt acknowledged nothing")
		}
		return nil
	})
}

func TestOrderSurvivesACutAndRepeatedCloses(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	h.ackWait = time.Hour
	h.Create("orders")
	h.publisher.want("CCCCCC", "", batch("orders", "a", "b", "c", "d", "e", "f"))
	source := h.NewSource("orders")
	sub := open(t, source, 4)
	sub.wantBodies("a", "b", "c", "d")
	h.Cut()
	_ = sub.awaitEnd()
	suite.Check(t, sub.Close(t.Context()))
	wantRefusal(t, source, "connecting to")
	h.Restore()

	sub = open(t, source, 4)
	if d := sub.next(); string(d.Body) != "a" || d.Redeliveries != 1 {
		t.Fatalf("received %+v, want the first redelivery of a", d)
	}
	suite.Check(t, sub.Close(t.Context()))
	open(t, source, 6).wantBodies("a", "b", "c", "d", "e", "f")
}

func TestASourcesDenialsAreNamed(t *testing.T) {
	t.Parallel()
	s := natsserver.New(t, `authorization { users: [
		{user: admin, password: admin}
		{user: blind, password: hunter2, permissions: {publish: {deny: "$JS.API.>"}}}
		{user: mute, password: hunter2, permissions: {publish: {deny: "$JS.ACK.>"}}}
	]}`)
	c := s.Client(natsgo.UserInfo("admin", "admin"))
	c.Create("orders")
	_, err := c.Publish(t.Context(), "orders", nil)
	suite.Check(t, err)
	as := func(user string) outbox.Source {
		return newSource(t, nats.SourceConfig{URL: "nats://" + user + ":hunter2@" + s.Addr, Subject: "orders", Create: true, AckWait: time.Second})
	}

	wantRefusal(t, as("admin"), "Authorization Violation")
	wantRefusal(t, as("blind"), "$JS.API.STREAM.NAMES")
	sub := open(t, as("mute"), 1)
	sub.next()
	if err := sub.awaitEnd(); !errors.Is(err, natsgo.ErrPermissionViolation) {
		t.Errorf("the subscription ended with %v", err)
	}
}
