package outboxtest_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
)

type consuming struct {
	t     *testing.T
	store *memory.Store
	box   *outboxtest.Outbox
}

func newConsuming(t *testing.T, cfg outboxtest.Config, messages ...outbox.Message) consuming {
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(t.Context(), tx, messages...); err != nil || tx.Commit() != nil {
		t.Fatal(err)
	}
	return consuming{t, store, outboxtest.New(store, cfg)}
}

func (c consuming) consumer(topic string, handle consumer.HandlerFunc) *consumer.Consumer {
	made, err := consumer.New(c.store, c.box.Source(topic), consumer.Config{
		Name: topic, Handlers: []consumer.Handler{{Handle: handle}}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		c.t.Fatal(err)
	}
	return made
}

func (c consuming) wantHandled(handled []outbox.Message, want ...string) {
	c.t.Helper()
	var got []string
	for _, m := range handled {
		got = append(got, m.ID)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("handled %q, want %q", got, want)
	}
}

func TestConsumeRunsHandlersThatFeedEachOtherToTheEnd(t *testing.T) {
	c := newConsuming(t, outboxtest.Config{}, outbox.Message{ID: "1", Topic: "orders"}, outbox.Message{ID: "2", Topic: "orders"})
	receipts := c.consumer("receipts", func(context.Context, outbox.Message) error { return nil })
	orders := c.consumer("orders", consumer.Once(c.store, func(ctx context.Context, tx *memory.Tx, m outbox.Message) error {
		_, err := c.store.Add(ctx, tx, outbox.Message{ID: "receipt " + m.ID, Topic: "receipts"})
		return err
	}))
	c.wantHandled(c.box.Consume(t, receipts, orders), "1", "2", "receipt 1", "receipt 2")
	c.wantHandled(c.box.Consume(t, receipts, orders))
	c.box.RequireAdded(t, outbox.Message{ID: "receipt 2", Topic: "receipts"})
}

func TestEachCallOfConsumeIsOneRetryAndAKeyWaitsForIt(t *testing.T) {
	for failures, want := range map[int][]string{2: {"a1", "a2"}, 3: nil} {
		c := newConsuming(t, outboxtest.Config{},
			outbox.Message{ID: "a1", Topic: "orders", Key: "a"}, outbox.Message{ID: "a2", Topic: "orders", Key: "a"}, outbox.Message{ID: "b1", Topic: "orders", Key: "b"})
		tries := 0
		orders := c.consumer("orders", func(_ context.Context, m outbox.Message) error {
			if m.ID == "a1" {
				if tries++; tries <= failures {
					return errors.New("not now")
				}
			}
			return nil
		})
		c.wantHandled(c.box.Consume(t, orders), "b1")
		c.wantHandled(c.box.Consume(t, orders))
		c.wantHandled(c.box.Consume(t, orders), want...)
		if c.wantHandled(c.box.Consume(t, orders)); tries != 3 || orders.Stats().Quarantined != int64(failures-2) {
			t.Errorf("with %d failures it had %d tries: %+v", failures, tries, orders.Stats())
		}
	}
}

func TestConsumeLeavesOtherTestsMessages(t *testing.T) {
	c := newConsuming(t, outboxtest.Config{Filter: func(m outbox.Message) bool { return m.Key == "mine" }},
		outbox.Message{ID: "1", Topic: "orders", Key: "theirs"}, outbox.Message{ID: "2", Topic: "orders", Key: "mine"})
	c.wantHandled(c.box.Consume(t, c.consumer("orders", func(context.Context, outbox.Message) error { return nil })), "2")
}
