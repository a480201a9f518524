//go:build unix

package command

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/matrix/servers/awsserver"
	"github.com/outfuse/outfuse/conformance/matrix/servers/kafkaserver"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
)

// consume starts a consumer whose breaks are short.
func (s *site) consume(from, subscription, to string, args ...string) *process {
	s.t.Helper()
	return s.run(append([]string{"consume", "--from", from, "--subscription", subscription, "--to", to, "--break", "300ms"}, args...)...)
}

func (s *site) wantDependency(name string, state breaker.State, cause string) {
	s.t.Helper()
	eventually(s.t, name+" is "+string(state), func() bool {
		status := decodeLines[admin.Status](s.t, s.run("status", "--json").exits(0).stdout.String())[0]
		return slices.ContainsFunc(status.Dependencies, func(d admin.DependencyStatus) bool {
			return d.Dependency == name && d.Breaker == state && strings.Contains(d.LastError, cause)
		})
	})
}

// queued returns a site that has relayed a load of one topic to its queue on RabbitMQ.
func queued(t *testing.T, each, keys int) (s *site, l load, broker string) {
	t.Helper()
	s, l, broker = newSQLite(t), newLoad(rand.Text(), 1, each, keys), servers.RabbitMQ(t)
	declareQueues(t, broker, l.topics...)
	s.send(l.lines())
	s.relay(broker, "--once").says("Sent")
	return s, l, broker
}

func everything(request) bool { return true }

// brokers gives, by name, what makes a place for a topic and returns the URL that reaches it.
func brokers() map[string]func(t *testing.T, s *site, topic string) string {
	return map[string]func(t *testing.T, s *site, topic string) string{
		"RabbitMQ": func(t *testing.T, _ *site, topic string) string {
			declareQueues(t, servers.RabbitMQ(t), topic)
			return servers.RabbitMQ(t)
		},
		"Kafka": func(t *testing.T, _ *site, topic string) string {
			return "kafka://" + kafkaserver.Start(t, kfake.SeedTopics(3, topic)).ListenAddrs()[0]
		},
		"NATS": func(t *testing.T, _ *site, topic string) string {
			server := natsserver.New(t)
			server.Client().Create(topic)
			return server.URL
		},
		"SQS": func(t *testing.T, s *site, topic string) string {
			client := awsserver.New(t, "sqs")
			client.Create(topic)
			s.env = servers.AWSEnv(client.PollingEndpoint())
			return "sqs://"
		},
	}
}

func TestConsumeRidesOutAnOutageOnEachBroker(t *testing.T) {
	t.Parallel()
	for name, prepare := range brokers() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, r, l := newSQLite(t), newReceiver(t), load{topics: []string{rand.Text()}, each: 60, keys: 12}
			if name == "SQS" {
				l.topics[0] += ".fifo"
			}
			topic := l.topics[0]
			broker := prepare(t, s, topic)
			s.send(l.lines())
			s.relay(broker, "--once").says("Sent 60 messages.")

			r.failWhere(http.StatusServiceUnavailable, everything)
			consumer := s.consume(broker, topic, r.url)
			s.wantDependency(topic, breaker.Open, "HTTP 503")
			r.heal()
			r.await(l.total())
			consumer.stop()
			l.wantOnceInOrder(t, r.accepted())
			s.wantDead()
			wantTexts(t, consumer.stderr.String(), []string{"handled=60 quarantined=0"})
		})
	}
}

func TestAProbeSparesTheMessagesAndHidesItsToken(t *testing.T) {
	t.Parallel()
	s, l, broker := queued(t, 20, 20)
	r, health := newReceiver(t), newReceiver(t)
	r.failWhere(http.StatusBadGateway, everything)
	health.failWhere(http.StatusFound, everything)

	consumer := s.consume(broker, l.topics[0], r.url, "--concurrency", "1", "--threshold", "2", "--probe", health.url+"/hunter2")
	eventually(t, "three probes have failed", func() bool { return len(health.all()) >= 3 })
	if posted := len(r.all()); posted != 2 {
		t.Errorf("%d messages were posted, want only those that opened the breaker", posted)
	}
	r.heal()
	health.heal()
	r.await(l.total())
	consumer.stop()
	l.wantOnceInOrder(t, r.accepted())
	if log := consumer.stderr.String(); !strings.Contains(log, "HTTP 302") || strings.Contains(log, "hunter2") {
		t.Errorf("want the probe's status and not its path in:\n%s", log)
	}
}

func TestAManualBreakerInRedisStopsEveryConsumerUntilItIsReset(t *testing.T) {
	t.Parallel()
	s, l, broker := queued(t, 20, 20)
	s.env = []string{"OUTFUSE_BREAKERS=" + servers.PrivateValkey(t).URL, "OUTFUSE_DEPENDENCY=email"}
	failing, healthy := newReceiver(t), newReceiver(t)
	failing.failWhere(http.StatusInternalServerError, everything)
	first := s.consume(broker, l.topics[0], failing.url, "--manual")
	s.wantDependency("email", breaker.Held, "HTTP 500")
	first.kill()

	second := s.consume(broker, l.topics[0], healthy.url)
	second.awaitLog("breaker held")
	s.run("hold", "--subscription", l.topics[0]).says("Holding subscription")
	eventually(t, "it sees the second hold", func() bool { return strings.Count(second.stderr.String(), "breaker held") == 2 })
	s.run("reset", "--dependency", "email").says("closed")
	second.awaitLog("breaker closed")
	if early := healthy.all(); len(early) > 0 {
		t.Errorf("%d messages were posted through a held breaker", len(early))
	}
	s.run("reset", "--subscription", l.topics[0]).says("closed")
	healthy.await(l.total())
	second.stop()
	l.wantOnceInOrder(t, healthy.accepted())
}

func TestARefusedMessageIsQuarantinedAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	s, r, broker, queue := newSQLite(t), newReceiver(t), servers.RabbitMQ(t), rand.Text()
	declareQueues(t, broker, queue)
	onBroker(t, broker, func(channel *amqp.Channel) { // not Outfuse's messages
		for _, body := range []string{"bad", "good"} {
			m := amqp.Publishing{MessageId: body, Body: []byte(body), Headers: amqp.Table{"tenant": int32(7)}}
			check(t, channel.PublishWithContext(t.Context(), "", queue, false, false, m))
		}
	})
	r.failWhere(http.StatusUnprocessableEntity, func(req request) bool { return req.body == "bad" })
	consumer := s.consume(broker, queue, r.url)
	consumer.awaitLog("message quarantined")
	r.wantBodies("good")
	if got, want := s.dead("--subscription", queue, "--reason", "permanent"), (deadLetter{"bad", queue, "permanent"}); len(got) != 1 || got[0] != want {
		t.Errorf("the dead letters are %v, want %v", got, want)
	}
	s.run("dead", "show", "bad").says("quarantined", "HTTP 422", "tenant: 7")
	s.run("status").says("QUARANTINED", queue)

	r.heal()
	s.run("dead", "replay", "bad").says("Replayed 1 message.")
	r.wantBodies("good", "bad")
	consumer.stop()
	s.wantDead()
	if all := r.all(); len(all) != 3 || all[2].header.Get("Tenant") != "7" {
		t.Errorf("got %v, want one refusal, and a replay with its header", all)
	}
}

func TestSkipFreesAKeyWhoseFirstMessageIsEveryTrial(t *testing.T) {
	t.Parallel()
	s, r, broker, queue := newSQLite(t), newReceiver(t), servers.RabbitMQ(t), rand.Text()
	declareQueues(t, broker, queue)
	s.send(fmt.Sprintf(`{"topic":%[1]q,"key":"k","id":"bad","body":"bad"}
		{"topic":%[1]q,"key":"k","body":"good","headers":{"my header":"no name in HTTP"}}`, queue))
	s.relay(broker, "--once").says("Sent")
	r.failWhere(http.StatusConflict, func(req request) bool { return req.body == "bad" })
	consumer := s.consume(broker, queue, r.url, "--threshold", "1", "--drop-headers", "other, My Header")
	s.wantDependency(queue, breaker.Open, `message "bad"`)
	s.run("skip", "--subscription", queue, "--id", "bad").says("quarantine")
	r.wantBodies("good")
	consumer.stop()
	if got := s.dead("--reason", "skipped"); len(got) != 1 {
		t.Errorf("the dead letters are %v", got)
	}
}

func TestAMessageThatIsNeverPostedPassesNoTrial(t *testing.T) {
	t.Parallel()
	s, r, broker, queue := newSQLite(t), newReceiver(t), servers.RabbitMQ(t), rand.Text()
	declareQueues(t, broker, queue)
	s.send(fmt.Sprintf(`{"topic":%q,"headers":{"my header":"no name in HTTP"}}`, queue))
	s.relay(broker, "--once").says("Sent")
	s.run("trip", "--dependency", queue).says("Tripped")
	consumer := s.consume(broker, queue, r.url)
	consumer.awaitLog("message quarantined")
	if consumer.stop(); strings.Contains(consumer.stderr.String(), "breaker closed") {
		t.Errorf("it closed the breaker:\n%s", consumer.stderr.String())
	}
}

func TestTwoSubscriptionsReadWhatKcatWrote(t *testing.T) {
	t.Parallel()
	s, brokers := newSQLite(t), kafkaserver.Start(t, kfake.SeedTopics(1, "orders")).ListenAddrs()
	kafkaserver.NewKcat(t, brokers).Run("k:one\nk:two\n", "-P", "-t", "orders", "-K", ":")
	for _, subscription := range []string{"billing", "shipping"} {
		r := newReceiver(t)
		consumer := s.consume("kafka://"+brokers[0]+"?topic=orders", subscription, r.url)
		r.wantBodies("one", "two")
		consumer.stop()
	}
}

func TestConsumeUsesTLSAtEveryEnd(t *testing.T) {
	t.Parallel()
	s, r, ca := newSQLite(t), newReceiver(t), servers.NewCA(t)
	server, l := natsserver.New(t, natsserver.TLS(ca)), newLoad("t", 1, 1, 1)
	server.Client(nats.Secure(ca.Client())).Create(l.topics...)
	service := httptest.NewUnstartedServer(r)
	service.TLS = ca.Server()
	service.StartTLS()
	defer service.Close()
	broker := fmt.Sprintf("nats://%s?tls=true", server.Addr)
	s.send(l.lines())
	s.relay(broker, append(ca.Flags(), "--once")...).says("Sent")

	consumer := s.consume(broker+"&subject=t0", "billing", service.URL+"/{topic}", append(ca.Flags(), "--probe", service.URL+"/health", "--probe-every", "1h")...)
	r.await(2)
	consumer.stop()
	var paths []string
	for _, req := range r.all() {
		paths = append(paths, req.path)
	}
	if slices.Sort(paths); !slices.Equal(paths, []string{"/health", "/t0"}) {
		t.Errorf("the requests went to %q", paths)
	}
}
