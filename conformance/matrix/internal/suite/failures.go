package suite

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// ConsumerFailures checks, on a broker, that a failure breaks no key's order and stops nothing else.
func ConsumerFailures(t *testing.T, newHarness func(*testing.T) sourcetest.Harness) {
	run := func(name string, test func(*queue)) {
		t.Run(name, func(t *testing.T) { test(newQueue(t, newHarness(t), memory.NewStore(memory.Config{}))) })
	}
	run("KeysStayInOrderThroughRestartsInAnOutage", keysStayInOrderThroughRestartsInAnOutage)
	run("AQuarantinedMessageIsReplayedInItsPlace", aQuarantinedMessageIsReplayedInItsPlace)
	run("ARunOfBadMessagesHoldsUpNoHealthyOne", aRunOfBadMessagesHoldsUpNoHealthyOne)
	run("OneMessagesRetriesPauseNoOtherQueue", oneMessagesRetriesPauseNoOtherQueue)
}

var errUnavailable = errors.New("service unavailable")

// Each restart uses up a delivery, so where the broker counts them, the messages get parked on the way.
func keysStayInOrderThroughRestartsInAnOutage(q *queue) {
	const keys, perKey, restarts = 8, 50, 12
	for range perKey {
		q.publish("good", numbered("key", keys)...)
	}
	var up atomic.Bool
	var failures atomic.Int64
	start := func() Consumer {
		email := q.newGuard(guard.Config{Cooldown: 100 * time.Millisecond})
		return q.start(consumer.Config{RetryDelay: 50 * time.Millisecond, MaxRetryDelay: 100 * time.Millisecond}, email, func(m outbox.Message) error {
			if !up.Load() {
				failures.Add(1)
				return errUnavailable
			}
			return q.handled.Note(m)
		})
	}
	for range restarts {
		before := failures.Load()
		c := start()
		Eventually(q.t, "a call fails", func() bool { return failures.Load() > before })
		c.Stop()
	}
	up.Store(true)
	start()
	q.handled.WantInOrder(q.t, &q.sent)
}

func aQuarantinedMessageIsReplayedInItsPlace(q *queue) {
	q.publish("good", "blocked", "other")
	q.publish("poison", "blocked")
	q.publish("good", "blocked", "other")
	var mended atomic.Bool
	handle := func(m outbox.Message) error {
		if m.Type == "poison" && !mended.Load() {
			return consumer.Permanent(errors.New("no such order"))
		}
		return q.handled.Note(m)
	}
	first := q.start(consumer.Config{}, nil, handle)
	Eventually(q.t, "a message waits behind the poison", func() bool { return CountParked(q.t, q.store, outbox.Waiting) == 1 })
	first.Stop()

	// Only the store can tell the next process that the key is blocked.
	q.start(consumer.Config{}, nil, handle)
	q.publish("good", "blocked", "other")
	Eventually(q.t, "the other key has gone on", func() bool { return q.handled.Len() >= 4 })
	Eventually(q.t, "two messages wait", func() bool { return CountParked(q.t, q.store, outbox.Waiting) >= 2 || q.handled.Len() > 4 })
	mended.Store(true)
	ReplayQuarantine(q.t, q.store)
	q.publish("good", "blocked")
	q.handled.WantInOrder(q.t, &q.sent)
}

func aRunOfBadMessagesHoldsUpNoHealthyOne(q *queue) {
	const bad, healthy = 300, 100
	q.publish("poison", numbered("bad", bad)...)
	q.publish("good", numbered("healthy", healthy)...)
	var paused atomic.Bool
	hooks := breaker.Hooks{OnOpen: func(context.Context, breaker.Transition) { paused.Store(true) }}
	c := q.start(consumer.Config{Breaker: consumer.BreakerConfig{Hooks: hooks}}, nil, func(m outbox.Message) error {
		if m.Type == "poison" {
			return consumer.Permanent(errors.New("HTTP 422"))
		}
		return q.handled.Note(m)
	})
	Eventually(q.t, "each message is handled or quarantined", func() bool {
		return paused.Load() || q.handled.Len() == healthy && c.Stats().Quarantined >= bad
	})
	if paused.Load() {
		q.t.Errorf("the subscription paused after %d healthy messages", q.handled.Len())
	}
}

func oneMessagesRetriesPauseNoOtherQueue(q *queue) {
	const threshold = 5
	email := q.newGuard(guard.Config{Threshold: threshold, Cooldown: time.Hour})
	other := newQueue(q.t, q.harness, q.store)
	other.start(consumer.Config{}, email, other.handled.Note)

	var failures atomic.Int64
	q.publish("poison", "key")
	q.start(consumer.Config{RetryDelay: 10 * time.Millisecond, MaxRetryDelay: 10 * time.Millisecond}, email, func(outbox.Message) error {
		failures.Add(1)
		return errors.New("HTTP 500")
	})
	isOpen := func() bool { return email.Status().State != breaker.Closed }
	Eventually(q.t, "the message has failed often", func() bool { return failures.Load() >= 3*threshold || isOpen() })
	if isOpen() {
		q.t.Fatalf("%d failures of one message opened the breaker", failures.Load())
	}
	other.publish("good", "key")
	other.handled.WantInOrder(q.t, &other.sent)
}

// queue is a topic in a broker, with what was sent to it and what has been handled.
type queue struct {
	t             *testing.T
	harness       sourcetest.Harness
	store         *memory.Store
	topic         string
	sent, handled Journal
}

func newQueue(t *testing.T, h sourcetest.Harness, store *memory.Store) *queue {
	q := &queue{t: t, harness: h, store: store, topic: "orders" + strings.ToLower(rand.Text())}
	h.Create(q.topic)
	return q
}

func numbered(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return keys
}

// publish sends one message of a type for each key. The keys must differ, since a batch keeps no order.
func (q *queue) publish(messageType string, keys ...string) {
	q.t.Helper()
	for some := range slices.Chunk(keys, 100) {
		batch := outbox.Batch{Topic: q.topic}
		for _, key := range some {
			n := q.sent.Len() + 1
			m := outbox.Message{ID: fmt.Sprint(n), Topic: q.topic, Key: key, Type: messageType, Body: []byte("body"), CreatedAt: time.Now()}
			batch.Entries = append(batch.Entries, outbox.Entry{Position: int64(n), Message: m})
			Check(q.t, q.sent.Note(m))
		}
		ctx, cancel := context.WithTimeout(q.t.Context(), time.Minute)
		results := q.harness.Publisher().Publish(ctx, batch)
		cancel()
		for _, r := range results {
			Check(q.t, r.Err)
		}
	}
}

func (q *queue) newGuard(cfg guard.Config) *guard.Guard {
	cfg.Logger = slog.New(slog.DiscardHandler)
	g, err := guard.New("email", q.store, cfg)
	Check(q.t, err)
	return g
}

// start runs a consumer whose handler makes one call: through the guard, unless that is nil.
func (q *queue) start(cfg consumer.Config, g *guard.Guard, call func(outbox.Message) error) Consumer {
	h := consumer.Handler{Handle: func(_ context.Context, m outbox.Message) error { return call(m) }}
	if g != nil {
		h = consumer.Handler{Calls: []*guard.Guard{g}, Handle: func(ctx context.Context, m outbox.Message) error {
			return g.Do(ctx, func(context.Context) error { return call(m) })
		}}
	}
	cfg.Name, cfg.Handlers, cfg.Logger = q.topic, []consumer.Handler{h}, slog.New(slog.DiscardHandler)
	c, err := consumer.New(q.store, q.harness.NewSource(q.topic), cfg)
	Check(q.t, err)
	return Consumer{c, Start(q.t, c.Run)}
}

// CountParked returns how many of the shelf's messages are in a state.
func CountParked(t *testing.T, shelf outbox.Shelf, state outbox.State) int {
	t.Helper()
	parked, err := shelf.ListShelved(t.Context(), outbox.ShelfQuery{States: []outbox.State{state}, Limit: 1000})
	Check(t, err)
	return len(parked)
}

// ReplayQuarantine replays every quarantined message, as an operator would.
func ReplayQuarantine(t *testing.T, store outbox.Store) {
	t.Helper()
	operator, err := admin.New(store, admin.Config{Logger: slog.New(slog.DiscardHandler)})
	Check(t, err)
	_, err = operator.Replay(t.Context(), admin.Filter{States: []outbox.State{outbox.Quarantined}}, admin.ReplayOptions{})
	Check(t, err)
}

// Journal has each key's ids, in the order in which they were first seen. Its zero value is ready for use.
type Journal struct {
	mu    sync.Mutex
	byKey map[string][]string
	n     int
}

// Note adds a message, unless it is a duplicate. It returns nil, so that a handler can end with it.
func (j *Journal) Note(m outbox.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.byKey == nil {
		j.byKey = make(map[string][]string)
	}
	if !slices.Contains(j.byKey[m.Key], m.ID) {
		j.byKey[m.Key] = append(j.byKey[m.Key], m.ID)
		j.n++
	}
	return nil
}

// Len is how many different messages it has.
func (j *Journal) Len() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.n
}

func (j *Journal) snapshot() map[string][]string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.byKey)
}

// WantInOrder waits until it has as many messages as were sent, and wants each key's in the same order.
func (j *Journal) WantInOrder(t *testing.T, sent *Journal) {
	t.Helper()
	Eventually(t, "every message is handled", func() bool { return j.Len() >= sent.Len() })
	got := j.snapshot()
	for key, want := range sent.snapshot() {
		if !slices.Equal(got[key], want) {
			t.Errorf("key %s had %v, want %v", key, got[key], want)
		}
	}
}
