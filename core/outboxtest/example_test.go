package outboxtest_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
	"github.com/outfuse/outfuse/core/sweeper"
)

// placeOrder stands for the application's code.
func placeOrder(t *testing.T, store *memory.Store, customer string) {
	tx := store.Begin()
	_, err := store.Add(context.Background(), tx,
		outbox.Message{Topic: "orders", Key: customer, Type: "order.placed", Body: []byte("one teapot")},
		outbox.Message{Topic: "emails", Key: customer, Type: "review.wanted", DeliverAt: time.Now().Add(24 * time.Hour)},
	)
	if err != nil {
		t.Fatal(err)
	}
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
}

func Example() {
	t := new(testing.T) // in a test, its own
	store := memory.NewStore(memory.Config{})
	box := outboxtest.New(store, outboxtest.Config{})

	placeOrder(t, store, "customer-7")

	order := box.RequireAdded(t, outbox.Message{Topic: "orders", Key: "customer-7"})
	box.RequireNotAdded(t, outbox.Message{Topic: "refunds"})
	fmt.Printf("added: %s\n", order.Body)
	for _, m := range box.Deliver(t) {
		fmt.Println("delivered:", m.Type)
	}
	// Output:
	// added: one teapot
	// delivered: order.placed
}

func ExampleOutbox_DeliverBy() {
	t := new(testing.T) // in a test, its own
	store := memory.NewStore(memory.Config{})
	box := outboxtest.New(store, outboxtest.Config{})

	placeOrder(t, store, "customer-7")

	fmt.Println("today:", box.Deliver(t)[0].Type)
	fmt.Println("tomorrow:", box.DeliverBy(t, time.Now().Add(24*time.Hour))[0].Type)
	// Output:
	// today: order.placed
	// tomorrow: review.wanted
}

func ExampleOutbox_Fail() {
	t := new(testing.T) // in a test, its own
	store := memory.NewStore(memory.Config{})
	box := outboxtest.New(store, outboxtest.Config{})

	mend := box.Fail("orders")
	placeOrder(t, store, "customer-7")
	fmt.Println("while it fails:", len(box.Deliver(t)))

	mend()
	fmt.Println("once mended:", len(box.Deliver(t)))
	// Output:
	// while it fails: 0
	// once mended: 1
}

// The tests below are quoted in docs/testing-your-app.md.

func TestPlaceOrder(t *testing.T) {
	store := memory.NewStore(memory.Config{}) // or your real one
	box := outboxtest.New(store, outboxtest.Config{})

	placeOrder(t, store, "customer-7")

	box.RequireAdded(t, outbox.Message{Topic: "orders", Key: "customer-7", Type: "order.placed"})
	box.RequireNotAdded(t, outbox.Message{Topic: "refunds"})
	if delivered := box.Deliver(t); len(delivered) != 1 {
		t.Errorf("delivered %v, want the order alone", delivered)
	}
}

func TestOrdersOutlastAnOutage(t *testing.T) {
	store := memory.NewStore(memory.Config{})
	box := outboxtest.New(store, outboxtest.Config{})
	sw, err := sweeper.New(store, box.Publisher(), sweeper.Config{}) // with your own settings and hooks
	if err != nil {
		t.Fatal(err)
	}

	mend := box.Fail("orders")
	placeOrder(t, store, "customer-7")
	if err := sw.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	if state := sw.Breakers().Status(breaker.Topic("orders")).State; state != breaker.Open {
		t.Errorf("the breaker is %s, want open", state)
	}

	mend()
	if delivered := box.Deliver(t); len(delivered) != 1 {
		t.Errorf("delivered %v, want the order", delivered)
	}
}

func TestBesideOtherTests(t *testing.T) {
	store := memory.NewStore(memory.Config{})
	placeOrder(t, store, "another test's customer")

	customer := rand.Text()
	box := outboxtest.New(store, outboxtest.Config{
		Filter: func(m outbox.Message) bool { return m.Key == customer },
	})
	placeOrder(t, store, customer)
	box.RequireAdded(t, outbox.Message{Topic: "orders"})
}
