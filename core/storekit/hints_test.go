package storekit_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

func TestHintsReachEachWatcherUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hints storekit.Hints
		hints.Hint([]outbox.Ref{{Topic: "unwatched"}})

		var leaver, stayer []string
		ctx, leave := context.WithCancel(t.Context())
		go hints.Watch(ctx, func(topic string) { leaver = append(leaver, topic) })
		go hints.Watch(t.Context(), func(topic string) { stayer = append(stayer, topic) })
		synctest.Wait()
		hints.Hint([]outbox.Ref{{Topic: "a", ID: "1"}, {Topic: "a", ID: "2"}, {Topic: "b"}})
		leave()
		synctest.Wait()
		hints.Hint([]outbox.Ref{{Topic: "c"}})

		if want := []string{"a", "b"}; !slices.Equal(leaver, want) {
			t.Errorf("the watcher that left heard %q, want %q", leaver, want)
		}
		if want := []string{"a", "b", "c"}; !slices.Equal(stayer, want) {
			t.Errorf("the watcher that stayed heard %q, want %q", stayer, want)
		}
	})
}

func TestHintsLoseNothingWhileOtherWatchersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hints storekit.Hints
		var heard atomic.Int64
		go hints.Watch(t.Context(), func(string) { heard.Add(1) })
		synctest.Wait()

		const writers = 50
		over, cancel := context.WithCancel(t.Context())
		cancel()
		var wg sync.WaitGroup
		for range writers {
			wg.Go(func() { hints.Watch(over, func(string) {}) })
			wg.Go(func() { hints.Hint([]outbox.Ref{{Topic: "t"}}) })
		}
		wg.Wait()
		if got := heard.Load(); got != writers {
			t.Errorf("heard %d hints, want %d", got, writers)
		}
	})
}
