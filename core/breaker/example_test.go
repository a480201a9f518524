package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// Most applications only fill in a Config, for a sweeper.
func ExampleConfig() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "payments"}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}
	down := outbox.PublisherFunc(func(context.Context, outbox.Entry) outbox.Result {
		return outbox.Result{Outcome: outbox.Faulted, Err: errors.New("connection refused")}
	})

	sw, err := sweeper.New(store, down, sweeper.Config{Breaker: breaker.Config{
		CooldownCount: 5,
		Backoff:       breaker.Exponential(10 * time.Minute),
		Policy: func(name breaker.Name) breaker.Policy {
			return breaker.Policy{Manual: name.Name == "payments"} // only an operator restarts payments
		},
		Hooks: breaker.Hooks{OnHold: func(_ context.Context, t breaker.Transition) {
			fmt.Printf("%s is %s: %s\n", t.To.Name.Name, t.To.State, t.To.Cause)
		}},
	}})
	if err != nil {
		panic(err)
	}
	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}
	// Output: payments is held: connection refused
}

func ExampleLinear() {
	backoff := breaker.Linear(25 * time.Second)
	for count := 1; count <= 3; count++ {
		fmt.Println(backoff(breaker.Trip{Count: count, Cooldown: 10 * time.Second}))
	}
	// Output:
	// 10s
	// 20s
	// 25s
}
