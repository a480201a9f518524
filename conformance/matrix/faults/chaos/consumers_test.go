//go:build unix

package chaos

import (
	"bytes"
	"context"
	"crypto/rand"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/conformance/matrix/faults/overlay"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/sqlite"
)

const (
	// deliveryLimit is a quorum queue's by default.
	deliveryLimit = 20
	// restartsInASet is for each of the two consumers. Together they use up fewer deliveries in a set
	// than the ten that a message has left when it is due to be moved to the store.
	restartsInASet = 4
	// consumed is the topic of the consumers' messages.
	consumed = "orders"
)

// TestChaosOfConsumers ends two `outfuse consume` processes again and again, far more often than
// their queue will deliver a message. Nothing may be lost, and no message may pass another of its key.
func TestChaosOfConsumers(t *testing.T) {
	t.Parallel()
	restarts := 2 * deliveryLimit
	if long() {
		restarts = 15 * deliveryLimit
	}
	r := newConsumerRound(t, build(t))
	r.play(restarts)
	report := r.drain()
	t.Logf("%d messages, %d stops and %d kills: %d duplicates, %d replays, %d seen parked before the limit",
		r.sent, r.stops.Load(), r.kills.Load(), report.Duplicates, r.operator.replays.Load(), r.operator.rescues.Load())
	check(t, report.Err())
	if r.operator.rescues.Load() == 0 || r.operator.replays.Load() == 0 {
		t.Error("no message came near the limit, or none was quarantined, so the round proves nothing")
	}
}

func TestPlantedBugsInConsumersAreCaught(t *testing.T) {
	for _, b := range []bug{{
		name: "a message near the limit waits behind its key", shows: history.Lost,
		file: "core/consumer/intake.go", correct: "i < suspects || s.nearDeliveryLimit(lent)", planted: "i < suspects && false",
	}, {
		name: "nobody asks which keys are parked", shows: history.Reordered,
		file: "core/consumer/intake.go", correct: "_, d.behind = firsts[d.chain]", planted: "_ = firsts[d.chain]",
	}} {
		t.Run(b.name, func(t *testing.T) {
			planted, err := overlay.Write(t.TempDir(), root, overlay.Edit{File: b.file, From: b.correct, To: b.planted})
			check(t, err)
			if !long() {
				t.Skip("it can still be planted, which `make chaos` does")
			}
			t.Parallel()
			r := newConsumerRound(t, build(t, "-overlay", planted))
			r.play(4 * deliveryLimit)
			found := slices.DeleteFunc(r.drain().Violations, func(v history.Violation) bool { return v.Kind != b.shows })
			if len(found) == 0 {
				t.Fatalf("none of %d messages is %s", r.sent, b.shows)
			}
			t.Logf("%d of %d messages are %s", len(found), r.sent, b.shows)
		})
	}
}

// consumerRound is a quorum queue, its consumers and their store, and the service that they post to.
type consumerRound struct {
	t             *testing.T
	broker, queue string
	shelf         outbox.Shelf
	history       *history.History
	service       *slowService
	operator      *replayer
	consumers     []*process

	sent         int
	stops, kills atomic.Int64
}

func newConsumerRound(t *testing.T, command string) *consumerRound {
	r := &consumerRound{t: t, broker: servers.RabbitMQ(t), queue: rand.Text(), history: history.New()}
	r.service = newSlowService(t, r.history)
	r.history.Fault(history.Fault{Name: "stops and kills", Duplicates: math.MaxInt})
	onBroker(t, r.broker, func(channel *amqp.Channel) {
		// Otherwise the broker itself would deal one key's messages out to both consumers.
		_, err := channel.QueueDeclare(r.queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true})
		check(t, err)
	})
	path := filepath.Join(t.TempDir(), "shop.db")
	db, err := sqlite.Open(path)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	store, err := sqlite.New(db, sqlite.Config{})
	check(t, err)
	check(t, store.Migrate(t.Context()))
	r.shelf = store
	r.operator = startReplayer(t, store, func(id string) { r.service.refused.Delete(id) })
	for _, name := range []string{"one consumer", "the other consumer"} {
		r.consumers = append(r.consumers, newProcess(t, name, command, storeEnv("sqlite:"+path)))
	}
	return r
}

// start returns once the process would take a signal as a request to stop.
func (r *consumerRound) start(p *process) {
	const sign = "consumer started"
	before := bytes.Count(p.logged(), []byte(sign))
	p.run("consume", "--from", r.broker, "--subscription", r.queue, "--to", r.service.url, "--break", "300ms")
	if !within(r.t.Context(), patience, func(context.Context) bool { return bytes.Count(p.logged(), []byte(sign)) > before }) {
		r.t.Fatalf("%s won't start", p.name)
	}
}

// publish adds numbered messages. They have only two keys, so that most of a window waits behind them.
// The service refuses a few, until they have been quarantined.
func (r *consumerRound) publish(n int) {
	onBroker(r.t, r.broker, func(channel *amqp.Channel) {
		check(r.t, channel.Confirm(false))
		var confirmations []*amqp.DeferredConfirmation
		for range n {
			r.sent++
			ref := outbox.Ref{Topic: consumed, Key: strconv.Itoa(r.sent % 2), ID: strconv.Itoa(r.sent)}
			if r.sent%101 == 3 {
				r.service.refused.Store(ref.ID, true)
			}
			tx := r.history.Begin()
			tx.Add(history.Message{Ref: ref})
			check(r.t, tx.Commit(func() error { return nil })) // no consumer runs yet
			c, err := channel.PublishWithDeferredConfirm("", r.queue, true, false, amqp.Publishing{
				MessageId: ref.ID, Headers: amqp.Table{"outfuse-key": ref.Key}, DeliveryMode: amqp.Persistent,
			})
			check(r.t, err)
			confirmations = append(confirmations, c)
		}
		for _, c := range confirmations {
			if !c.Wait() {
				r.t.Fatal("the broker refused a message")
			}
		}
	})
}

// play stops or kills each consumer so many times, each at a random moment of its first half second.
// The service is down now and then, so that some runs end in a pause.
//
// On a slow machine a run that is killed may have saved nothing, and no consumer can outlast ten of those
// in a row. So each set of restarts ends with a clean stop of both consumers, which must make up for the kills.
func (r *consumerRound) play(restarts int) {
	seed := seed(r.t)
	r.t.Logf("for the same faults, set OUTFUSE_SEED=%d", seed)
	r.publish(20 * restarts)
	all := newDice(seed)
	for range restarts / restartsInASet {
		r.eachConsumer(all, func(p *process, d dice) {
			for range restartsInASet - 1 {
				r.start(p)
				r.runBriefly(p, d, !d.oneIn(3))
			}
			r.start(p)
		})
		// A consumer that is stopped before it has subscribed gets no messages to save. The broker counts only the active one.
		if !within(r.t.Context(), patience, func(context.Context) bool { return r.inspect().Consumers > 0 }) {
			r.t.Fatal("the consumers won't subscribe")
		}
		r.eachConsumer(all, func(p *process, d dice) { r.runBriefly(p, d, false) })
	}
}

// eachConsumer calls f for all consumers at once, and waits for them.
func (r *consumerRound) eachConsumer(from dice, f func(*process, dice)) {
	var wg sync.WaitGroup
	for _, p := range r.consumers {
		d := from.fork()
		wg.Go(func() { f(p, d) })
	}
	wg.Wait()
	if r.t.Failed() {
		r.t.FailNow()
	}
}

// runBriefly ends a running consumer within half a second.
func (r *consumerRound) runBriefly(p *process, d dice, kill bool) {
	r.service.down.Store(d.oneIn(8))
	time.Sleep(d.between(0, time.Second/2))
	if kill {
		p.kill()
		r.kills.Add(1)
	} else {
		p.stop()
		r.stops.Add(1)
	}
}

// drain lets a consumer work until neither the queue nor the store has a message left, and judges the history.
func (r *consumerRound) drain() history.Report {
	r.service.down.Store(false)
	r.service.quick.Store(true)
	// The broker doesn't count the messages that a consumer holds, so that stops for each look.
	if !within(r.t.Context(), patience, func(ctx context.Context) bool {
		r.start(r.consumers[0])
		allArrived := func(context.Context) bool { return r.history.Check().Arrived == r.sent }
		for before := int64(-1); before != r.service.requests.Load(); within(ctx, 3*time.Second, allArrived) {
			before = r.service.requests.Load()
		}
		r.consumers[0].stop()
		return r.left() == 0
	}) {
		r.t.Fatalf("%d messages are stuck", r.left())
	}
	return r.history.Check()
}

func (r *consumerRound) inspect() (queue amqp.Queue) {
	onBroker(r.t, r.broker, func(channel *amqp.Channel) {
		var err error
		queue, err = channel.QueueDeclarePassive(r.queue, true, false, false, false, nil)
		check(r.t, err)
	})
	return queue
}

func (r *consumerRound) left() int {
	queued := r.inspect().Messages
	shelved, err := r.shelf.ListShelved(r.t.Context(), outbox.ShelfQuery{States: parkedStates(), Limit: r.sent})
	check(r.t, err)
	return queued + len(shelved)
}

// slowService takes a fifth of a second for each message, until it is told to be quick.
type slowService struct {
	url         string
	history     *history.History
	down, quick atomic.Bool
	// refused has the ids that get HTTP 422.
	refused  sync.Map
	requests atomic.Int64
}

func newSlowService(t *testing.T, h *history.History) *slowService {
	s := &slowService{history: h}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *slowService) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.requests.Add(1)
	if s.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	ref := outbox.Ref{Topic: consumed, Key: req.Header.Get("Outfuse-Key"), ID: req.Header.Get("Webhook-Id")}
	if _, refused := s.refused.Load(ref.ID); refused {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	// A request whose sender dies meanwhile doesn't count, so its message must come again.
	if s.quick.Load() || sleep(req.Context(), time.Second/5) {
		s.history.Received(ref)
	}
}
