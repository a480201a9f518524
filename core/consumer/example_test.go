package consumer_test

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.NewStore(memory.Config{}) // for dead letters and breakers
	var broker memory.Broker
	broker.Publish(ctx, outbox.Batch{Topic: "orders", Entries: []outbox.Entry{
		{Message: outbox.Message{ID: "1", Topic: "orders", Type: "order.paid", Body: []byte(`{"item":"teapot"}`)}},
	}})

	// While this breaker is open, the consumer pauses.
	email, err := guard.New("email", store, guard.Config{})
	if err != nil {
		panic(err)
	}
	type order struct{ Item string }
	sendReceipt := func(ctx context.Context, _ outbox.Message, o order) error {
		defer stop() // a service runs until it gets a signal
		return email.Do(ctx, func(context.Context) error {
			fmt.Println("a receipt for one", o.Item)
			return nil
		})
	}

	c, err := consumer.New(store, broker.Source("orders", "receipts"), consumer.Config{
		Name:     "receipts",
		Handlers: []consumer.Handler{{Type: "order.paid", Calls: []*guard.Guard{email}, Handle: consumer.JSON(sendReceipt)}},
	})
	if err != nil {
		panic(err)
	}
	if err := c.Run(ctx); err != nil {
		panic(err)
	}
	// Output: a receipt for one teapot
}

// A message that is delivered twice has its effect once.
func ExampleOnce() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.NewStore(memory.Config{})
	var broker memory.Broker
	for _, id := range []string{"1", "1", "2"} {
		broker.Publish(ctx, outbox.Batch{Topic: "orders", Entries: []outbox.Entry{
			{Message: outbox.Message{ID: id, Topic: "orders", Key: "customer-7"}},
		}})
	}

	ship := consumer.Once(store, func(ctx context.Context, tx *memory.Tx, m outbox.Message) error {
		fmt.Println("shipping order", m.ID)
		if m.ID == "2" {
			stop() // a service runs until it gets a signal
		}
		// What is written through tx commits together with the message's id.
		_, err := store.Add(ctx, tx, outbox.Message{Topic: "shipments", Key: m.Key})
		return err
	})
	c, err := consumer.New(store, broker.Source("orders", "shipping"), consumer.Config{
		Name:     "shipping",
		Handlers: []consumer.Handler{{Handle: ship}},
	})
	if err != nil {
		panic(err)
	}
	if err := c.Run(ctx); err != nil {
		panic(err)
	}
	// Output:
	// shipping order 1
	// shipping order 2
}
