package sqs_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/transports/aws/sqs"
)

func ExampleNew() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := memory.NewStore(memory.Config{}) // in production, one from stores/

	var cfg aws.Config // from config.LoadDefaultConfig
	publisher, err := sqs.New(sdk.NewFromConfig(cfg), sqs.Config{
		// Only a FIFO queue keeps a key's order.
		Queue: func(topic string) sqs.Queue { return sqs.Queue{Name: topic + ".fifo"} },
	})
	if err != nil {
		panic(err)
	}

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

	var cfg aws.Config // from config.LoadDefaultConfig
	source, err := sqs.NewSource(sdk.NewFromConfig(cfg), sqs.SourceConfig{Queue: sqs.Queue{Name: "orders.fifo"}})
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
