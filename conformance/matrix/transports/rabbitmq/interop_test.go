package rabbitmq_test

import (
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	ceamqp "github.com/cloudevents/sdk-go/protocol/amqp/v2"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/internal/events"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/rabbitmq"
)

func TestTopicsHaveTheirOwnAddressesAndAMissingExchangeSparesTheRest(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	exchange, bound, plain := c.declareExchange(rand.Text(), amqp.ExchangeDirect, nil), c.declare(rand.Text(), nil), c.declare(rand.Text(), nil)
	c.check(c.QueueBind(bound, "paid", exchange, false, nil))
	addresses := map[string]rabbitmq.Address{
		"orders": {Exchange: exchange, RoutingKey: "paid"}, "lost": {Exchange: rand.Text()}, "long": {RoutingKey: strings.Repeat("x", 256)},
	}
	p := newPublisher(t, rabbitmq.Config{URL: url, Address: func(topic string) (rabbitmq.Address, bool) {
		to, ok := addresses[topic]
		return to, ok
	}})

	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { p.want("FF", "no exchange", "lost", bodies(1, 1)...) })
		wg.Go(func() { p.want("F", "over the limit of 255", "long", bodies(1)...) })
		wg.Go(func() { p.want("CC", "", "orders", bodies(1, 1)...) })
		wg.Go(func() { p.want("C", "", plain, bodies(1)...) })
	}
	wg.Wait()
	if got := c.take(bound); len(got) != 40 || got[0].Headers["outfuse-topic"] != "orders" {
		t.Errorf("got %d messages, want 40 that name their topic", len(got))
	}
	c.wantCount(plain, 20)
	p.wantOneConnection()
}

// The SDK's binding is for AMQP 1.0, into which the broker translates.
func TestTheCloudEventsSDKReadsTheEvent(t *testing.T) {
	url := servers.RabbitMQ(t)
	c := newClient(t, url)
	queue := c.declare(rand.Text(), nil)
	newPublisher(t, rabbitmq.Config{URL: url, CloudEvents: events.Config()}).want("C", "", queue, events.Message(queue))

	conn, err := amqp10.Dial(url)
	c.check(err)
	defer conn.Close()
	session, err := conn.NewSession()
	c.check(err)
	receiver, err := session.NewReceiver(amqp10.LinkSourceAddress("/queues/" + queue))
	c.check(err)
	arrived, err := receiver.Receive(t.Context())
	c.check(err)
	events.Want(t, ceamqp.NewMessage(arrived, receiver))
}

func TestTLSWithAPrivateCA(t *testing.T) {
	ca := servers.NewCA(t)
	url := servers.RabbitMQOverTLS(t, ca)
	conn, err := amqp.DialTLS(url, ca.Client())
	if err != nil {
		t.Fatal(err)
	}
	queue := clientOn(t, conn).declare("orders", nil)
	newPublisher(t, rabbitmq.Config{URL: url, AMQP: amqp.Config{TLSClientConfig: ca.Client()}}).want("C", "", queue, outbox.Message{})
	newPublisher(t, rabbitmq.Config{URL: url}).want("F", "certificate", queue, outbox.Message{})
}
