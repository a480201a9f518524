//go:build unix

package command

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
)

// consumeOne has a plain client publish one message, and returns the headers that the service gets.
func consumeOne(t *testing.T, m amqp.Publishing, args ...string) http.Header {
	t.Helper()
	s, r, broker, queue := newSQLite(t), newReceiver(t), servers.RabbitMQ(t), rand.Text()
	declareQueues(t, broker, queue)
	m.Body = []byte("body")
	onBroker(t, broker, func(channel *amqp.Channel) {
		check(t, channel.PublishWithContext(t.Context(), "", queue, false, false, m))
	})
	return r.firstHeaders(s.consume(broker, queue, r.url, args...))
}

func (r *receiver) firstHeaders(consumer *process) http.Header {
	r.t.Helper()
	eventually(r.t, "the message is posted or quarantined", func() bool {
		return len(r.all()) > 0 || strings.Contains(consumer.stderr.String(), "message quarantined")
	})
	if len(r.all()) == 0 {
		r.t.Fatal("the message was quarantined")
	}
	return r.all()[0].header
}

func wantHeaders(t *testing.T, got http.Header, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if values := strings.Join(got.Values(name), "|"); values != value {
			t.Errorf("header %s is %q, want %q", name, values, value)
		}
	}
}

func TestAProducerCannotSpeakForTheCallerUnlessAskedFor(t *testing.T) {
	t.Parallel()
	forged, want := amqp.Table{"tenant": "acme"}, map[string]string{"tenant": "acme"}
	for _, name := range []string{
		"Authorization", "cookie", "X-Forwarded-For", "X_Forwarded_For", "x-forwarded-host", "Forwarded", "X-Real-IP",
		"X-Api-Key", "X-HTTP-Method-Override", "Remote-User", "Proxy-Authorization", "Host", "X.Forwarded.For", "X-Original-Method", "X-Host",
	} {
		forged[name], want[name] = "forged", ""
	}
	wantHeaders(t, consumeOne(t, amqp.Publishing{Headers: forged}), want)

	want["Authorization"], want["X-Real-IP"] = "forged", "forged"
	wantHeaders(t, consumeOne(t, amqp.Publishing{Headers: forged}, "--pass-headers", "authorization, x-real-ip"), want)

	got := consumeOne(t, amqp.Publishing{Headers: amqp.Table{"X_User_Id": "admin"}}, "--drop-headers", "X-User-Id")
	wantHeaders(t, got, map[string]string{"X_User_Id": ""})
}

func TestAllThatAProducerSaysAboutABodyIsDelivered(t *testing.T) {
	t.Parallel()
	const json, utf8JSON = "application/json", "application/json; charset=utf-8"
	for name, c := range map[string]struct {
		sent amqp.Publishing
		want map[string]string
	}{
		"its type twice": {
			amqp.Publishing{ContentType: json, Headers: amqp.Table{"Content-Type": json, "content-type": json}},
			map[string]string{"Content-Type": json},
		},
		"its type, and again with a charset": {
			amqp.Publishing{ContentType: json, Headers: amqp.Table{"Content-Type": utf8JSON}},
			map[string]string{"Content-Type": utf8JSON},
		},
		"its encoding, length and language": {
			amqp.Publishing{ContentEncoding: "gzip", Headers: amqp.Table{"Content-Length": int32(4), "Content-Language": "de"}},
			map[string]string{"Content-Encoding": "gzip", "Content-Length": "4", "Content-Language": "de"},
		},
		"its encoding twice": {
			amqp.Publishing{ContentEncoding: "gzip", Headers: amqp.Table{"Content-Encoding": "gzip"}},
			map[string]string{"Content-Encoding": "gzip"},
		},
		"a charset as its encoding": {
			amqp.Publishing{ContentEncoding: "utf-8"},
			map[string]string{"Content-Encoding": "", "Amqp-Content-Encoding": "utf-8"},
		},
		"both as its encoding": {
			amqp.Publishing{ContentEncoding: "gzip:UTF-8"},
			map[string]string{"Content-Encoding": "gzip", "Amqp-Content-Encoding": "gzip:UTF-8"},
		},
	} {
		t.Run(name, func(t *testing.T) { wantHeaders(t, consumeOne(t, c.sent), c.want) })
	}

	t.Run("on NATS", func(t *testing.T) {
		s, r, server := newSQLite(t), newReceiver(t), natsserver.New(t)
		client := server.Client()
		client.Create("orders")
		_, err := client.PublishMsg(t.Context(), &nats.Msg{Subject: "orders", Header: nats.Header{"Content-Type": {json}, "Content-Encoding": {"br"}}})
		check(t, err)
		wantHeaders(t, r.firstHeaders(s.consume(server.URL, "orders", r.url)), map[string]string{"Content-Type": json, "Content-Encoding": "br"})
	})
}

func TestAProxyThatRetiresItsHTTP2ConnectionsFailsNoMessage(t *testing.T) {
	t.Parallel()
	s, l, broker := queued(t, 1000, 1000)
	r, ca := newReceiver(t), servers.NewCA(t)
	proxy := servers.Nginx(t, ca, "keepalive_requests 100; location / { proxy_pass "+r.url+"; }")
	consumer := s.consume(broker, l.topics[0], proxy, "--ca-file", ca.File)
	r.await(l.total())
	consumer.stop()
	l.wantInOrder(t, r.accepted())
	if log := consumer.stderr.String(); strings.Contains(log, "handler failed") {
		t.Error("a message failed")
	}
}
