//go:build unix

package command

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// queuedKey returns a site that has relayed messages of the key "k" to a queue on RabbitMQ. Each body is also its id.
func queuedKey(t *testing.T, bodies ...string) (s *site, broker, queue string) {
	t.Helper()
	s, broker, queue = newSQLite(t), servers.RabbitMQ(t), rand.Text()
	declareQueues(t, broker, queue)
	var lines strings.Builder
	for _, body := range bodies {
		fmt.Fprintf(&lines, `{"topic":%q,"key":"k","id":%[2]q,"body":%[2]q}`+"\n", queue, body)
	}
	s.send(lines.String())
	s.relay(broker, "--once").says("Sent")
	return s, broker, queue
}

func withBody(body string) func(request) bool {
	return func(req request) bool { return req.body == body }
}

func TestAQuarantinedMessageBlocksItsKeyUntilAnOperatorActs(t *testing.T) {
	t.Parallel()
	for order, want := range map[string][]string{
		"dead replay bad":              {"first", "bad", "second", "third"},
		"dead drop bad --yes":          {"first", "second", "third"},
		"skip --id bad --subscription": {"first", "second", "third"},
	} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			s, broker, queue := queuedKey(t, "first", "bad", "second", "third")
			r := newReceiver(t)
			r.failWhere(http.StatusUnprocessableEntity, withBody("bad"))
			consumer := s.consume(broker, queue, r.url)
			eventually(t, "two wait behind it", func() bool { return len(s.dead("--state", "waiting")) == 2 })
			s.run("status", "--json").says(`"key":"k","id":"bad","state":"quarantined"`, `"behind":2`)
			r.wantBodies("first")

			r.heal()
			s.run(strings.Fields(strings.Replace(order, "--subscription", "--subscription "+queue, 1))...).exits(0)
			r.wantBodies(want...)
			consumer.stop()
		})
	}
}

func TestRefusedMessagesDoNotHoldUpHealthyOnes(t *testing.T) {
	t.Parallel()
	s, l, broker := queued(t, 400, 400)
	r := newReceiver(t)
	r.failWhere(http.StatusUnprocessableEntity, func(req request) bool {
		n, _ := strconv.Atoi(req.body)
		return n < 300
	})
	consumer := s.run("consume", "--from", broker, "--subscription", l.topics[0], "--to", r.url, "--break", "1h")
	r.await(100)
	eventually(t, "the others are quarantined", func() bool { return len(s.dead("--reason", "permanent")) == 300 })
	if consumer.stop(); strings.Contains(consumer.stderr.String(), "breaker open") {
		t.Error("a breaker opened")
	}
}

// HTTP 400 is here too because it is an ordinary failure, which is retried.
func TestOneFailingMessageDoesNotPauseAnotherQueue(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusInternalServerError, http.StatusBadRequest} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			t.Parallel()
			s, broker, quiet := queuedKey(t, "bad")
			r, l := newReceiver(t), newLoad(rand.Text(), 1, 20, 4)
			declareQueues(t, broker, l.topics...)
			r.failWhere(status, withBody("bad"))
			consume := func(queue string) *process {
				return s.run("consume", "--from", broker, "--subscription", queue, "--to", r.url, "--dependency", "shop", "--threshold", "2", "--break", "1h")
			}
			failing, other := consume(quiet), consume(l.topics[0])
			eventually(t, "it has failed more often than the threshold", func() bool { return len(r.all()) > 2 })
			time.Sleep(2 * time.Second) // for the other process to hear of a breaker that has opened

			s.send(l.lines())
			s.relay(broker, "--once").says("Sent")
			r.await(l.total())
			failing.stop()
			other.stop()
			l.wantOnceInOrder(t, r.accepted())
		})
	}
}

func TestAKeyCanGoOnPastAQuarantinedMessage(t *testing.T) {
	t.Parallel()
	s, broker, queue := queuedKey(t, "first", "bad", "second")
	r := newReceiver(t)
	r.failWhere(http.StatusRequestEntityTooLarge, withBody("bad"))
	consumer := s.consume(broker, queue, r.url, "--pass-quarantined")
	r.wantBodies("first", "second")
	consumer.stop()
	s.wantDead(deadLetter{"bad", queue, "permanent"})
}
