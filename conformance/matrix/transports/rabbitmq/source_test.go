package rabbitmq_test

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/rabbitmq"
)

// sourceHarness gives each topic a queue of one type.
type sourceHarness struct {
	*servers.Proxy
	client    client
	publisher publisher
	queueType string
}

func newSourceHarness(t *testing.T, url, queueType string) sourceHarness {
	return sourceHarness{servers.NewProxy(t, url), newClient(t, url), newPublisher(t, rabbitmq.Config{URL: url}), queueType}
}

func (h sourceHarness) Create(topic string) {
	h.client.declare(topic, amqp.Table{"x-queue-type": h.queueType})
}

func (h sourceHarness) Publisher() outbox.Publisher { return h.publisher }

func (h sourceHarness) NewSource(topic string) outbox.Source {
	source, err := rabbitmq.NewSource(rabbitmq.SourceConfig{URL: h.URL, Queue: topic})
	h.client.check(err)
	return source
}

func (h sourceHarness) SendPlain(topic string, body []byte, headers map[string]string) {
	table := make(amqp.Table)
	for name, value := range headers {
		table[name] = value
	}
	h.client.send("", topic, amqp.Publishing{Body: body, Headers: table})
}

func (sourceHarness) Deadline() time.Duration { return 0 }

func (c client) send(exchange, key string, p amqp.Publishing) {
	c.tb.Helper()
	c.check(c.Confirm(false))
	confirmation, err := c.PublishWithDeferredConfirm(exchange, key, true, false, p)
	c.check(err)
	if !confirmation.Wait() {
		c.tb.Fatal("the broker refused a message")
	}
}

func subscribe(t *testing.T, cfg rabbitmq.SourceConfig, window int) outbox.Subscription {
	t.Helper()
	source, err := rabbitmq.NewSource(cfg)
	suite.Check(t, err)
	sub, err := source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: window})
	suite.Check(t, err)
	t.Cleanup(func() { _ = sub.Close(t.Context()) })
	return sub
}

func receive(t *testing.T, sub outbox.Subscription) outbox.Delivery {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	deliveries, err := sub.Receive(ctx, 1)
	suite.Check(t, err)
	return deliveries[0]
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestSourceConformance(t *testing.T) {
	t.Parallel()
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			sourcetest.Run(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t, servers.RabbitMQ(t), queueType) })
		})
	}
}

func TestAnotherProducersHeadersBecomeText(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	queue, exchange := c.declare(rand.Text(), nil), c.declareExchange(rand.Text(), amqp.ExchangeFanout, nil)
	c.check(c.QueueBind(queue, "", exchange, false, nil))
	c.send(exchange, "", amqp.Publishing{Headers: amqp.Table{
		"int": int32(-7), "bool": true, "float": 1.5, "void": nil, "decimal": amqp.Decimal{Scale: 2, Value: -1205},
		"bytes": []byte("text"), "binary": []byte{0, 255}, "time": time.Unix(1_700_000_000, 0),
		"table": amqp.Table{"list": []any{"a", int64(1)}}, "CC": []any{"elsewhere"}, "x-delivery-count": int64(9),
	}})

	d := receive(t, subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: queue}, 1))
	want := map[string]string{
		"int": "-7", "bool": "true", "float": "1.5", "void": "", "decimal": "-12.05",
		"bytes": "text", "binary": "AP8=", "time": "2023-11-14T22:13:20Z", "table": `{"list":["a",1]}`,
	}
	if !maps.Equal(d.Headers, want) || d.Topic != queue || d.ID != "" || d.Redeliveries != 0 {
		t.Errorf("got %+v, want a first delivery with no id, the queue as its topic, and the headers %v", d, want)
	}
}

func TestASourceReadsEventsAndMappedTopics(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	queue := c.declare(rand.Text(), nil)
	newPublisher(t, rabbitmq.Config{
		URL: url, CloudEvents: outbox.CloudEvents{Source: "/shop"},
		Address: func(string) (rabbitmq.Address, bool) { return rabbitmq.Address{RoutingKey: queue}, true },
	}).want("C", "", "orders", outbox.Message{ID: "ours"})
	c.send("", queue, amqp.Publishing{Headers: amqp.Table{"cloudEvents_specversion": "1.0", "cloudEvents_id": "theirs", "cloudEvents_type": "paid"}})

	sub := subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: queue}, 2)
	if d := receive(t, sub); d.ID != "ours" || d.Topic != "orders" || d.Headers["ce-source"] != "/shop" {
		t.Errorf("got %+v, want our event of the topic orders", d)
	}
	if d := receive(t, sub); d.ID != "theirs" || d.Type != "paid" {
		t.Errorf("got %+v, want the id and type of their event", d)
	}
}

func TestWhatTheBrokerDeadLetteredCanBePublishedAgain(t *testing.T) {
	url := servers.RabbitMQ(t)
	c, p := newClient(t, url), newPublisher(t, rabbitmq.Config{URL: url})
	dead := c.declare(rand.Text(), nil)
	queue := c.declare(rand.Text(), amqp.Table{
		"x-queue-type": "quorum", "x-delivery-limit": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead,
	})
	p.want("C", "", queue, bodies(1)...)
	for want := range 3 {
		sub := subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: queue}, 1)
		if d := receive(t, sub); d.Redeliveries != want {
			t.Errorf("got %d redeliveries, want %d", d.Redeliveries, want)
		}
		c.check(sub.Close(t.Context()))
	}

	d := receive(t, subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: dead}, 1))
	if reason := d.Headers["x-first-death-reason"]; reason != "delivery_limit" {
		t.Errorf("the reason is %q", reason)
	}
	p.want("C", "", queue, d.Message)
}

func TestADeletedQueueEndsAPausedSubscription(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	queue := c.declare(rand.Text(), nil)
	c.send("", queue, amqp.Publishing{})
	c.send("", queue, amqp.Publishing{})
	sub := subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: queue}, 2)
	// A broker that has just started may cancel no consumer that is younger than its first delivery.
	// The second message stays unread, as in a pause.
	receive(t, sub)
	_, err := c.QueueDelete(queue, false, false, false)
	c.check(err)

	eventually(t, "Extend reports the end", func() bool { return errors.Is(sub.Extend(t.Context()), outbox.ErrEnded) })
	if _, err := sub.Receive(t.Context(), 1); !errors.Is(err, outbox.ErrEnded) || !strings.Contains(err.Error(), "cancelled") {
		t.Errorf("Receive returned %v, want the end and its cause", err)
	}
}

// A stream's consumer starts at its end, so whatever a subscription held or missed would be lost.
func TestAStreamIsRefused(t *testing.T) {
	h, queue := newSourceHarness(t, servers.RabbitMQ(t), "stream"), rand.Text()
	h.Create(queue)
	sub, err := h.NewSource(queue).Subscribe(t.Context(), outbox.SubscribeRequest{Window: 1})
	if err == nil {
		suite.Check(t, sub.Close(t.Context()))
	}
	if err == nil || !strings.Contains(err.Error(), "stream") {
		t.Errorf("got %v, want a refusal of the stream", err)
	}
}

func TestASingleActiveConsumerHandsOverInOrder(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	cfg := rabbitmq.SourceConfig{URL: url, Queue: c.declare(rand.Text(), amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true})}
	active, standby := subscribe(t, cfg, 2), subscribe(t, cfg, 4)
	sent := []string{"a", "b", "c", "d"}
	for _, body := range sent {
		c.send("", cfg.Queue, amqp.Publishing{Body: []byte(body)})
	}
	wantBodies := func(sub outbox.Subscription, bodies []string) {
		for _, want := range bodies {
			if got := string(receive(t, sub).Body); got != want {
				t.Fatalf("received %q, want %q", got, want)
			}
		}
	}
	wantBodies(active, sent[:2])
	c.check(active.Close(t.Context()))
	wantBodies(standby, sent)
}

func TestABurstOfAcknowledgementsOutlivesAClose(t *testing.T) {
	const acked, rounds = 300, 4 // one round alone can be lucky
	url := servers.RabbitMQ(t)
	h := newSourceHarness(t, url, "quorum")
	for range rounds {
		cfg := rabbitmq.SourceConfig{URL: url, Queue: rand.Text()}
		h.Create(cfg.Queue)
		h.publisher.fill(cfg.Queue, acked)
		h.client.send("", cfg.Queue, amqp.Publishing{Body: []byte("held")})
		sub, receipts := subscribe(t, cfg, acked+1), make([]outbox.Receipt, acked)
		for i := range receipts {
			receipts[i] = receive(t, sub).Receipt
		}
		receive(t, sub)
		suite.Check(t, sub.Ack(t.Context(), receipts))
		suite.Check(t, sub.Close(t.Context()))

		if d := receive(t, subscribe(t, cfg, 1)); string(d.Body) != "held" {
			t.Fatal("an acknowledged message came again")
		}
	}
}

func TestAPauseKeepsHeartbeatsGoingAndTakesOnlyTheWindow(t *testing.T) {
	t.Parallel()
	const window, heartbeat = 50, 2 * time.Second
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	queue := c.declare(rand.Text(), nil)
	newPublisher(t, rabbitmq.Config{URL: url}).want(strings.Repeat("C", window+1), "", queue, bodies(make([]int, window+1)...)...)
	sub := subscribe(t, rabbitmq.SourceConfig{URL: url, Queue: queue, AMQP: amqp.Config{Heartbeat: heartbeat}}, window)

	time.Sleep(4 * heartbeat) // either side gives up after three at most
	c.wantCount(queue, 1)
	for range window {
		receive(t, sub)
	}
}

func TestASourcesWrongPasswordIsHidden(t *testing.T) {
	t.Parallel()
	source, err := rabbitmq.NewSource(rabbitmq.SourceConfig{URL: strings.Replace(servers.RabbitMQ(t), "@", "hunter2@", 1), Queue: "any"})
	suite.Check(t, err)
	_, err = source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: 1})
	if !errors.Is(err, amqp.ErrCredentials) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want a refusal without the password", err)
	}
}
