package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// mortal is a process that can die: from then on, nothing that it writes arrives.
type mortal struct {
	*store
	process           process
	dead, acksNothing atomic.Bool
}

func (r *rig) startMortal(cfg consumer.Config) *mortal {
	m := &mortal{store: r.store}
	r.revive(m, cfg, true)
	return m
}

func (r *rig) revive(m *mortal, cfg consumer.Config, counts bool) {
	var from outbox.Source = mortalSource{r.source, m, counts}
	if r.fromStore {
		from = consumer.FromStore(m, topic)
	}
	cfg.Grace = time.Millisecond
	m.process = r.run(m, from, cfg)
}

func (m *mortal) kill() {
	m.dead.Store(true)
	m.process.stop()
}

func (m *mortal) unlessDead(write func() error) error {
	if m.dead.Load() {
		return errDown
	}
	return write()
}

func (m *mortal) PutShelved(ctx context.Context, s outbox.Shelved) error {
	return m.unlessDead(func() error { return m.store.PutShelved(ctx, s) })
}

func (m *mortal) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	return m.unlessDead(func() error { return m.store.Relabel(ctx, r) })
}

func (m *mortal) Discard(ctx context.Context, r outbox.SlotsRequest) (n int, err error) {
	return n, m.unlessDead(func() error { n, err = m.store.Discard(ctx, r); return err })
}

func (m *mortal) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	return m.unlessDead(func() error { return m.store.SwapRecord(ctx, r) })
}

func (m *mortal) DeleteRecord(ctx context.Context, r outbox.DeleteRequest) error {
	return m.unlessDead(func() error { return m.store.DeleteRecord(ctx, r) })
}

func (m *mortal) Ack(ctx context.Context, r outbox.AckRequest) error {
	if m.acksNothing.Load() {
		return errDown
	}
	return m.unlessDead(func() error { return m.store.Ack(ctx, r) })
}

type mortalSource struct {
	outbox.Source
	owner *mortal
	// counts is set if deliveries say how often they have been made.
	counts bool
}

func (s mortalSource) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	sub, err := s.Source.Subscribe(ctx, r)
	return mortalSubscription{sub, s}, err
}

type mortalSubscription struct {
	outbox.Subscription
	source mortalSource
}

func (s mortalSubscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	deliveries, err := s.Subscription.Receive(ctx, limit)
	for i := range deliveries {
		if !s.source.counts {
			deliveries[i].Redeliveries = 0
		}
	}
	return deliveries, err
}

func (s mortalSubscription) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	if owner := s.source.owner; owner.dead.Load() || owner.acksNothing.Load() {
		return nil
	}
	return s.Subscription.Ack(ctx, receipts)
}

// firstArrivals leaves out the duplicates that a crash causes.
func (r *rig) firstArrivals() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var firsts []outbox.Message
	seen := make(map[string]bool)
	for _, m := range r.handled {
		if !seen[m.ID] {
			firsts, seen[m.ID] = append(firsts, m), true
		}
	}
	r.handled = firsts
}

func TestAMessageThatKillsTheProcessIsQuarantinedAndItsNeighboursAreHandled(t *testing.T) {
	for name, counts := range map[string]bool{"deliveries are counted": true, "they are not": false} {
		t.Run(name, func(t *testing.T) {
			fromEitherSource(t, func(t *testing.T, r *rig) {
				r.source.Source = prefetching{Source: r.source.Source, limit: 21}
				r.send(150, 20)
				r.send(1, 0, poison, keyed("killer"))
				r.send(150, 20)
				crashes := 0
				for survived := false; !survived && crashes < 20; {
					m, died := &mortal{store: r.store}, make(chan struct{}, 1)
					r.revive(m, consumer.Config{Handlers: r.only(func(_ context.Context, message outbox.Message) error {
						if time.Sleep(callTime); isPoison(message) && !m.dead.Swap(true) {
							died <- struct{}{}
						}
						return m.unlessDead(func() error { return nil })
					})}, counts)
					select {
					case <-died:
						m.kill()
						crashes++
					case <-time.After(time.Minute):
						survived = true
					}
				}
				r.firstArrivals()
				r.wantAllInOrder()
				if m := r.wantQuarantined(outbox.ReasonCrashed, 3); !isPoison(m.Message) || crashes > 14 {
					t.Errorf("after %d crashes, %+v was quarantined", crashes, m)
				}
			})
		})
	}
}

func TestProcessesThatStartTogetherParkNothing(t *testing.T) {
	fromEitherSource(t, func(t *testing.T, r *rig) {
		r.send(2000, 0)
		for range 6 {
			r.start(consumer.Config{Handlers: r.taking(time.Second / 10)})
		}
		time.Sleep(20 * time.Second)
		if r.wantAllOnce(); r.store.puts.Load() != 0 {
			t.Errorf("%d were parked", r.store.puts.Load())
		}
	})
}

func TestStopsThatCutAHandlerShortAreNoCrashes(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.shelve("shop")
		r.restart(10, 10*time.Second, r.stuck())
		if r.wantShelf(1, 0); r.shelved(outbox.Dead)[0].Reason != outbox.ReasonFailed {
			t.Errorf("it is left as %+v", r.shelved(outbox.Dead)[0].Label)
		}
	})
}

// sluggish is a store that takes longer over a write than a claim usually lasts.
type sluggish struct{ *store }

func (s sluggish) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	time.Sleep(7 * time.Second)
	return s.store.Relabel(ctx, r)
}

func (s sluggish) Discard(ctx context.Context, r outbox.SlotsRequest) (int, error) {
	time.Sleep(7 * time.Second)
	return s.store.Discard(ctx, r)
}

func TestASlowStoreIsNoCrash(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.shelve("shop")
		for range 2 {
			r.startOn(sluggish{r.store}, consumer.Config{Handlers: r.taking(2 * time.Second)})
			time.Sleep(300 * time.Millisecond)
		}
		time.Sleep(2 * time.Minute)
		r.wantShelf(0, 0)
	})
}
