package outbox_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// Every store is a Writer for its own type of transaction.
func ExampleWriter() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})

	tx := store.Begin()
	refs, err := store.Add(ctx, tx, outbox.Message{
		ID:          "order-1-placed", // by default a UUIDv7
		Topic:       "orders",
		Key:         "customer-7", // this customer's messages arrive in order
		Type:        "order.placed",
		ContentType: "application/json",
		Body:        []byte(`{"item":"teapot"}`),
	})
	if err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}
	fmt.Printf("%+v\n", refs[0])
	// Output: {Topic:orders Key:customer-7 ID:order-1-placed}
}

// A function can be a transport. Its outcome says who is to blame for a failure.
func ExamplePublisherFunc() {
	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		if len(e.Body) == 0 {
			return outbox.Result{Outcome: outbox.Refused, Err: errors.New("no body")}
		}
		return outbox.Result{Outcome: outbox.Confirmed}
	})

	// This call is the sweeper's to make.
	for _, result := range publisher.Publish(context.Background(), outbox.Batch{Topic: "orders", Entries: []outbox.Entry{
		{Message: outbox.Message{Topic: "orders", Body: []byte("one teapot")}},
		{Message: outbox.Message{Topic: "orders"}},
	}}) {
		fmt.Println(result.Outcome)
	}
	// Output:
	// confirmed
	// refused
}

func ExampleRouter() {
	var billing, customers memory.Broker
	router := outbox.Router{
		Exact:  map[string]outbox.Publisher{"invoices": &billing},
		Prefix: map[string]outbox.Publisher{"customer-": &customers},
	}

	for _, topic := range []string{"invoices", "customer-7", "orders"} {
		_, routed := router.Route(topic)
		fmt.Println(topic, routed)
	}
	// Output:
	// invoices true
	// customer-7 true
	// orders false
}
