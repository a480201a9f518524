package otel_test

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/telemetry/otel"
)

// A message carries the trace of the request that added it.
func Example() {
	telemetry, err := otel.New(otel.Config{}) // with the global providers
	if err != nil {
		panic(err)
	}
	store := memory.NewStore(memory.Config{AddHook: telemetry.AddHook})
	var broker memory.Broker
	sw, err := sweeper.New(store, &broker, sweeper.Config{Observers: []observe.Observer{telemetry.Observer()}})
	if err != nil {
		panic(err)
	}

	// In a service, HTTP middleware does this.
	ctx := propagation.TraceContext{}.Extract(context.Background(),
		propagation.MapCarrier{"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	if err := sw.Drain(context.Background()); err != nil {
		panic(err)
	}
	traceparent := broker.Messages("orders")[0].Headers["traceparent"]
	fmt.Println("trace:", strings.Split(traceparent, "-")[1])
	// Output: trace: 4bf92f3577b34da6a3ce929d0e0e4736
}
