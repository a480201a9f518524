package prometheus_test

import (
	"context"
	"fmt"

	client "github.com/prometheus/client_golang/prometheus"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/telemetry/prometheus"
)

func Example() {
	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	metrics, err := prometheus.New(prometheus.Config{})
	if err != nil {
		panic(err)
	}
	sw, err := sweeper.New(store, new(memory.Broker), sweeper.Config{Observers: []observe.Observer{metrics.Observer()}})
	if err != nil {
		panic(err)
	}
	a, err := admin.New(store, admin.Config{Sweeper: sw})
	if err != nil {
		panic(err)
	}
	metrics.Watch(a)
	registry := client.NewRegistry() // to serve with promhttp.HandlerFor
	registry.MustRegister(metrics)

	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}
	families, err := registry.Gather()
	if err != nil {
		panic(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if n := series.GetCounter().GetValue(); n > 0 {
				fmt.Print(family.GetName())
				for _, label := range series.GetLabel() {
					fmt.Printf(" %s=%s", label.GetName(), label.GetValue())
				}
				fmt.Println(":", n)
			}
		}
	}
	// Output: outfuse_publish_results_total outcome=confirmed topic=orders: 1
}
