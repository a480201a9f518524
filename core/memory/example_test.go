package memory_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func Example() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	var broker memory.Broker

	kept, undone := store.Begin(), store.Begin()
	if _, err := store.Add(ctx, kept, outbox.Message{Topic: "orders", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if _, err := store.Add(ctx, undone, outbox.Message{Topic: "orders", Body: []byte("two cups")}); err != nil {
		panic(err)
	}
	if err := errors.Join(kept.Commit(), undone.Rollback()); err != nil {
		panic(err)
	}

	sw, err := sweeper.New(store, &broker, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}
	for _, m := range broker.Messages("orders") {
		fmt.Printf("%s\n", m.Body)
	}
	// Output: one teapot
}
