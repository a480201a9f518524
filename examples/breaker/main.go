// Command breaker gives a sweeper a breaker of the application's own. The topic "payments" is down
// for three sweeps, while "emails" goes on. It needs no server.
//
//	go run ./examples/breaker
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

const interval = 100 * time.Millisecond

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	sweep := 1
	publisher := outbox.PublisherFunc(func(_ context.Context, e outbox.Entry) outbox.Result {
		if e.Topic == "payments" && sweep <= 3 {
			fmt.Printf("  %s: failed\n", e.Topic)
			return outbox.Result{Outcome: outbox.Faulted, Err: errors.New("connection refused")}
		}
		fmt.Printf("  %s: published\n", e.Topic)
		return outbox.Result{Outcome: outbox.Confirmed}
	})
	store := memory.NewStore(memory.Config{})
	sw, err := sweeper.New(store, publisher, sweeper.Config{
		Interval: interval,
		Breaker:  breaker.Config{Custom: newCountdown()},
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}

	if err := add(ctx, store, "payments"); err != nil {
		return err
	}
	// A service would call Run. Sweeping by hand shows what happens in each sweep.
	for ; sweep <= 6; sweep++ {
		fmt.Println("sweep", sweep)
		if err := errors.Join(add(ctx, store, "emails"), sw.Sweep(ctx)); err != nil {
			return err
		}
		time.Sleep(interval)
	}
	return nil
}

func add(ctx context.Context, store *memory.Store, topic string) error {
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: topic}); err != nil {
		return err
	}
	return tx.Commit()
}
