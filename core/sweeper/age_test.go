package sweeper_test

import (
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func TestMaxAgeCountsFromWhenAMessageCouldFirstBeSent(t *testing.T) {
	const maxAge = time.Minute
	requeue := func(r *rig, state outbox.State) {
		_, err := r.store.Requeue(r.t.Context(), outbox.SlotsRequest{Slots: []outbox.Slot{r.shelved(state)[0].Slot}})
		r.ok(err)
	}
	// Each leaves a message in the queue that was added long ago, and can be sent from now on.
	for name, prepare := range map[string]func(*rig){
		"delayed, and never shelved": func(r *rig) {
			r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now().Add(time.Hour)})
			wait(time.Hour)
		},
		"delayed, and released late": func(r *rig) {
			r.commit(outbox.Message{Topic: "orders", DeliverAt: time.Now().Add(time.Hour)})
			r.ok(r.sweeper(sweeper.Config{}).Drain(r.t.Context()))
			wait(2 * time.Hour)
			requeue(r, outbox.Scheduled)
		},
		"replayed after it had expired": func(r *rig) {
			r.add("orders", 1, 0)
			wait(time.Hour)
			r.ok(r.sweeper(sweeper.Config{MaxAge: maxAge}).Drain(r.t.Context()))
			wait(time.Hour)
			requeue(r, outbox.Dead)
		},
		"added with times in the past": func(r *rig) {
			past := time.Now().Add(-time.Hour)
			r.commit(outbox.Message{Topic: "orders", CreatedAt: past, DeliverAt: past})
		},
	} {
		for age, dead := range map[time.Duration]int{maxAge - time.Second: 0, maxAge + time.Second: 1} {
			t.Run(name+", "+age.String(), func(t *testing.T) {
				virtually(t, func(t *testing.T, r *rig) {
					prepare(r)
					wait(age)
					r.ok(r.sweeper(sweeper.Config{MaxAge: maxAge}).Drain(t.Context()))
					r.wantStatus("orders", breaker.Closed, 0, dead)
					r.wantArrived("orders", 1-dead)
				})
			})
		}
	}
}
