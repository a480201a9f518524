package sweeper_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// startAtOnce is how many topics may be starting.
const startAtOnce = 64

// earlyHints is a store that names topics before any message of theirs has committed.
type earlyHints struct {
	*memory.Store
	topics []string
}

func (s earlyHints) Watch(_ context.Context, hint func(string)) {
	for _, topic := range s.topics {
		hint(topic)
	}
}

func TestTopicsStartAFewAtATimeThoughTheirFirstReadsFoundNothing(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		store := earlyHints{Store: r.store}
		var messages []outbox.Message
		for i := range 1000 {
			r.delay(fmt.Sprint(i), 500*ms)
			store.topics, messages = append(store.topics, fmt.Sprint(i)), append(messages, outbox.Message{Topic: fmt.Sprint(i)})
		}
		r.run(r.sweeperOn(store, r, sweeper.Config{}))
		wait(20 * ms)
		r.commit(messages...)
		wait(200 * ms)
		started := slices.DeleteFunc(slices.Clone(store.topics), func(topic string) bool { return len(r.attemptsOn(topic)) == 0 })
		if len(started) != startAtOnce {
			t.Errorf("%d topics are sending, want %d", len(started), startAtOnce)
		}
	})
}

func TestTopicsThatWaitToStartAreNotLeased(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		const topics = 1000
		for i := range topics {
			r.delay(fmt.Sprint(i), 500*ms)
			r.add(fmt.Sprint(i), 1, 1)
		}
		r.run(r.sweeper(sweeper.Config{}))
		wait(100 * ms)
		status, err := r.admin.Status(t.Context())
		r.ok(err)
		owned := slices.DeleteFunc(status.Topics, func(s admin.TopicStatus) bool { return s.Owner == "" })
		if len(owned) != startAtOnce {
			t.Errorf("%d topics have an owner, want %d", len(owned), startAtOnce)
		}
		wait(10 * time.Second)
		for i := range topics {
			r.wantArrived(fmt.Sprint(i), 1)
		}
	})
}
