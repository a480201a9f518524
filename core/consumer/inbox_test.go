package consumer_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// once counts the effects that it commits.
func (r *rig) once(effects *atomic.Int64) []consumer.Handler {
	return []consumer.Handler{{Handle: consumer.Once(r.store, func(context.Context, *memory.Tx, outbox.Message) error {
		effects.Add(1)
		return nil
	})}}
}

// event is a CloudEvent as a source gives it.
func event(source, id string) func(*outbox.Message) {
	return func(m *outbox.Message) {
		m.ID, m.Headers = id, map[string]string{"ce-specversion": "1.0", "ce-source": source, "ce-id": id}
	}
}

func withID(id string) func(*outbox.Message) { return func(m *outbox.Message) { m.ID = id } }

func TestTheInboxKnowsACloudEventByItsSourceAndID(t *testing.T) {
	type change = func(*outbox.Message)
	long := strings.Repeat("x", 300)
	ownID := func(source string) change {
		return func(m *outbox.Message) { event(source, "1001")(m); m.ID = "order-7" }
	}
	for name, c := range map[string]struct {
		first, second change
		effects       int64
	}{
		"two sources":                  {event("/shop/eu", "1001"), event("/shop/us", "1001"), 2},
		"one source":                   {event("/shop/eu", "1001"), event("/shop/eu", "1001"), 1},
		"two sources and a long id":    {event("/shop/eu", long), event("/shop/us", long), 2},
		"one long source":              {event(long, "1001"), event(long, "1001"), 1},
		"the same text, split apart":   {event("/shop/1", "001"), event("/shop/", "1001"), 2},
		"an id that isn't the event's": {ownID("/shop/eu"), ownID("/shop/us"), 1},
		"recorded with no source":      {withID("1001"), event("/shop/eu", "1001"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				var effects atomic.Int64
				p := r.start(consumer.Config{Handlers: r.once(&effects)})
				for _, change := range []change{c.first, c.second} {
					r.send(1, 0, change)
					time.Sleep(time.Second)
				}
				if effects.Load() != c.effects || p.Stats().Handled != 2 {
					t.Errorf("%d effects with %+v, want %d", effects.Load(), p.Stats(), c.effects)
				}
			})
		})
	}
}

func TestTheInboxRefusesMessagesWithNoIDUntilIdentifyGivesThemOne(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var effects atomic.Int64
		replay := func() {
			_, err := r.admin.Replay(t.Context(), admin.Filter{Subscription: "shop"}, admin.ReplayOptions{})
			r.ok(err)
			time.Sleep(time.Minute)
		}
		anonymous := func(m *outbox.Message) { m.ID, m.Headers = "", map[string]string{"order": m.ID} }
		r.send(20, 0, anonymous)
		r.send(1, 0)
		p := r.start(consumer.Config{Handlers: r.once(&effects)})
		time.Sleep(10 * time.Second)
		replay() // the ids that they have on the shelf are still not the producer's
		r.wantShelf(0, 20)
		if m := r.shelved(outbox.Quarantined)[0]; effects.Load() != 1 || p.Stats().Paused || !strings.Contains(m.LastError, "needs an id") {
			t.Fatalf("%d effects, with %+v and the error %q", effects.Load(), p.Stats(), m.LastError)
		}
		p.stop()

		r.start(consumer.Config{Handlers: r.once(&effects), Identify: func(m *outbox.Message) error {
			if m.ID == "" {
				m.ID = m.Headers["order"]
			}
			return nil
		}})
		replay()
		r.send(1, 0, withID("1"), anonymous) // a duplicate of the first
		time.Sleep(time.Minute)
		if r.wantShelf(0, 0); effects.Load() != 21 {
			t.Errorf("%d effects, want 21", effects.Load())
		}
	})
}
