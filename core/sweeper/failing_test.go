package sweeper_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// trickle adds a keyless order every so often, for a while.
func (r *rig) trickle(every, span time.Duration) {
	for range span / every {
		r.add("orders", 1, 0)
		wait(every)
	}
}

func (r *rig) attemptsOf(id string) (times []time.Duration) {
	for _, a := range r.attemptsOn("orders") {
		if a.id == id {
			times = append(times, a.at)
		}
	}
	return times
}

func TestOneBadMessageBlocksOnlyItsKeyAndWithPassDeadDiesAfterTwentyChargesAcrossRestarts(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 100, 10)
		r.answer("orders", http500, "1")
		for range 10 {
			stop := r.run(r.sweeper(sweeper.Config{Limits: passDead, Breaker: neverOpens(t)}))
			r.trickle(time.Second, 30*time.Second)
			stop()
		}
		r.wantStatus("orders", breaker.Closed, 10, 0)
		blocked := r.status("orders").BlockedKeys
		if len(blocked) != 1 || blocked[0].Key != "k0" || blocked[0].Charged < 9 || blocked[0].LastError != "HTTP 500" {
			t.Fatalf("the blocked keys are %+v", blocked)
		}

		r.run(r.sweeper(sweeper.Config{Limits: passDead, Breaker: neverOpens(t)}))
		r.trickle(time.Second, time.Duration(20-blocked[0].Charged)*time.Minute)
		r.wantStatus("orders", breaker.Closed, 0, 1)
		r.wantArrived("orders", r.added["orders"]-1)
		if dead := r.shelved(outbox.Dead)[0]; dead.ID != "1" || dead.Reason != outbox.ReasonExhausted || dead.Attempts != 20 {
			t.Errorf("the dead letter is %+v", dead)
		}
	})
}

func TestABadMessageWithNoOtherTrafficIsRetriedUnchargedUntilSkipped(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 3, 1)
		r.answer("orders", http500, "1")
		r.run(r.sweeper(sweeper.Config{MaxAttempts: 1, Breaker: neverOpens(t)}))
		wait(time.Hour)
		times := r.attemptsOf("1")
		if gap := times[len(times)-1] - times[len(times)-2]; gap != time.Minute {
			t.Errorf("it is retried every %s", gap)
		}
		if blocked := r.status("orders").BlockedKeys; len(blocked) != 1 || blocked[0].ID != "1" || blocked[0].Charged != 0 {
			t.Fatalf("the blocked keys are %+v", blocked)
		}
		r.wantArrived("orders", 0)

		_, err := r.admin.Skip(t.Context(), outbox.Ref{Topic: "orders", Key: "k0"})
		r.ok(err)
		wait(time.Second)
		r.wantArrived("orders", 2)
		if dead := r.shelved(outbox.Dead); len(dead) != 1 || dead[0].Reason != outbox.ReasonSkipped || dead[0].LastError != "HTTP 500" {
			t.Errorf("the dead letters are %+v", dead)
		}
	})
}

func TestRetriesOfAFewMessagesThatFailedBesideSuccessesDoNotTrip(t *testing.T) {
	for name, tc := range map[string]struct {
		result outbox.Result
		ids    []string
	}{
		"three ambiguous": {http500, []string{"1", "2", "3"}},
		"one fault":       {http503, []string{"1"}},
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.add("orders", 20, 0)
				r.answer("orders", tc.result, tc.ids...)
				r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}))
				wait(10 * time.Minute)
				if blocked := r.status("orders").BlockedKeys; len(blocked) != len(tc.ids) {
					t.Errorf("the blocked keys are %+v", blocked)
				}
			})
		})
	}
}

func TestADestinationFaultNeverChargesAMessage(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 100, 0)
		r.answer("orders", http503, "1")
		r.run(r.sweeper(sweeper.Config{MaxAttempts: 1, Breaker: neverOpens(t)}))
		r.trickle(time.Second, 10*time.Minute)
		r.wantStatus("orders", breaker.Closed, 1, 0)
	})
}

func TestExactlyTheRejectedEntriesOfABatchStayAndTheBreakerCountsThem(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 10, 10)
		r.answer("orders", http503, "3", "7")
		r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
		r.wantArrived("orders", 8)
		page, err := r.store.Head(t.Context(), outbox.HeadQuery{Topic: "orders", Limit: 10, MaxBytes: 1})
		if r.ok(err); len(page.Entries) != 2 || page.Entries[0].ID != "3" || page.Entries[1].ID != "7" {
			t.Errorf("the queue has %+v", page.Entries)
		}
		r.run(r.sweeper(sweeper.Config{}))
		wait(time.Second)
		r.wantStatus("orders", breaker.Open, 2, 0)
	})
}

func TestUnsendableAndRefusedMessagesAreSetAsideWithoutATrip(t *testing.T) {
	for reason, result := range map[outbox.Reason]outbox.Result{
		outbox.ReasonUnsendable: {Outcome: outbox.Unsendable, Err: errors.New("too large \x00\xff")},
		outbox.ReasonRefused:    http400,
	} {
		virtually(t, func(t *testing.T, r *rig) {
			r.add("orders", 100, 2)
			r.answer("orders", result, "1", "20", "41", "60", "81")
			s := r.sweeper(sweeper.Config{Limits: passDead, Breaker: neverOpens(t)})
			r.ok(s.Drain(t.Context()))
			r.wantArrived("orders", 95)
			r.wantStatus("orders", breaker.Closed, 0, 5)
			dead := r.shelved(outbox.Dead)[0]
			if dead.Reason != reason || (outbox.Message{Topic: dead.LastError}).Validate() != nil {
				t.Errorf("the dead letter is %+v", dead.Label)
			}
			if got := s.Stats(); got != (sweeper.Stats{Sent: 95, DeadLettered: 5}) {
				t.Errorf("Stats() = %+v", got)
			}
		})
	}
}

func TestARetryTriesOtherMessagesFirst(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 10, 10)
		r.answer("orders", http500, "1", "2")
		r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t), Limits: func(string) sweeper.Limits { return sweeper.Limits{InFlight: 2} }}))
		wait(time.Second)
		r.wantArrived("orders", 8)
	})
}

func TestAKeyBehindAPageOfFaultedOnesIsFoundInTheEnd(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.add("orders", 1500, 2)
		r.commit(outbox.Message{Topic: "orders", Key: "healthy"})
		r.answer("orders", http503, "1", "2")
		r.run(r.sweeper(sweeper.Config{}))
		wait(3 * time.Minute)
		r.wantArrived("orders", 1)
	})
}

func TestAMessageThatHangsAtTheHeadOfALongKeyDoesNotHideOthers(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.add("orders", 1000, 1)
		r.add("orders", 50, 0)
		r.broker.Intercept("orders", func(ctx context.Context, e outbox.Entry) outbox.Result {
			if e.ID != "1" {
				return confirmed
			}
			<-ctx.Done()
			return outbox.Result{Outcome: outbox.Faulted, Err: ctx.Err()}
		})
		r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t)}))
		wait(time.Hour)
		r.wantArrived("orders", 50)
	})
}

func TestTrialsLookBehindABadHeadEvenFromShortLivedProcesses(t *testing.T) {
	for name, tc := range map[string]struct{ drains, reuses int }{"one sweeper": {3, 3}, "a new one each time": {3, 1}} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.add("orders", 1000, 1)
				r.add("orders", 50, 0)
				r.answer("orders", http503)
				r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
				r.answer("orders", http500, "1")
				for range tc.drains / tc.reuses {
					s := r.sweeper(sweeper.Config{})
					for range tc.reuses {
						wait(time.Minute)
						r.ok(s.Drain(t.Context()))
					}
				}
				r.wantArrived("orders", 50)
			})
		})
	}
}

func TestTrialsReachAnOutagesVictimsBehindABadHead(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.add("orders", 10, 1)
		r.commit(outbox.Message{Topic: "orders", Key: "victim"})
		r.answer("orders", http500)
		r.run(r.sweeper(sweeper.Config{BatchSize: 5}))
		wait(time.Minute)
		r.answer("orders", http500, "1")
		wait(3 * time.Minute)
		r.wantArrived("orders", 1)
	})
}

func TestOneFaultedMessageAheadOfAPageOfItsKeyDoesNotTrip(t *testing.T) {
	for _, rate := range []float64{0, 10} {
		virtually(t, func(t *testing.T, r *rig) {
			r.add("orders", 1000, 1)
			r.add("orders", 20, 0)
			r.answer("orders", http503, "1")
			r.run(r.sweeper(sweeper.Config{Breaker: neverOpens(t), Limits: func(string) sweeper.Limits { return sweeper.Limits{Rate: rate} }}))
			wait(time.Minute)
			r.wantArrived("orders", 20)
		})
	}
}

func TestShortLivedProcessesGetPastARunOfBadMessages(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		var bad []string
		for _, ref := range r.add("orders", 300, 300)[:100] {
			bad = append(bad, ref.ID)
		}
		r.answer("orders", http500, bad...)
		for range 4 {
			r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
			wait(time.Minute)
		}
		r.wantArrived("orders", 200)
	})
}

func TestBadMessagesAtTheHeadCannotKeepATopicTripped(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.add("orders", 5, 0)
		r.answer("orders", http503)
		r.run(r.sweeper(sweeper.Config{}))
		wait(time.Second)
		r.wantStatus("orders", breaker.Open, 5, 0)
		r.answer("orders", http500, "1", "2", "3", "4", "5")
		r.add("orders", 1, 0)
		wait(time.Minute)
		r.wantArrived("orders", 1)
		r.wantStatus("orders", breaker.Closed, 5, 0)
	})
}

func TestAKeyWaitsUntilItsDeadLetterIsStored(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.add("orders", 3, 1)
		r.answer("orders", http400, "1")
		r.run(r.sweeperOn(hooked{r.store, func(_ context.Context, method, _ string) error {
			if method == "Shelve" && time.Since(r.began) < time.Minute {
				return errors.New("disk full")
			}
			return nil
		}}, r, sweeper.Config{Limits: passDead}))
		wait(59 * time.Second)
		r.wantArrived("orders", 0)
		wait(2 * time.Second)
		r.wantArrived("orders", 2)
		r.wantStatus("orders", breaker.Closed, 0, 1)
	})
}

func TestShortLivedProcessesFindHealthyKeysBetweenBadOnes(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.likeWebhooks()
		// The bad keys are the oldest and the newest, and sort first.
		r.addKeys("bad-old", 100, 1)
		r.addKeys("good", 500, 1)
		r.addKeys("bad-new", 400, 1)
		r.respond(0, http503)
		for runs := 0; len(r.broker.Messages("orders")) == 0; runs++ {
			if runs == 200 {
				t.Fatal("no run has found a healthy key")
			}
			r.ok(r.sweeper(sweeper.Config{}).Drain(t.Context()))
			wait(time.Minute)
		}
	})
}

func TestScheduledMessagesDoNotMakeATrialTakeItsTopicForEmpty(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.answer("orders", http503)
		r.commit(slices.Repeat([]outbox.Message{{Topic: "orders", DeliverAt: time.Now().Add(time.Hour)}}, 5000)...)
		r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now()})
		s := r.sweeper(sweeper.Config{Breaker: breaker.Config{Hooks: breaker.Hooks{
			OnClose: func(context.Context, breaker.Transition) { t.Error("the breaker closed with nothing confirmed") },
		}}})
		r.ok(s.Breakers().Trip(t.Context(), breaker.Topic("orders"), "down"))
		r.run(s)
		if wait(time.Minute); len(r.attemptsOn("orders")) == 0 {
			t.Error("no trial found the message that is due")
		}
	})
}
