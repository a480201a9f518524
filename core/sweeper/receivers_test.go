package sweeper_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func retryAfter(d time.Duration) outbox.Result {
	return outbox.Result{Outcome: outbox.Faulted, Err: &outbox.RetryAfterError{Err: http503.Err, Delay: d}}
}

// gauge is how many requests a receiver has, and the most that it has had.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.now
}

func (g *gauge) most() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peak
}

func TestAReceiverThatQueuesIsNotBuried(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.add("orders", 2000, 1000)
		workers := make(chan struct{}, 4)
		var waiting gauge
		r.broker.Intercept("orders", func(ctx context.Context, _ outbox.Entry) outbox.Result {
			waiting.add(1)
			workers <- struct{}{}
			waiting.add(-1)
			time.Sleep(250 * ms)
			if <-workers; ctx.Err() != nil {
				t.Error("a request timed out")
			}
			return confirmed
		})
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.wantWhole("orders")
		if took := time.Since(r.began); waiting.most() > 32 || took > 2000/16*time.Second*11/10 {
			t.Errorf("up to %d requests were waiting, and it took %s", waiting.most(), took)
		}
	})
}

func TestTopicsThatShareAQueueDoNotOutbidEachOther(t *testing.T) {
	const topics = 10
	for workers, want := range map[int]struct{ least, most int }{
		32:           {32, 2 * 256},
		topics * 256: {topics * 256, topics * 256}, // nothing queues, so each has its whole ceiling
	} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.likeWebhooks()
				busy := make(chan struct{}, workers)
				var open gauge
				for i := range topics {
					topic := fmt.Sprint("customer-", i)
					r.add(topic, 2000, 1000)
					r.broker.Intercept(topic, func(context.Context, outbox.Entry) outbox.Result {
						open.add(1)
						defer open.add(-1)
						busy <- struct{}{}
						time.Sleep(20 * ms)
						<-busy
						return confirmed
					})
				}
				r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
				if got := open.most(); got < want.least || got > want.most {
					t.Errorf("up to %d requests were open, want %d to %d", got, want.least, want.most)
				}
			})
		})
	}
}

func TestAReceiverThatTakesEightAtOnceStaysBusyAndTurnsFewAway(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.add("orders", 2000, 500)
		var serving gauge
		r.broker.Intercept("orders", func(context.Context, outbox.Entry) outbox.Result {
			if serving.add(1) > 8 {
				serving.add(-1)
				time.Sleep(ms)
				return http503
			}
			defer serving.add(-1)
			time.Sleep(20 * ms)
			return confirmed
		})
		r.ok(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}).Drain(t.Context()))
		r.wantWhole("orders")
		requests, busy := len(r.attemptsOn("orders")), float64(2000/8*20*ms)/float64(time.Since(r.began))
		if t.Log(requests, busy); requests-2000 > requests/10 || busy < 0.85 {
			t.Errorf("2,000 messages took %d requests, and kept it %.2f busy", requests, busy)
		}
	})
}

func TestNothingNewIsSentDuringARetryAfter(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.add("orders", 500, 250)
		var mu sync.Mutex
		var second time.Duration
		var taken int
		var pauses []time.Duration // when each reply with a Retry-After came back
		throttled := make(map[string]bool)
		r.broker.Intercept("orders", func(_ context.Context, e outbox.Entry) outbox.Result {
			time.Sleep(2 * ms)
			mu.Lock()
			defer mu.Unlock()
			if now := time.Since(r.began).Truncate(time.Second); now != second {
				second, taken = now, 0
			}
			if taken++; taken <= 50 {
				return confirmed
			}
			// One that is throttled again, after others got through, holds only its own key.
			if !throttled[e.ID] {
				throttled[e.ID], pauses = true, append(pauses, time.Since(r.began))
			}
			return retryAfter(5 * time.Second)
		})
		r.ok(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}).Drain(t.Context()))
		r.wantWhole("orders")
		for _, a := range r.attemptsOn("orders") {
			if i := slices.IndexFunc(pauses, func(p time.Duration) bool { return a.at > p && a.at < p+5*time.Second }); i >= 0 {
				t.Fatalf("message %s was sent at %s, after a Retry-After at %s", a.id, a.at, pauses[i])
			}
		}
	})
}

func TestAPauseOutlivesItsProcessAndIsShownUntilAResetEndsIt(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		refs := r.add("orders", 40, 40)
		r.answer("orders", retryAfter(time.Hour))
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.answer("orders", confirmed)
		s := r.sweeper(sweeper.Config{})
		r.wantCleared(s, true, refs[:1], sweeper.Held)
		r.wantCleared(s, false, refs[:1], sweeper.Sent)
		r.run(s)
		wait(time.Minute)
		r.wantArrived("orders", 1)
		if s := r.status("orders"); time.Until(s.PausedUntil) != 59*time.Minute || s.LastError == "" {
			t.Errorf("the topic is %+v", s)
		}
		r.ok(r.admin.Reset(t.Context(), breaker.Topic("orders")))
		wait(2 * time.Second)
		r.wantWhole("orders")
	})
}

func TestOneThrottledKeyPausesTheTopicOnlyOnce(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("bad", 1, 1)
		r.respond(10*ms, retryAfter(5*time.Second))
		r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}))
		wait(time.Second)
		r.sentWithin(4100*ms, "first")
		for i := range 300 {
			r.sentWithin(100*ms, fmt.Sprint("live", i))
		}
	})
}

func TestATopicStartsGentlyAfterATrip(t *testing.T) {
	for _, perCall := range []int{0, 1} {
		virtually(t, func(t *testing.T, r *rig) {
			r.route = outbox.Route{InFlight: 64, PerCall: perCall}
			r.add("orders", 3000, 0)
			r.delay("orders", 10*ms)
			r.run(r.sweeper(sweeper.Config{}))
			wait(205 * ms)
			r.answer("orders", http503)
			wait(5 * time.Second)
			before, _ := r.rounds("orders")
			r.delay("orders", 10*ms)
			wait(10 * time.Second)
			r.wantWhole("orders")
			_, sizes := r.rounds("orders")
			if after := sizes[len(before):]; after[0] > 3 || after[1] > 8 || slices.Max(after) < 48 {
				t.Errorf("after the trip it sent %v at a time", after)
			}
		})
	}
}

// slowStore takes about as long as a database does.
type slowStore struct{ *memory.Store }

func (s slowStore) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := s.Store.Head(ctx, q)
	time.Sleep(300*time.Microsecond + time.Duration(3*len(page.Entries)+15*q.Only.Len())*time.Microsecond)
	return page, err
}

func (s slowStore) Keys(ctx context.Context, q outbox.KeysQuery) (outbox.KeysPage, error) {
	page, err := s.Store.Keys(ctx, q)
	time.Sleep(300*time.Microsecond + time.Duration(10*len(page.Groups))*time.Microsecond)
	return page, err
}

func (s slowStore) Ack(ctx context.Context, r outbox.AckRequest) error {
	time.Sleep(ms + time.Duration(3*len(r.Handles))*time.Microsecond)
	return s.Store.Ack(ctx, r)
}

func TestTheLimitStaysInUseWhateverTheShapeOfTheBacklog(t *testing.T) {
	steady := func(*rand.Rand) time.Duration { return 5 * ms }
	slowTail := func(random *rand.Rand) time.Duration {
		return min(time.Duration(float64(20*ms)*math.Exp(1.38*random.NormFloat64())), 3*time.Second)
	}
	for name, c := range map[string]struct {
		fill    func(*rig)
		latency func(*rand.Rand) time.Duration
		span    time.Duration
	}{
		"a slow tail":           {func(r *rig) { r.add("orders", 5000, 2500) }, slowTail, 5 * time.Second},
		"no keys":               {func(r *rig) { r.add("orders", 8000, 0) }, steady, time.Second},
		"bursts":                {func(r *rig) { r.addKeys("k", 80, 200) }, steady, time.Second},
		"behind a blocked key":  {func(r *rig) { r.addKeys("bad", 1, 3000); r.add("orders", 8000, 2000) }, steady, time.Second},
		"behind one key's many": {func(r *rig) { r.addKeys("big", 1, 3000); r.add("orders", 8000, 2000) }, steady, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.route = outbox.Route{InFlight: 32, PerCall: 1}
				c.fill(r)
				var mu sync.Mutex
				var busy atomic.Int64
				random := rand.New(rand.NewPCG(1, 2))
				r.broker.Intercept("orders", func(_ context.Context, e outbox.Entry) outbox.Result {
					if e.Key == "bad0" {
						return http500
					}
					mu.Lock()
					took := c.latency(random)
					mu.Unlock()
					busy.Add(int64(min(took, c.span-time.Since(r.began))))
					time.Sleep(took)
					return confirmed
				})
				r.run(r.sweeperOn(slowStore{r.store}, r, sweeper.Config{}))
				wait(c.span)
				share := float64(busy.Load()) / float64(32*c.span)
				if t.Log(share); share < 0.9 {
					t.Errorf("%.2f of the limit was in use", share)
				}
				r.arrivals("orders")
			})
		})
	}
}

func TestAHotKeyIsNotHeldUpByTheManyOthers(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.route = outbox.Route{InFlight: 32, PerCall: 1}
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 5000)
		hottest := 0
		for range 5000 {
			key := zipf.Uint64()
			if r.commit(outbox.Message{Topic: "orders", Key: fmt.Sprint(key)}); key == 0 {
				hottest++
			}
		}
		r.delay("orders", 5*ms)
		r.ok(r.sweeperOn(slowStore{r.store}, r, sweeper.Config{}).Drain(t.Context()))
		r.wantWhole("orders")
		took, least := time.Since(r.began), time.Duration(hottest)*5*ms
		if t.Log(took, least); took > least*11/10 {
			t.Errorf("it took %s, where the hottest key alone takes %s", took, least)
		}
	})
}

// pooled is a store with a pool of six connections.
type pooled struct{ hooked }

func (pooled) PoolSize() int { return 6 }

func TestTopicsUseAtMostHalfOfAPool(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		for i := range 30 {
			r.add(fmt.Sprint(i), 100, 10)
		}
		var inUse gauge
		store := pooled{hooked{r.store, func(_ context.Context, _, topic string) error {
			if topic != "" {
				inUse.add(1)
				defer inUse.add(-1)
				time.Sleep(ms)
			}
			return nil
		}}}
		r.ok(r.sweeperOn(store, r, sweeper.Config{}).Drain(t.Context()))
		if r.wantWhole("29"); inUse.most() != 3 {
			t.Errorf("topics used up to %d connections", inUse.most())
		}
	})
}

func TestATrialKeepsToAKeysOwnRetryAfter(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("bad", 1, 1)
		r.addKeys("good", 1, 5)
		r.respond(ms, http500)
		r.run(r.sweeper(sweeper.Config{}))
		wait(10 * ms)
		r.respond(ms, retryAfter(time.Hour))
		wait(time.Second)
		r.ok(r.admin.Trip(t.Context(), breaker.Topic("orders"), ""))
		if wait(time.Minute); len(r.attemptsOf("1")) != 2 {
			t.Errorf("it was tried at %v", r.attemptsOf("1"))
		}
	})
}
