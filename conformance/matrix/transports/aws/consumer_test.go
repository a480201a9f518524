package aws_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers/awsserver"
	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// Moto serves one request at a time, so this would starve a parallel test.
func TestAConsumerSurvivesAnOutage(t *testing.T) {
	suite.ConsumerOutage(t, newSourceHarness(t, ".fifo", 30*time.Second))
}

func TestConsumerFailures(t *testing.T) {
	suite.ConsumerFailures(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t, ".fifo", 30*time.Second) })
}

// redriven makes queues that move a message to another queue after three receives.
type redriven struct{ sourceHarness }

func (h redriven) Create(topic string) {
	h.sourceHarness.Create(topic)
	h.sourceHarness.Create(topic + "-dead")
	h.moto.Redrive(topic, topic+"-dead", 3)
}

func TestRestartsPastMaxReceiveCountLoseNothing(t *testing.T) {
	suite.ConsumerRestarts(t, redriven{newSourceHarness(t, "", patience)}, 5)
}

func TestASlowHandlerKeepsItsDeadline(t *testing.T) {
	const deadline = 3 * time.Second
	h, topic := newSourceHarness(t, "", deadline), "slow"+outbox.NewID()
	h.Create(topic)
	h.SendPlain(topic, []byte("plain"), map[string]string{"tenant": "Acme"})
	started, finish := make(chan outbox.Message, 2), make(chan struct{})
	// With a window of one the consumer receives no more, which would also hide the message again.
	c := suite.Consume(t, h.NewSource(topic), consumer.Config{Window: 1, Handlers: []consumer.Handler{{Handle: func(ctx context.Context, m outbox.Message) error {
		started <- m
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return ctx.Err()
	}}}})
	eventually(t, "the handler starts", func() bool { return len(started) > 0 })
	for end := time.Now().Add(deadline * 3 / 2); time.Now().Before(end); time.Sleep(deadline / 10) {
		if stolen := h.moto.Take(topic); len(stolen) > 0 {
			t.Fatal("another client got the message")
		}
	}
	close(finish)
	eventually(t, "the message is handled", func() bool { return c.Stats().Handled == 1 })
	if m := <-started; string(m.Body) != "plain" || m.Headers["tenant"] != "Acme" || len(started) > 0 {
		t.Errorf("the handler got %+v, and %d more", m, len(started))
	}
}

// A FIFO queue drops a message whose deduplication id it has seen, and a retry must not be one.
func TestDeadLettersGoRoundAFIFOQueue(t *testing.T) {
	h, topic := newSourceHarness(t, ".fifo", patience), outbox.NewID()
	dead, quarantine := topic+"-dead", topic+"-quarantine"
	for _, name := range []string{topic, dead, quarantine} {
		h.Create(name)
	}
	h.SendPlain(topic, []byte("poison"), map[string]string{"tenant": "Acme"})
	var runs atomic.Int64
	suite.Consume(t, h.NewSource(topic), consumer.Config{
		Unordered: true, RetryDelay: 10 * time.Millisecond,
		DeadLetters: &consumer.DeadLetters{Publisher: h.Publisher(), Topic: dead, Source: h.NewSource(dead), Quarantine: quarantine},
		Handlers: []consumer.Handler{{Handle: func(context.Context, outbox.Message) error {
			runs.Add(1)
			return errors.New("can't digest it")
		}}},
	})
	var kept []awsserver.Delivery
	eventually(t, "it is quarantined", func() bool { kept = h.moto.Take(quarantine + ".fifo"); return len(kept) > 0 })
	if m := decode(t, kept[0]); string(m.Body) != "poison" || m.Headers["tenant"] != "Acme" || m.Headers["outfuse-dead-attempts"] != "3" || runs.Load() != 3 {
		t.Errorf("after %d runs, the quarantine holds %+v", runs.Load(), m)
	}
}
