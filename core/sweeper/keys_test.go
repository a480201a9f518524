package sweeper_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// addKeys commits so many messages to each of so many keys, one key after another.
func (r *rig) addKeys(prefix string, keys, each int) []outbox.Ref {
	r.t.Helper()
	var messages []outbox.Message
	for i := range keys * each {
		messages = append(messages, outbox.Message{Topic: "orders", Key: fmt.Sprint(prefix, i/each)})
	}
	return r.commit(messages...)
}

// respond answers after a while: keys that start with "bad" get the result, "hang" none, and the rest are confirmed.
func (r *rig) respond(after time.Duration, bad outbox.Result) {
	r.broker.Intercept("orders", func(ctx context.Context, e outbox.Entry) outbox.Result {
		wait := after
		if strings.HasPrefix(e.Key, "hang") {
			wait = forever
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return outbox.Result{Outcome: outbox.Faulted, Err: ctx.Err()}
		}
		if strings.HasPrefix(e.Key, "bad") {
			return bad
		}
		return confirmed
	})
}

// sentWithin checks that a message added now is first sent within so long, and waits that long.
func (r *rig) sentWithin(d time.Duration, key string) {
	r.t.Helper()
	id := r.commit(outbox.Message{Topic: "orders", Key: key})[0].ID
	if wait(d); len(r.attemptsOf(id)) == 0 {
		r.t.Fatalf("at %s, message %s of key %q has waited for %s", time.Since(r.began), id, key, d)
	}
}

// simpleStore has none of the optional interfaces but hints.
type simpleStore struct {
	outbox.Store
	outbox.Watcher
}

func onBothStores(t *testing.T, test func(t *testing.T, r *rig, store sweeper.Store)) {
	t.Helper()
	t.Run("read by key", func(t *testing.T) { virtually(t, func(t *testing.T, r *rig) { test(t, r, r.store) }) })
	t.Run("simple store", func(t *testing.T) {
		virtually(t, func(t *testing.T, r *rig) { test(t, r, simpleStore{r.store, r.store}) })
	})
}

// countingStore counts the messages and keys that reads return.
type countingStore struct {
	*memory.Store
	rows *atomic.Int64
}

func (s countingStore) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	if q.Without.Len() > 0 {
		s.rows.Add(1 << 40) // it steps over whole backlogs
	}
	page, err := s.Store.Head(ctx, q)
	s.rows.Add(int64(len(page.Entries)))
	return page, err
}

func (s countingStore) Keys(ctx context.Context, q outbox.KeysQuery) (outbox.KeysPage, error) {
	page, err := s.Store.Keys(ctx, q)
	s.rows.Add(int64(len(page.Groups)))
	return page, err
}

func TestAKeyStaysInOrderWhenItsFirstMessageIsRefusedOnce(t *testing.T) {
	for _, webhook := range []bool{false, true} {
		virtually(t, func(_ *testing.T, r *rig) {
			if webhook {
				r.likeWebhooks()
			}
			r.add("orders", 3, 1)
			var refused atomic.Bool
			r.broker.Intercept("orders", func(context.Context, outbox.Entry) outbox.Result {
				if !refused.Swap(true) {
					return http400
				}
				return confirmed
			})
			r.ok(r.sweeper(sweeper.Config{}).Drain(r.t.Context()))
			r.wantWhole("orders")
		})
	}
}

func TestAFailingMessageKeepsItsPlaceWhateverTheOutcomeUntilTheReceiverIsMended(t *testing.T) {
	unsendable := outbox.Result{Outcome: outbox.Unsendable, Err: http400.Err}
	for _, result := range []outbox.Result{http400, http500, http503, unsendable} {
		virtually(t, func(t *testing.T, r *rig) {
			r.addKeys("bad", 1, 3)
			r.respond(0, result)
			r.add("orders", 1, 0)
			r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}))
			r.trickle(10*time.Second, time.Hour)
			r.wantStatus("orders", breaker.Closed, 3, 0)
			if s, health := r.status("orders"), r.admin.Health(t.Context()); s.Blocked != 1 || s.BlockedKeys[0].ID != "1" || health.Status != admin.Degraded {
				t.Errorf("after an hour of %s, health is %s and the topic %+v", result.Outcome, health.Status, s)
			}
			r.answer("orders", confirmed)
			wait(time.Minute + time.Second)
			r.wantWhole("orders")
			if records, _ := r.store.ListRecords(t.Context(), outbox.RecordsQuery{Prefix: "failing/"}); len(records) > 0 {
				t.Errorf("%s is left", records[0].Name)
			}
		})
	}
}

func TestAnUnsendableMessageIsShownAtOnce(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.addKeys("bad", 1, 2)
		r.respond(0, outbox.Result{Outcome: outbox.Unsendable, Err: http400.Err})
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		if s := r.status("orders"); s.Blocked != 1 || len(r.attemptsOn("orders")) != 1 {
			t.Errorf("after %d attempts the topic is %+v", len(r.attemptsOn("orders")), s)
		}
	})
}

func TestSettingsThatLetAKeyGoOn(t *testing.T) {
	for name, cfg := range map[string]sweeper.Config{"PassDead": {Limits: passDead}, "MaxAttempts": {MaxAttempts: 5}, "MaxAge": {MaxAge: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(_ *testing.T, r *rig) {
				r.add("orders", 1, 1)
				r.answer("orders", http400, "1")
				r.run(r.sweeper(cfg))
				wait(55 * time.Second)
				r.add("orders", 1, 1)
				wait(time.Minute)
				r.wantArrived("orders", 1)
				r.wantStatus("orders", breaker.Closed, 0, 1)
			})
		})
	}
}

func TestOneInstanceInFourThatRefusesEverythingMakesNoDeadLetter(t *testing.T) {
	for _, keys := range []int{0, 100} {
		virtually(t, func(t *testing.T, r *rig) {
			r.likeWebhooks()
			r.add("orders", 1000, keys)
			var requests atomic.Int64
			r.broker.Intercept("orders", func(context.Context, outbox.Entry) outbox.Result {
				if time.Sleep(5 * ms); requests.Add(1)%4 == 0 {
					return http400
				}
				return confirmed
			})
			r.ok(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}).Drain(t.Context()))
			r.wantWhole("orders")
		})
	}
}

func TestDrainWaitsForAWebhooksRefusalButNotForABlockedKey(t *testing.T) {
	for keys, want := range map[int]struct{ attempts, dead int }{0: {10, 2}, 2: {3, 0}} {
		virtually(t, func(t *testing.T, r *rig) {
			r.likeWebhooks()
			r.add("orders", 2, keys)
			r.answer("orders", http400)
			r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
			r.wantStatus("orders", breaker.Closed, 2-want.dead, want.dead)
			if times := r.attemptsOf("1"); len(times) != want.attempts || want.dead > 0 && times[9] < 20*time.Second {
				t.Errorf("with %d keys it was tried at %v", keys, times)
			}
		})
	}
}

func TestAttemptsLastBetweenRuns(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.addKeys("bad", 1, 2)
		r.respond(0, http500)
		for want := 3; want < 6; want++ {
			r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
			if blocked := r.status("orders").BlockedKeys; len(blocked) != 1 || blocked[0].Failures != want {
				t.Fatalf("the blocked keys are %+v, want one with %d failures", blocked, want)
			}
		}
	})
}

func TestOtherKeysStartAtOnceBehindOneKeysBacklog(t *testing.T) {
	onBothStores(t, func(_ *testing.T, r *rig, store sweeper.Store) {
		r.likeWebhooks()
		r.addKeys("import", 1, 5000)
		others := r.addKeys("other", 100, 1)
		r.respond(5*ms, confirmed)
		r.run(r.sweeperOn(store, r, sweeper.Config{}))
		wait(100 * ms)
		for _, ref := range others {
			if len(r.attemptsOf(ref.ID)) != 1 {
				r.t.Fatalf("key %s hasn't been sent", ref.Key)
			}
		}
		for i := range 20 {
			r.sentWithin(20*ms, []string{fmt.Sprint("live", i), ""}[i%2])
			wait(80 * ms)
		}
		wait(26 * time.Second)
		r.wantWhole("orders")
	})
}

func TestKeysThatHangDoNotDelayTheOthers(t *testing.T) {
	onBothStores(t, func(t *testing.T, r *rig, store sweeper.Store) {
		r.route = outbox.Route{InFlight: 16, PerCall: 1}
		r.addKeys("hang", 5, 3)
		r.respond(10*ms, confirmed)
		r.run(r.sweeperOn(store, r, sweeper.Config{Breaker: neverOpens(t)}))
		for i := range 50 * 40 {
			r.sentWithin(20*ms, fmt.Sprint("live", i%100))
		}
	})
}

func TestMoreHangingKeysThanPlacesDelayTheOthersByASecond(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("hang", 12, 1)
		r.respond(10*ms, confirmed)
		r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}))
		r.sentWithin(time.Second+10*ms, "first")
		wait(50 * ms)
		for i := range 200 {
			r.sentWithin(200*ms, fmt.Sprint("live", i))
		}
	})
}

func TestThousandsOfBadKeysAheadDoNotHoldUpHealthyOnes(t *testing.T) {
	for name, c := range map[string]struct {
		keys   int
		result outbox.Result
	}{"500": {2500, http500}, "404": {1500, http503}, "400": {1500, http400}} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.likeWebhooks()
				r.addKeys("bad", c.keys, 1)
				r.addKeys("good", 3000, 1)
				r.respond(20*ms, c.result)
				r.run(r.sweeper(sweeper.Config{}))
				for arrived := 0; arrived < 3000 && time.Since(r.began) < time.Minute; arrived, _ = r.arrivals("orders") {
					wait(time.Second)
				}
				t.Log(time.Since(r.began), len(r.attemptsOn("orders")))
				r.wantArrived("orders", 3000)
			})
		})
	}
}

func TestMoreBlockedKeysThanOneRecordHoldsAreCountedRememberedAndSkippable(t *testing.T) {
	onBothStores(t, func(t *testing.T, r *rig, store sweeper.Store) {
		const keys = 1200
		r.likeWebhooks()
		for i := range keys {
			r.commit(outbox.Message{Topic: "orders", Key: fmt.Sprint("bad", i)}, outbox.Message{Topic: "orders", Key: "good"})
		}
		r.respond(0, outbox.Result{Outcome: outbox.Unsendable, Err: http400.Err})
		r.ok(r.sweeperOn(store, r, sweeper.Config{}).Drain(t.Context()))
		if s := r.status("orders"); s.Blocked != keys || len(s.BlockedKeys) != 1000 || s.Pending != keys {
			t.Fatalf("%d keys are blocked, of which %d are listed, and %d messages pending", s.Blocked, len(s.BlockedKeys), s.Pending)
		}
		_, err := r.admin.Skip(t.Context(), outbox.Ref{Topic: "orders", Key: fmt.Sprint("bad", keys-1)})
		r.ok(err)
		if dead := r.shelved(outbox.Dead); dead[0].Attempts == 0 || r.status("orders").Blocked != keys-1 {
			t.Errorf("the dead letter is %+v, and %d keys are blocked", dead[0].Label, r.status("orders").Blocked)
		}

		r.answer("orders", confirmed)
		r.ok(r.sweeperOn(store, r, sweeper.Config{}).Drain(t.Context()))
		r.wantStatus("orders", breaker.Closed, 0, 1)
		for _, prefix := range []string{"failing/", "trouble/"} {
			if records, _ := r.store.ListRecords(t.Context(), outbox.RecordsQuery{Prefix: prefix}); len(records) > 0 {
				t.Errorf("%d records are left under %s", len(records), prefix)
			}
		}
	})
}

func TestABlockedKeysBacklogCostsNothing(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.addKeys("bad", 1, 20_000)
		r.respond(0, http500)
		store := countingStore{r.store, new(atomic.Int64)}
		r.run(r.sweeperOn(store, r, sweeper.Config{}))
		wait(time.Minute)
		store.rows.Store(0)
		if wait(time.Minute); store.rows.Load() > 70 {
			t.Errorf("a minute at rest read %d rows", store.rows.Load())
		}
		store.rows.Store(0)
		if r.sentWithin(5*ms, "good"); store.rows.Load() > 20 {
			t.Errorf("one healthy message took %d rows", store.rows.Load())
		}
	})
}

func TestScheduledMessagesNeverStandInTheWay(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		tomorrow := slices.Repeat([]outbox.Message{{Topic: "orders", Key: "k", DeliverAt: time.Now().Add(24 * time.Hour)}}, 5000)
		r.commit(outbox.Message{Topic: "orders", Key: "k"}) // so that its key is the largest on the first page
		r.commit(tomorrow...)
		r.commit(outbox.Message{Topic: "orders", Key: "k"}, outbox.Message{Topic: "orders", DeliverAt: time.Now().Add(time.Second)})
		r.commit(tomorrow...)
		r.run(r.sweeperOn(slowShelf{r.store}, r, sweeper.Config{}))
		wait(600 * ms)
		r.wantArrived("orders", 2)
		wait(2 * time.Second)
		r.wantArrived("orders", 3)
		wait(time.Minute)
		if s := r.status("orders"); s.Pending != 0 || s.Scheduled != 10_000 {
			t.Errorf("%d are pending and %d scheduled", s.Pending, s.Scheduled)
		}
	})
}

// slowShelf takes a millisecond to shelve a message.
type slowShelf struct{ *memory.Store }

func (s slowShelf) Shelve(ctx context.Context, r outbox.ShelveRequest) (int, error) {
	time.Sleep(time.Duration(len(r.Moves)) * ms)
	return s.Store.Shelve(ctx, r)
}

func TestAMessageWithADeliveryTimeIsFoundBehindABlockedKeyAndKeepsItsBackoff(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		timed := r.commit(outbox.Message{Topic: "orders", Key: "bad timed", DeliverAt: time.Now()})[0]
		r.addKeys("bad", 1, 3000)
		r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now()}, outbox.Message{Topic: "orders"})
		r.respond(0, http500)
		r.run(r.sweeper(sweeper.Config{}))
		wait(time.Minute)
		r.wantArrived("orders", 2)
		if times := r.attemptsOf(timed.ID); len(times) < 9 || len(times) > 13 {
			t.Errorf("it was tried at %v", times)
		}
	})
}

func TestAPurgeOrSkipTakesEffectWithinTwoSweepsHoweverSlowTheDestination(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 40, 1)
		r.delay("orders", 900*ms)
		r.run(r.sweeper(sweeper.Config{}))
		wait(100 * ms)
		_, err := r.admin.Skip(t.Context(), outbox.Ref{Topic: "orders", Key: "k0", ID: "4"})
		r.ok(err)
		wait(5 * time.Second)
		backlog, err := r.admin.Backlog(t.Context(), "orders")
		r.ok(err)
		_, err = r.admin.Purge(t.Context(), backlog, admin.PurgeOptions{})
		r.ok(err)
		purged := time.Since(r.began)
		wait(time.Minute)
		for _, a := range r.attemptsOn("orders") {
			if a.id == "4" || a.at > purged+2*time.Second {
				t.Errorf("message %s was sent at %s", a.id, a.at)
			}
		}
	})
}

func TestNoMoreThanBatchSizeIsSentAndUnacknowledged(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 1000, 0)
		r.delay("orders", ms)
		var acked atomic.Int64
		store := slowAcks{r.store, func(n int) {
			if time.Sleep(100 * ms); len(r.attemptsOn("orders"))-int(acked.Load()) > 50 {
				t.Errorf("%d are sent and %d acknowledged", len(r.attemptsOn("orders")), acked.Load())
			}
			acked.Add(int64(n))
		}}
		r.ok(r.sweeperOn(store, r, sweeper.Config{BatchSize: 50}).Drain(t.Context()))
		r.wantWhole("orders")
	})
}

type slowAcks struct {
	*memory.Store
	before func(n int)
}

func (s slowAcks) Ack(ctx context.Context, r outbox.AckRequest) error {
	s.before(len(r.Handles))
	return s.Store.Ack(ctx, r)
}

func TestALateCommitIsNotPassedByItsKeysLaterMessages(t *testing.T) {
	onBothStores(t, func(t *testing.T, r *rig, store sweeper.Store) {
		r.delay("orders", 100*ms)
		open := r.store.Begin()
		_, err := r.store.Add(t.Context(), open, outbox.Message{Topic: "orders", Key: "k0", ID: "10"})
		r.ok(err)
		r.lastID = 10
		r.add("orders", 1, 1) // 11, which has no order with 10
		r.run(r.sweeperOn(store, r, sweeper.Config{}))
		r.ok(open.Commit())
		r.add("orders", 1, 1)
		wait(time.Second)
		var got []int
		for _, m := range r.broker.Messages("orders") {
			id, _ := strconv.Atoi(m.ID)
			got = append(got, id)
		}
		if !slices.Equal(got, []int{11, 10, 12}) {
			t.Errorf("they arrived as %v", got)
		}
	})
}

func TestNewMessagesGetPastASampleWhoseKeysHangToo(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("hang", 40, 1)
		r.respond(10*ms, confirmed)
		r.run(r.sweeper(sweeper.Config{}))
		wait(1500 * ms)
		r.sentWithin(time.Second, "live")
	})
}

func TestAHandoverDoesNotMakeOtherKeysWaitForOneThatHangs(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("hang", 1, 1)
		r.respond(10*ms, confirmed)
		r.run(r.sweeper(sweeper.Config{}))
		wait(2 * time.Second)
		r.sentWithin(20*ms, "first")
		go func() { _ = r.sweeper(sweeper.Config{}).Drain(t.Context()) }()
		for i := range 100 {
			r.sentWithin(100*ms, fmt.Sprint("live", i))
		}
		wait(time.Minute)
	})
}

func TestHundredsOfTopicsThatHangHaveFewRequestsEach(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		var open gauge
		for i := range 200 {
			r.add(fmt.Sprint(i), 20, 0)
			r.broker.Intercept(fmt.Sprint(i), func(ctx context.Context, _ outbox.Entry) outbox.Result {
				open.add(1)
				defer open.add(-1)
				<-ctx.Done()
				return http503
			})
		}
		r.run(r.sweeper(sweeper.Config{}))
		if wait(14 * time.Second); open.most() > 200*6 {
			t.Errorf("%d requests were open", open.most())
		}
	})
}

func TestOtherKeysDoNotWaitForABacklogThatIsSentAsFastAsItIsRead(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.addKeys("import", 1, 500)
		other := r.addKeys("other", 1, 1)[0]
		r.ok(r.sweeperOn(slowStore{r.store}, r, sweeper.Config{BatchSize: 2}).Drain(t.Context()))
		if place := slices.IndexFunc(r.attemptsOn("orders"), func(a attempt) bool { return a.id == other.ID }); place < 0 || place > 20 {
			t.Errorf("it went after %d others", place)
		}
	})
}

func TestOtherKeysGetTheOnlyPlaceBehindABacklog(t *testing.T) {
	onBothStores(t, func(_ *testing.T, r *rig, store sweeper.Store) {
		r.route = outbox.Route{InFlight: 1}
		r.addKeys("import", 1, 200)
		r.respond(60*ms, confirmed)
		r.run(r.sweeperOn(store, r, sweeper.Config{BatchSize: 2}))
		wait(time.Second)
		r.sentWithin(500*ms, "other")
	})
}

func TestAHandoverDoesNotMakeAQuietTopicWaitForASendThatHangs(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		r.addKeys("hang", 1, 1)
		r.respond(10*ms, confirmed)
		r.run(r.sweeper(sweeper.Config{}))
		go func() { _ = r.sweeper(sweeper.Config{}).Drain(t.Context()) }()
		wait(5 * time.Second) // nothing is confirmed meanwhile, so nothing shows that the destination works
		r.sentWithin(100*ms, "live")
		wait(2 * time.Minute)
	})
}

func TestScheduledMessagesDoNotStandInTheWayOfASample(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.likeWebhooks()
		r.commit(slices.Repeat([]outbox.Message{{Topic: "orders", DeliverAt: time.Now().Add(24 * time.Hour)}}, 10_000)...)
		r.commit(outbox.Message{Topic: "orders", Key: "first"})
		var failed atomic.Bool
		r.broker.Intercept("orders", func(context.Context, outbox.Entry) outbox.Result {
			if failed.Swap(true) {
				return confirmed
			}
			return http503
		})
		r.run(r.sweeperOn(slowShelf{r.store}, r, sweeper.Config{}))
		wait(time.Second)
		r.live(5, 100*ms, time.Minute, 2*time.Second)
	})
}

func TestTensOfThousandsOfKeysCanFailAtOnceAndAllHeal(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		const keys = 20_000
		r.likeWebhooks()
		r.addKeys("bad", keys, 1)
		r.respond(0, outbox.Result{Outcome: outbox.Unsendable, Err: http400.Err})
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		if blocked := r.status("orders").Blocked; blocked != keys {
			t.Fatalf("%d keys are blocked", blocked)
		}
		r.respond(100*ms, outbox.Result{Outcome: outbox.Unsendable, Err: http400.Err})
		r.run(r.sweeper(sweeper.Config{}))
		wait(time.Second)
		r.live(10, 100*ms, time.Second, time.Second)
		r.answer("orders", confirmed)
		wait(10 * time.Second)
		r.wantWhole("orders")
	})
}
