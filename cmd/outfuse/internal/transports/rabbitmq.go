package transports

import (
	"cmp"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/rabbitmq"
)

func openRabbitMQ(opts Options) (Publisher, error) {
	exchange, err := exchangeOf(opts)
	if err != nil {
		return nil, err
	}
	return rabbitmq.New(rabbitmq.Config{
		URL: opts.URL, CloudEvents: opts.CloudEvents, AMQP: amqp.Config{TLSClientConfig: opts.TLS},
		Address: func(topic string) (rabbitmq.Address, bool) {
			d := opts.destinationOf(topic)
			return rabbitmq.Address{Exchange: *cmp.Or(d.Exchange, &exchange), RoutingKey: cmp.Or(d.RoutingKey, topic)}, true
		},
		Exchange: exchange, // so that it is checked
	})
}

func readRabbitMQ(opts Options, subscription string) (outbox.Source, error) {
	if _, err := exchangeOf(opts); err != nil {
		return nil, err
	}
	return rabbitmq.NewSource(rabbitmq.SourceConfig{URL: opts.URL, AMQP: amqp.Config{TLSClientConfig: opts.TLS}, Queue: subscription})
}

// exchangeOf refuses the parameters that the client would ignore, since a misspelt "exchange" would
// send everything to the default one.
func exchangeOf(opts Options) (string, error) {
	a, err := parseAddress(opts.URL)
	if err != nil {
		return "", err
	}
	for name := range a.params {
		switch name {
		case "exchange", "heartbeat", "connection_timeout", "channel_max", "auth_mechanism":
		case "cacertfile", "certfile", "keyfile", "server_name_indication":
			if opts.TLS != nil {
				return "", fmt.Errorf("the URL's %s can't be combined with ca-file, cert-file or key-file", name)
			}
		default:
			return "", a.unknown(name)
		}
	}
	return a.params.Get("exchange"), nil
}
