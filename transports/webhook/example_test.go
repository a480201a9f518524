package webhook_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/transports/webhook"
)

func ExampleNew() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s %s: %s\n", r.Method, r.URL.Path, body)
		fmt.Println("signed:", r.Header.Get("webhook-signature") != "")
	}))
	defer receiver.Close()

	ctx := context.Background()
	store := memory.NewStore(memory.Config{})
	tx := store.Begin()
	if _, err := store.Add(ctx, tx, outbox.Message{Topic: "orders", Key: "customer-7", Body: []byte("one teapot")}); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	publisher, err := webhook.New(webhook.Config{
		URL:     receiver.URL + "/hooks/{topic}",
		Secrets: []string{"whsec_YW4gZXhhbXBsZSwgYW5kIG5vdCBhIHNlY3JldA=="},
	})
	if err != nil {
		panic(err)
	}
	defer publisher.Close()
	sw, err := sweeper.New(store, publisher, sweeper.Config{})
	if err != nil {
		panic(err)
	}
	if err := sw.Drain(ctx); err != nil {
		panic(err)
	}
	// Output:
	// POST /hooks/orders: one teapot
	// signed: true
}
