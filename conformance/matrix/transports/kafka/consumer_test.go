package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestAConsumerSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	suite.ConsumerOutage(t, newSourceHarness(t))
}

func TestConsumerFailures(t *testing.T) {
	t.Parallel()
	suite.ConsumerFailures(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t) })
}

// Kafka counts no deliveries, so there is no limit to pass.
func TestRestartsLoseNothing(t *testing.T) {
	t.Parallel()
	suite.ConsumerRestarts(t, newSourceHarness(t), 24)
}

// journal has the places of the records that were handled, by key.
type journal struct {
	mu     sync.Mutex
	places map[string][]string
}

func (j *journal) handle(_ context.Context, m outbox.Message) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.places[m.Key] = append(j.places[m.Key], placeOf(m))
	return nil
}

func TestAPausePastThePollLimitWithARebalanceLosesNothing(t *testing.T) {
	t.Parallel()
	const half = 10
	h := newSourceHarness(t, shortTimeouts()...)
	topic := h.topic(2)
	produce := func() {
		for _, partition := range []string{"0", "1"} {
			h.kcat.Run(strings.Repeat("body\n", half), "-P", "-t", topic, "-p", partition, "-k", partition)
		}
	}
	email, err := guard.New("email", nil, guard.Config{Threshold: 1, Cooldown: time.Hour, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	var down atomic.Bool
	handled := journal{places: make(map[string][]string)}
	first := suite.Consume(t, h.NewSource(topic), consumer.Config{Handlers: []consumer.Handler{{
		Calls: []*guard.Guard{email},
		Handle: func(ctx context.Context, m outbox.Message) error {
			return email.Do(ctx, func(ctx context.Context) error {
				if down.Load() {
					return errors.New("service unavailable")
				}
				return handled.handle(ctx, m)
			})
		},
	}}})
	produce()
	eventually(t, "the first half is handled", func() bool { return first.Stats().Handled == 2*half })
	down.Store(true)
	produce()
	eventually(t, "the consumer pauses", func() bool { return first.Stats().Paused })
	time.Sleep(2 * groupTimeout)

	second := suite.Consume(t, h.NewSource(topic), consumer.Config{Handlers: []consumer.Handler{{Handle: handled.handle}}})
	eventually(t, "the newcomer has finished a partition", func() bool { return second.Stats().Handled >= half })
	if stats := first.Stats(); !stats.Paused || stats.Fault != nil || second.Stats().Handled != half {
		t.Fatalf("the paused member has %+v, and the newcomer %+v", stats, second.Stats())
	}
	down.Store(false)
	check(t, email.Reset(t.Context()))
	eventually(t, "all is committed", func() bool { return slices.Equal(h.committed(topic, 0, 1), []int64{2 * half, 2 * half}) })

	handled.mu.Lock()
	defer handled.mu.Unlock()
	for partition := range int32(2) {
		var want []string
		for offset := range 2 * half {
			want = append(want, placeAt(topic, partition, offset))
		}
		if got := handled.places[fmt.Sprint(partition)]; !slices.Equal(got, want) {
			t.Errorf("handled %q, want each offset once and in order", got)
		}
	}
	if stats := first.Stats(); stats.DeadLettered+stats.Quarantined > 0 || stats.Handled != 3*half {
		t.Errorf("the member that paused has %+v", stats)
	}
}

func TestAKeyStaysBehindItsParkedMessageWhenItsPartitionMoves(t *testing.T) {
	t.Parallel()
	h, store := newSourceHarness(t), memory.NewStore(memory.Config{})
	topic := h.topic(2)
	var sent, handled suite.Journal
	produce := func(body string, offset int) {
		for partition := range int32(2) {
			key := fmt.Sprint(partition)
			h.kcat.Run(body+"\n", "-P", "-t", topic, "-p", key, "-k", key)
			check(t, sent.Note(outbox.Message{Key: key, ID: placeAt(topic, partition, offset)}))
		}
	}
	var mended atomic.Bool
	start := func() *consumer.Consumer {
		c, err := consumer.New(store, h.NewSource(topic), consumer.Config{
			Name: "receipts", Logger: slog.New(slog.DiscardHandler),
			Handlers: []consumer.Handler{{Handle: func(_ context.Context, m outbox.Message) error {
				if string(m.Body) == "poison" && !mended.Load() {
					return consumer.Permanent(errors.New("can't digest it"))
				}
				return handled.Note(outbox.Message{Key: m.Key, ID: placeOf(m)})
			}}},
		})
		check(t, err)
		suite.Start(t, c.Run)
		return c
	}

	// Both partitions have a quarantined message, so it doesn't matter which of them moves.
	first := start()
	produce("poison", 0)
	eventually(t, "both are quarantined", func() bool { return first.Stats().Quarantined == 2 })
	second := start()
	offset := 0
	suite.Eventually(t, "the newcomer has had a message", func() bool {
		offset++
		produce("good", offset)
		return second.Stats().DeadLettered+second.Stats().Handled > 0
	})
	if n := handled.Len(); n > 0 {
		t.Fatalf("%d messages have passed the quarantined ones", n)
	}
	mended.Store(true)
	suite.ReplayQuarantine(t, store)
	produce("good", offset+1)
	handled.WantInOrder(t, &sent)
}

func TestDeadLettersWaitInATopicAndAreQuarantinedToAnother(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	topic, dead, quarantine := f.topic(1), f.topic(2), f.topic(1)
	f.kcat.Run("good\npoison\nflaky\ngood\n", "-P", "-t", topic, "-H", "tenant=Acme", "-H", "ce_specversion=1.0", "-H", "ce_source=/shop")
	var poisonRuns, flakyRuns atomic.Int64
	c := suite.Consume(t, f.source(topic), consumer.Config{
		RetryDelay:  10 * time.Millisecond,
		DeadLetters: &consumer.DeadLetters{Publisher: f.publisher(), Topic: dead, Source: f.source(dead), Quarantine: quarantine},
		Handlers: []consumer.Handler{{Handle: func(_ context.Context, m outbox.Message) error {
			if body := string(m.Body); body == "poison" && poisonRuns.Add(1) > 0 || body == "flaky" && flakyRuns.Add(1) <= 2 {
				return errors.New("can't digest it")
			}
			return nil
		}}},
	})
	eventually(t, "each message is settled", func() bool { s := c.Stats(); return s.Handled == 3 && s.Quarantined == 1 })
	eventually(t, "the originals are committed", func() bool { return slices.Equal(f.committed(topic, 0), []int64{4}) })

	kept := f.kcat.Messages(quarantine)
	if len(kept) != 1 || placeOf(kept[0]) != placeAt(topic, 0, 1) || string(kept[0].Body) != "poison" || poisonRuns.Load() != 3 {
		t.Fatalf("after %d runs, the quarantine holds %+v", poisonRuns.Load(), kept)
	}
	for name, want := range map[string]string{
		"tenant": "Acme", "ce-source": "/shop", "outfuse-dead-topic": topic, "outfuse-dead-attempts": "3", "outfuse-dead-error": "can't digest it",
	} {
		if got := kept[0].Headers[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if !slices.ContainsFunc(f.kcat.Messages(dead), func(m outbox.Message) bool { return string(m.Body) == "flaky" }) {
		t.Error("the message that failed twice did not have its second retry through the topic")
	}
}
