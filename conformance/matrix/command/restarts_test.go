//go:build unix

package command

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// restarts is past the 20 redeliveries after which a quorum queue drops a message.
const restarts = 24

// onQuorumQueue returns a site that has relayed a load of one topic to a quorum queue with default settings.
func onQuorumQueue(t *testing.T, each, keys int) (s *site, l load, broker string) {
	t.Helper()
	s, l, broker = newSQLite(t), newLoad(rand.Text(), 1, each, keys), servers.RabbitMQ(t)
	onBroker(t, broker, func(channel *amqp.Channel) {
		_, err := channel.QueueDeclare(l.topics[0], true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		check(t, err)
	})
	s.send(l.lines())
	s.relay(broker, "--once").says("Sent")
	return s, l, broker
}

// awaitEvery waits until each message of the load has been accepted, in any order.
func (r *receiver) awaitEvery(l load) {
	r.t.Helper()
	ids := make(map[string]bool)
	defer func() { r.t.Logf("%d of %d messages arrived", len(ids), l.total()) }()
	eventually(r.t, "every message has arrived", func() bool {
		for _, m := range r.accepted() {
			ids[m.id] = true
		}
		return len(ids) == l.total()
	})
}

func TestCleanStopsPastTheDeliveryLimitLoseNothing(t *testing.T) {
	t.Parallel()
	s, l, broker := onQuorumQueue(t, 200, 1)
	r := newReceiver(t)
	r.slow(200 * time.Millisecond)
	for i := 0; i < restarts && len(r.all()) < l.total(); i++ {
		before := len(r.all())
		consumer := s.consume(broker, l.topics[0], r.url)
		r.await(before + 1)
		consumer.stop()
	}
	r.slow(0)
	s.consume(broker, l.topics[0], r.url)
	r.awaitEvery(l)
}

func TestAMessageThatKillsTheProcessTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	s, l, broker := onQuorumQueue(t, 300, 1)
	r, killer := newReceiver(t), l.message(l.topics[0], 0).id
	var cured atomic.Bool
	posted := make(chan struct{}, 1)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Webhook-Id") != killer || cured.Load() {
			r.ServeHTTP(w, req)
			return
		}
		posted <- struct{}{}
		<-t.Context().Done() // it is never answered
	}))
	t.Cleanup(service.Close)

	for i, quarantined := 0, false; !quarantined; i++ {
		if i == restarts {
			t.Fatalf("it is not quarantined after %d restarts", restarts)
		}
		consumer := s.consume(broker, l.topics[0], service.URL)
		eventually(t, "the killer is posted or quarantined", func() bool {
			quarantined = strings.Contains(consumer.stderr.String(), "message quarantined")
			return quarantined || len(posted) > 0
		})
		consumer.kill()
		select {
		case <-posted:
		default:
		}
	}
	s.wantDead(deadLetter{killer, l.topics[0], "crashed"})

	// The others are of its key, and so wait for it.
	cured.Store(true)
	s.run("dead", "replay", killer).says("Replayed 1 message.")
	s.consume(broker, l.topics[0], service.URL)
	r.awaitEvery(l)
	l.wantOnceInOrder(t, r.accepted())
}
