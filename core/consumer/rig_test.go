package consumer_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	topic = "orders"
	// callTime is how long each call to a service takes.
	callTime = 10 * time.Millisecond
)

var (
	errDown = errors.New("service unavailable")
	errBad  = errors.New("bad message")
	quiet   = slog.New(slog.DiscardHandler)
)

// rig is a store and a broker in virtual time. Ids are numbers that rise from 1.
type rig struct {
	t      *testing.T
	store  *store
	broker *memory.Broker
	source *source
	admin  *admin.Admin
	sent   []outbox.Message
	// fromStore is set if messages go through the store's queue, and not through the broker.
	fromStore bool

	mu      sync.Mutex
	tries   map[string][]time.Time
	handled []outbox.Message
}

func virtually(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, store: &store{Store: memory.NewStore(memory.Config{})}, broker: new(memory.Broker), tries: make(map[string][]time.Time)}
		r.source = &source{Source: r.broker.Source(topic, "shop")}
		var err error
		r.admin, err = admin.New(r.store, admin.Config{Logger: quiet})
		r.ok(err)
		test(t, r)
	})
}

// fromEitherSource runs a test with a broker, and with the store as the source.
func fromEitherSource(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	t.Run("broker", func(t *testing.T) { virtually(t, test) })
	t.Run("store", func(t *testing.T) { fromTheStore(t, test) })
}

func fromTheStore(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	virtually(t, func(t *testing.T, r *rig) {
		r.fromStore = true
		test(t, r)
	})
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// send publishes n messages, dealt out over so many keys, or with none.
func (r *rig) send(n, keys int, change ...func(*outbox.Message)) {
	for i := range n {
		m := outbox.Message{ID: strconv.Itoa(len(r.sent) + 1), Topic: topic}
		if keys > 0 {
			m.Key = fmt.Sprint("k", i%keys)
		}
		for _, f := range change {
			f(&m)
		}
		r.sent = append(r.sent, m)
		if r.fromStore {
			tx := r.store.Begin()
			_, err := r.store.Add(r.t.Context(), tx, m)
			r.ok(cmp.Or(err, tx.Commit()))
		} else {
			r.broker.Publish(r.t.Context(), outbox.Batch{Topic: topic, Entries: []outbox.Entry{{Message: m}}})
		}
	}
}

// trickle sends a message each tenth of a second.
func (r *rig) trickle(d time.Duration) {
	for range d / (100 * time.Millisecond) {
		r.send(1, 0)
		time.Sleep(100 * time.Millisecond)
	}
}

func poison(m *outbox.Message) { m.Body = []byte("poison") }

func isPoison(m outbox.Message) bool { return string(m.Body) == "poison" }

func typed(name string) func(*outbox.Message) { return func(m *outbox.Message) { m.Type = name } }

func keyed(key string) func(*outbox.Message) { return func(m *outbox.Message) { m.Key = key } }

// handle records what f is given, and what it succeeds on.
func (r *rig) handle(f consumer.HandlerFunc) consumer.HandlerFunc {
	return func(ctx context.Context, m outbox.Message) error {
		r.mu.Lock()
		r.tries[m.ID] = append(r.tries[m.ID], time.Now())
		r.mu.Unlock()
		err := f(ctx, m)
		if r.mu.Lock(); err == nil {
			r.handled = append(r.handled, m)
		}
		r.mu.Unlock()
		return err
	}
}

func (r *rig) only(f consumer.HandlerFunc) []consumer.Handler {
	return []consumer.Handler{{Handle: r.handle(f)}}
}

func (r *rig) failing(err error) []consumer.Handler {
	return r.only(func(_ context.Context, m outbox.Message) error {
		if time.Sleep(callTime); isPoison(m) {
			return err
		}
		return nil
	})
}

type process struct {
	*consumer.Consumer
	stop func()
}

func (r *rig) start(cfg consumer.Config) process {
	r.t.Helper()
	return r.startOn(r.store, cfg)
}

func (r *rig) startOn(store consumer.Store, cfg consumer.Config) process {
	r.t.Helper()
	var from outbox.Source = r.source
	if r.fromStore {
		from = consumer.FromStore(store.(outbox.Store), topic)
	}
	return r.run(store, from, cfg)
}

func (r *rig) run(store consumer.Store, from outbox.Source, cfg consumer.Config) process {
	r.t.Helper()
	cfg.Name, cfg.Logger = cmp.Or(cfg.Name, "shop"), cmp.Or(cfg.Logger, quiet)
	c, err := consumer.New(store, from, cfg)
	r.ok(err)
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error)
	go func() { done <- c.Run(ctx) }()
	stop := sync.OnceFunc(func() { cancel(); r.ok(<-done) })
	r.t.Cleanup(stop)
	return process{c, stop}
}

func (r *rig) handledSoFar() []outbox.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.handled)
}

func (r *rig) triesOfFirst() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tries["1"])
}

func (r *rig) wantHandled(n int) {
	r.t.Helper()
	if got := len(r.handledSoFar()); got != n {
		r.t.Fatalf("%d messages were handled, want %d", got, n)
	}
}

// wantAllInOrder wants each message but the poison handled once, and each key's in order.
func (r *rig) wantAllInOrder() {
	r.t.Helper()
	r.wantAllOnce()
	last := make(map[string]int)
	for _, m := range r.handledSoFar() {
		n, _ := strconv.Atoi(m.ID)
		if m.Key != "" && n < last[m.Key] {
			r.t.Fatalf("message %d came after %d of its key", n, last[m.Key])
		}
		last[m.Key] = n
	}
}

func (r *rig) wantAllOnce() {
	r.t.Helper()
	times := make(map[string]int)
	for _, m := range r.handledSoFar() {
		times[m.ID]++
	}
	for _, m := range r.sent {
		if !isPoison(m) && times[m.ID] != 1 {
			r.t.Fatalf("message %s was handled %d times", m.ID, times[m.ID])
		}
	}
}

func (r *rig) shelved(state outbox.State) []outbox.Shelved {
	r.t.Helper()
	list, err := r.store.ListShelved(r.t.Context(), outbox.ShelfQuery{States: []outbox.State{state}, Limit: 1e6, Content: true})
	r.ok(err)
	return list
}

// wantShelf counts those that are waiting with the dead.
func (r *rig) wantShelf(dead, quarantined int) {
	r.t.Helper()
	if d, q := len(r.shelved(outbox.Dead))+len(r.shelved(outbox.Waiting)), len(r.shelved(outbox.Quarantined)); d != dead || q != quarantined {
		r.t.Fatalf("%d dead and %d quarantined, want %d and %d", d, q, dead, quarantined)
	}
}

func (r *rig) wantQuarantined(reason outbox.Reason, attempts int) outbox.Shelved {
	r.t.Helper()
	r.wantShelf(0, 1)
	m := r.shelved(outbox.Quarantined)[0]
	if m.Reason != reason || m.Attempts != attempts || m.Subscription != "shop" {
		r.t.Fatalf("quarantined as %+v, want %q after %d attempts", m.Label, reason, attempts)
	}
	return m
}

// service is a dependency. It fails on poison, and on everything while it is down.
type service struct {
	*guard.Guard
	rig             *rig
	down            atomic.Bool
	failures, trips atomic.Int64
}

func (r *rig) service(name string, cfg guard.Config) *service {
	r.t.Helper()
	s := &service{rig: r}
	cfg.Logger, cfg.Hooks.OnOpen = quiet, func(context.Context, breaker.Transition) { s.trips.Add(1) }
	var err error
	s.Guard, err = guard.New(name, r.store, cfg)
	r.ok(err)
	return s
}

func (s *service) call(ctx context.Context, m outbox.Message) error {
	err := s.Do(ctx, func(context.Context) error {
		if time.Sleep(callTime); s.down.Load() || isPoison(m) {
			s.failures.Add(1)
			return errDown
		}
		return nil
	})
	if err != nil {
		return errors.New(err.Error()) // blame must not depend on wrapping
	}
	return nil
}

func (s *service) handler(messageType string) consumer.Handler {
	return consumer.Handler{Type: messageType, Calls: []*guard.Guard{s.Guard}, Handle: s.rig.handle(s.call)}
}

func (s *service) only() []consumer.Handler { return []consumer.Handler{s.handler("")} }

func (s *service) wantState(want breaker.State) {
	s.rig.t.Helper()
	if got := s.Status().State; got != want {
		s.rig.t.Fatalf("the breaker is %s, want %s", got, want)
	}
}

// store can be made to refuse dead letters, to lose a reply, or to be slow with them or with breakers.
type store struct {
	*memory.Store
	full, losesReply   atomic.Bool
	puts               atomic.Int64
	writeTime, putTime time.Duration
}

func (s *store) PutShelved(ctx context.Context, m outbox.Shelved) error {
	if m.State == outbox.Dispatched && !s.full.Load() { // the consumer's test of whether it can write
		return s.Store.PutShelved(ctx, m)
	}
	if s.puts.Add(1); s.full.Load() {
		return errors.New("disk full")
	}
	if err := m.Validate(); err != nil {
		return err
	}
	err := s.Store.PutShelved(ctx, m)
	if time.Sleep(s.putTime); s.losesReply.Swap(false) {
		return errors.New("connection reset")
	}
	return cmp.Or(err, ctx.Err())
}

func (s *store) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	time.Sleep(s.writeTime)
	return s.Store.SwapRecord(ctx, r)
}

// source counts what is taken from it, and can end its subscriptions or take their deliveries back.
type source struct {
	outbox.Source
	subscribed, receives, received, redelivered, acked atomic.Int64
	// generation rises to end every subscription.
	generation atomic.Int64
	lost       chan struct{}
}

func (s *source) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	s.subscribed.Add(1)
	sub, err := s.Source.Subscribe(ctx, r)
	return subscription{sub, s, s.generation.Load()}, err
}

type subscription struct {
	outbox.Subscription
	source     *source
	generation int64
}

func (s subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	deliveries, err := s.Subscription.Receive(ctx, limit)
	s.source.receives.Add(1)
	for i, d := range deliveries {
		s.source.received.Add(1)
		s.source.redelivered.Add(int64(min(d.Redeliveries, 1)))
		deliveries[i].Lost = s.source.lost
	}
	return deliveries, err
}

func (s subscription) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	if err := s.Extend(ctx); err != nil {
		return err
	}
	s.source.acked.Add(int64(len(receipts)))
	return s.Subscription.Ack(ctx, receipts)
}

func (s subscription) Extend(context.Context) error {
	if s.generation != s.source.generation.Load() {
		return fmt.Errorf("connection reset: %w", outbox.ErrEnded)
	}
	return nil
}
