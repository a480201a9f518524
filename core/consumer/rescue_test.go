package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// slowShelf is one process's connection to a store that takes a while over each dead letter.
type slowShelf struct {
	*store
	writeTime time.Duration
	// writers has a token for each write in progress. Its capacity is how many the store does at once.
	writers chan struct{}
	// killed is closed when the process dies. No write lands after that.
	killed chan struct{}
}

func (r *rig) slowShelf(writers int, writeTime time.Duration) slowShelf {
	return slowShelf{store: r.store, writeTime: writeTime, writers: make(chan struct{}, writers), killed: make(chan struct{})}
}

func (s slowShelf) PutShelved(ctx context.Context, m outbox.Shelved) error {
	select {
	case <-s.killed:
		return errDown
	default:
	}
	if m.State == outbox.Dispatched { // the consumer's test of whether it can write
		return s.store.PutShelved(ctx, m)
	}
	s.writers <- struct{}{}
	defer func() { <-s.writers }()
	select {
	case <-time.After(s.writeTime):
		return s.store.PutShelved(ctx, m)
	case <-s.killed:
		return errDown
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stuck has a handler that finishes nothing, so that only a rescue can save a message.
func (r *rig) stuck() consumer.Config {
	return consumer.Config{Handlers: r.only(func(ctx context.Context, _ outbox.Message) error {
		<-ctx.Done()
		return ctx.Err()
	})}
}

func (r *rig) killAfter(d time.Duration, shelf slowShelf) {
	p := r.startOn(shelf, r.stuck())
	time.Sleep(d)
	close(shelf.killed)
	p.stop()
}

func (r *rig) wantNoneLost() {
	r.t.Helper()
	r.start(consumer.Config{Handlers: r.taking(callTime)})
	time.Sleep(time.Minute)
	r.wantHandled(len(r.sent))
	r.wantAllInOrder()
}

func TestCleanStopsLoseNoMessageHoweverShortTheRuns(t *testing.T) {
	for name, delay := range map[string]time.Duration{
		"the first few are saved before the stop": 0,
		"the stop comes before the first message": 100 * time.Millisecond,
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(_ *testing.T, r *rig) {
				r.source.Source = prefetching{Source: r.source.Source, limit: 21, delay: delay}
				r.send(150, 2)
				for range 25 {
					p := r.startOn(r.slowShelf(1, 10*time.Millisecond), r.stuck())
					time.Sleep(45 * time.Millisecond)
					p.stop()
				}
				r.wantNoneLost()
			})
		})
	}
}

func TestAStopAlsoRescuesWhatTheBrokerSendsInPlaceOfTheRescued(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(300, 2)
		r.redeliverTenTimes()
		r.source.Source = prefetching{Source: r.source.Source, limit: 21}
		p := r.startOn(r.slowShelf(1, 10*time.Millisecond), r.stuck())
		time.Sleep(time.Millisecond)
		p.stop()
		if r.wantShelf(300, 0); r.source.acked.Load() != 300 {
			r.t.Errorf("%d were acknowledged", r.source.acked.Load())
		}
	})
}

func TestKillsLoseNoMessageIfTheStoreTakesWritesSideBySide(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.source.Source = prefetching{Source: r.source.Source, limit: 21}
		r.send(150, 8)
		for range 25 {
			r.killAfter(45*time.Millisecond, r.slowShelf(8, 10*time.Millisecond))
		}
		r.wantNoneLost()
	})
}

func TestAStopWaitsForRescuesNoLongerThanItsGrace(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(300, 2)
		r.redeliverTenTimes()
		p := r.startOn(r.slowShelf(1, time.Second), r.stuck())
		time.Sleep(time.Millisecond)
		began := time.Now()
		if p.stop(); time.Since(began) != 5*time.Second {
			t.Errorf("the stop took %s", time.Since(began))
		}
	})
}

func TestAStopWithNothingToRescueDoesNotWait(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		p := r.start(consumer.Config{Handlers: r.taking(callTime)})
		r.trickle(time.Second)
		began := time.Now()
		if p.stop(); time.Since(began) != 0 {
			t.Errorf("the stop took %s", time.Since(began))
		}
	})
}

func TestAStopUsesUpNoDeliveriesBeyondItsWindow(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(300, 0)
		r.restart(1, time.Millisecond, r.stuck())
		if n := r.source.received.Load(); n != 128 {
			t.Errorf("%d messages were received", n)
		}
	})
}
