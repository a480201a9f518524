package sweeper_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// addLarge commits one message of that size to each of so many keys.
func (r *rig) addLarge(prefix string, keys, size int) {
	r.t.Helper()
	for i := range keys {
		r.commit(outbox.Message{Topic: "orders", Key: fmt.Sprint(prefix, i), Body: make([]byte, size)})
	}
}

func TestLargeMessagesThatHangDoNotDelayTheOthers(t *testing.T) {
	for _, c := range []struct{ sentBefore, keys, size int }{
		{0, 1, 3 << 20}, {0, 3, 1 << 20}, {0, 1, 16 << 20}, {1000, 5, 3500 << 10}, {1000, 20, 1 << 20},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			virtually(t, func(_ *testing.T, r *rig) {
				r.likeWebhooks()
				r.respond(10*ms, confirmed)
				r.run(r.sweeper(sweeper.Config{}))
				r.add("orders", c.sentBefore, 0)
				wait(2 * time.Second)
				r.addLarge("hang", c.keys, c.size)
				wait(100 * ms)
				r.live(600, 100*ms, 20*time.Second, 2*time.Second)
			})
		})
	}
}

func TestLargeMessagesThatFailDoNotHideTheRestFromASample(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.likeWebhooks()
		r.respond(10*ms, http503)
		r.addLarge("bad", 100, 1<<20)
		r.run(r.sweeper(sweeper.Config{}))
		wait(5 * time.Second)
		r.live(300, time.Second, 20*time.Second, 15*time.Second) // the first wait for a trial
	})
}

// weighingStore counts the bytes of the bodies that are read.
type weighingStore struct {
	*memory.Store
	bytes *atomic.Int64
}

func (s weighingStore) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := s.Store.Head(ctx, q)
	for _, e := range page.Entries {
		s.bytes.Add(int64(len(e.Body)))
	}
	return page, err
}

func TestALargeMessageThatIsStuckIsNotReadAgainWithEachOther(t *testing.T) {
	for _, prefix := range []string{"bad", "hang"} {
		virtually(t, func(t *testing.T, r *rig) {
			r.likeWebhooks()
			r.respond(10*ms, http500)
			r.addLarge(prefix, 1, 1<<20)
			store := weighingStore{r.store, new(atomic.Int64)}
			r.run(r.sweeperOn(store, r, sweeper.Config{}))
			r.live(20, 100*ms, 0, time.Second)
			store.bytes.Store(0)
			if r.live(100, 100*ms, 0, 20*ms); store.bytes.Load() > 4<<20 { // its own retries
				t.Errorf("beside %s, 100 empty messages took %d bytes to read", prefix, store.bytes.Load())
			}
		})
	}
}

func TestLargeMessagesThatAreOnlySlowAreNotCancelled(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		topics, body := []string{"a", "b", "c"}, make([]byte, 1<<20)
		for _, topic := range topics {
			r.broker.Intercept(topic, func(ctx context.Context, e outbox.Entry) outbox.Result {
				took := 10 * ms
				if id, _ := strconv.Atoi(e.ID); len(e.Body) > 0 && id%4 != 0 {
					took = 5 * time.Second
				}
				if time.Sleep(took); ctx.Err() != nil {
					t.Errorf("message %s was cancelled", e.ID)
				}
				return confirmed
			})
			r.add(topic, 1000, 0) // so that the limit is high
		}
		r.run(r.sweeper(sweeper.Config{}))
		wait(2 * time.Second)
		for _, topic := range topics {
			r.commit(slices.Repeat([]outbox.Message{{Topic: topic, Body: body}}, 100)...)
		}
		wait(2 * time.Minute)
		r.wantWhole("c")
	})
}

func TestASampleFindsAHealthyMessageAmongThoseThatAreReadOneAtATime(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.likeWebhooks()
		r.respond(10*ms, http503)
		r.addLarge("bad", 10, 9<<20)
		r.addLarge("good", 1, 9<<20)
		r.run(r.sweeper(sweeper.Config{}))
		wait(5 * time.Second)
		r.wantArrived("orders", 1)
	})
}
