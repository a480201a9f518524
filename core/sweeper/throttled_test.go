package sweeper_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// throttleOneKey has message 1 fail beside a healthy one, and then get a Retry-After of its own.
// Message 2 is behind it.
func (r *rig) throttleOneKey(d time.Duration) (stop func()) {
	r.likeWebhooks()
	r.addKeys("throttled", 1, 2)
	r.addKeys("good", 1, 2)
	var failed atomic.Bool
	r.broker.Intercept("orders", func(_ context.Context, e outbox.Entry) outbox.Result {
		switch {
		case e.ID != "1":
			time.Sleep(10 * ms)
			return confirmed
		case failed.Swap(true):
			return retryAfter(d)
		default:
			return http500
		}
	})
	stop = r.run(r.sweeper(sweeper.Config{}))
	wait(2 * time.Second)
	return stop
}

func TestAKeysOwnRetryAfterOutlivesItsProcess(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.throttleOneKey(30 * time.Minute)()
		r.run(r.sweeper(sweeper.Config{}))
		wait(31 * time.Minute)
		if at := r.attemptsOf("1"); len(at) != 3 || at[2]-at[1] < 30*time.Minute {
			t.Errorf("it was tried at %v", at)
		}
	})
}

func TestASkipFreesAThrottledKey(t *testing.T) {
	for delay, blocked := range map[time.Duration]int{30 * time.Second: 0, 30 * time.Minute: 1} {
		virtually(t, func(t *testing.T, r *rig) {
			r.throttleOneKey(delay)
			if got := r.status("orders").Blocked; got != blocked {
				t.Errorf("with a Retry-After of %s, %d keys are shown as blocked, want %d", delay, got, blocked)
			}
			_, err := r.admin.Skip(t.Context(), outbox.Ref{Topic: "orders", Key: "throttled0", ID: "1"})
			r.ok(err)
			wait(2 * time.Second)
			r.wantArrived("orders", 3)
		})
	}
}

func TestThrottledKeysDoNotStarveAMendedOne(t *testing.T) {
	for keys := 1; keys <= 6; keys++ {
		virtually(t, func(t *testing.T, r *rig) {
			r.likeWebhooks()
			r.addKeys("throttled", keys, 1)
			r.addKeys("other", 1, 1)
			var throttling, mended atomic.Bool
			r.broker.Intercept("orders", func(_ context.Context, e outbox.Entry) outbox.Result {
				time.Sleep(10 * ms)
				switch isThrottled := strings.HasPrefix(e.Key, "throttled"); {
				case isThrottled && throttling.Load():
					return retryAfter(5 * time.Second)
				case isThrottled, e.Key == "other0" && !mended.Load():
					return http500
				default:
					return confirmed
				}
			})
			r.run(r.sweeper(sweeper.Config{}))
			for range 20 {
				r.addKeys("good", 1, 1)
				wait(20 * ms)
			}
			throttling.Store(true)
			wait(time.Minute)
			mended.Store(true)
			wait(2 * time.Minute)
			if pending := r.status("orders").Pending; pending != keys {
				t.Errorf("%d messages are pending beside %d throttled keys", pending, keys)
			}
		})
	}
}
