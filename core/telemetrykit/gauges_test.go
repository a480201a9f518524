package telemetrykit_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

func TestAFailingTopicKeepsItsNameAmongThousands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.add(1, numbered(5000)...)
		// Earlier failures have taken every seat, and more topics are held than there is room for.
		for _, topic := range numbered(4) {
			r.Line(breaker.Topic(topic), true)
			check(t, r.breakers.Hold(t.Context(), breaker.Topic(topic), "test"))
		}
		time.Sleep(time.Second)
		check(t, r.breakers.Trip(t.Context(), breaker.Topic("t4999"), "test"))
		time.Sleep(9 * time.Second)
		got := r.want(gauges{
			"breaker.state topic t4999 open": 1, "breaker.state topic t4999 closed": 0, "breaker.tripped topic t4999": 9,
			"topic.messages t4999 pending": 1, "topic.messages (other) pending": 4995, "topic.oldest (other)": 10,
			"breaker.state topic (other) closed": 4995, "breaker.tripped topic (other)": 0,
		})
		if want := 3 + 6*13; len(got) != want {
			t.Errorf("there are %d series, want %d", len(got), want)
		}
	})
}

func TestALateTopicIsNamedAndFoldedOnesStillShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.Line(breaker.Topic("a"), false)
		r.Line(breaker.Topic("b"), false)
		r.add(1, "late")
		r.want(gauges{"topic.oldest late": absent, "topic.messages a pending": 0})
		time.Sleep(time.Minute)
		r.want(gauges{"topic.oldest late": 60, "topic.oldest (other)": absent})

		for _, topic := range []string{"z", "y", "x", "w"} {
			check(t, r.breakers.Trip(t.Context(), breaker.Topic(topic), "test"))
			time.Sleep(time.Second)
		}
		r.want(gauges{
			"breaker.tripped topic z": 4, "breaker.tripped topic y": 3,
			"breaker.tripped topic (other)": 2, "breaker.state topic (other) open": 2, "topic.oldest (other)": 64,
		})
	})
}

func TestACappedCountSaysSo(t *testing.T) {
	r := newRig(t)
	r.add(1, "a", "d")
	r.add(60, "b", "c")
	r.want(gauges{
		"topic.messages a pending": 1, "topic.messages.capped a pending": 0, "topic.messages.capped b dead": 0,
		"topic.messages.capped b pending": 1, "topic.messages.capped (other) pending": 1,
	})
}

func TestAStoreThatIsDownIsTheOnlyGaugeAndIsLoggedOnce(t *testing.T) {
	r := newRig(t)
	r.add(1, "a")
	r.want(gauges{"store.up": 1})
	for _, fault := range []func() error{func() error { return errors.New("refused") }, func() error { panic("broken") }} {
		r.store.onTopics = fault
		if got := r.want(gauges{"store.up": 0}); len(got) != 1 {
			t.Errorf("got %v", got)
		}
	}
	if log := r.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "refused") {
		t.Errorf("the log is %q", log)
	}
}

func TestNoBreakerIsShownClosedWithoutTheSharedState(t *testing.T) {
	r := newRig(t)
	r.add(1, "a", "b")
	check(t, r.breakers.Trip(t.Context(), breaker.Topic("b"), "test"))
	r.breakerStore.onRecords = func() error { return errors.New("refused") }
	r.want(gauges{
		"store.up": 1, "breakers.up": 0, "topic.messages a pending": 1,
		"breaker.state topic a closed": absent, "breaker.tripped topic a": absent, "breaker.state topic b open": 1,
	})
}

func TestAStoreThatHangsIsAskedOnceAndHoldsUpNoScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := newRig(t), make(chan struct{})
		var asked atomic.Int64
		r.store.onTopics = func() error {
			asked.Add(1)
			<-release
			return nil
		}
		began := time.Now()
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { r.want(gauges{"store.up": 0}) })
		}
		wg.Wait()
		r.want(gauges{"store.up": 0})
		if took := time.Since(began); asked.Load() != 1 || took != 10*time.Second {
			t.Errorf("two rounds of scrapes asked %d times, and took %s", asked.Load(), took)
		}
		close(release)
		synctest.Wait()
		r.want(gauges{"store.up": 1})
	})
}

func TestThereAreNoGaugesWithoutAnAdmin(t *testing.T) {
	kit, err := telemetrykit.New(telemetrykit.Config[string]{})
	check(t, err)
	if got := kit.Read(); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestReservedTopicsAndBlockedKeysOfConsumers(t *testing.T) {
	r := newRig(t)
	r.add(1, "a", "b", "c")
	for _, topic := range []string{"a", "c"} {
		check(t, reserved.Reserve(t.Context(), r.store, topic, "billing"))
	}
	for _, state := range []outbox.State{outbox.Quarantined, outbox.Waiting, outbox.Waiting} {
		label := outbox.Label{Subscription: "billing", State: state, Chain: "one"}
		check(t, r.store.PutShelved(t.Context(), outbox.Shelved{Slot: outbox.Slot{ShelfID: outbox.NewID()}, Label: label}))
	}
	r.want(gauges{
		"topic.reserved a": 1, "topic.reserved b": absent, "topic.reserved (other)": 1,
		"subscription.messages billing waiting": 2, "subscription.blocked_keys billing": 1,
	})
	r.add(1, "d")
	r.want(gauges{"topic.reserved (other)": absent})
}
