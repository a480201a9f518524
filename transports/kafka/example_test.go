package kafka_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/transports/kafka"
)

func ExampleNew() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := memory.NewStore(memory.Config{}) // in production, one from stores/

	// Each topic goes to the Kafka topic of that name, which must exist.
	publisher, err := kafka.New(kafka.Config{Brokers: []string{"localhost:9092"}})
	if err != nil {
		panic(err)
	}
	defer publisher.Close()

	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Run(ctx); err != nil {
		panic(err)
	}
}

func ExampleNewSource() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := memory.NewStore(memory.Config{}) // in production, one from stores/

	source, err := kafka.NewSource(kafka.SourceConfig{Brokers: []string{"localhost:9092"}, Topic: "orders", Group: "receipts"})
	if err != nil {
		panic(err)
	}

	c, err := consumer.New(store, source, consumer.Config{
		Name: "receipts",
		Handlers: []consumer.Handler{{Type: "order.paid", Handle: func(_ context.Context, m outbox.Message) error {
			fmt.Printf("paid: %s\n", m.Body)
			return nil
		}}},
	})
	if err != nil {
		panic(err)
	}
	if err := c.Run(ctx); err != nil {
		panic(err)
	}
}
