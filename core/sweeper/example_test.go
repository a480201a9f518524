package sweeper_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func ExampleSweeper_Run() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		fmt.Printf("%s: %s\n", e.Topic, e.Body)
		stop() // a service runs until it gets a signal
		return outbox.Result{Outcome: outbox.Confirmed}
	})
	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Run(ctx); err != nil {
		panic(err)
	}
	// Output: orders: one teapot
}

// A topic that fails trips its own breaker, and the others go on.
func ExampleSweeper_Drain() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "emails"}, outbox.Message{Topic: "orders"}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		if e.Topic == "emails" {
			return outbox.Result{Outcome: outbox.Faulted, Err: errors.New("connection refused")}
		}
		return outbox.Result{Outcome: outbox.Confirmed}
	})
	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}

	fmt.Println("sent:", sw.Stats().Sent)
	for _, status := range sw.Breakers().Tripped() {
		fmt.Printf("%s is %s: %s\n", status.Name.Name, status.State, status.Cause)
	}
	// Output:
	// sent: 1
	// emails is open: connection refused
}

func ExampleSweeper_Clear() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	sw, err := sweeper.New(store, new(memory.Broker), sweeper.Config{})
	if err != nil {
		panic(err)
	}

	tx := store.Begin()
	refs, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")})
	if err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	for range 2 {
		cleared, err := sw.Clear(ctx, refs, sweeper.ClearOptions{})
		if err != nil {
			panic(err)
		}
		fmt.Println(cleared[0].Answer)
	}
	// Output:
	// sent
	// gone
}
