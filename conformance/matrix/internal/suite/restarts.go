package suite

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// ConsumerRestarts stops a healthy consumer again and again while one key's messages wait behind a
// slow first one. Each stop gives them all back, so pass more restarts than the broker's delivery limit.
func ConsumerRestarts(t *testing.T, h sourcetest.Harness, restarts int) {
	const messages = 8
	store, topic := memory.NewStore(memory.Config{}), "restarts"+strings.ToLower(rand.Text())
	h.Create(topic)
	for i := range messages {
		m := outbox.Message{ID: strconv.Itoa(i), Topic: topic, Key: "one", Body: []byte("body"), CreatedAt: time.Now()}
		r := h.Publisher().Publish(t.Context(), outbox.Batch{Topic: topic, Entries: []outbox.Entry{{Position: int64(i + 1), Message: m}}})[0]
		Check(t, r.Err)
	}
	start := func(handle consumer.HandlerFunc) (stop func()) {
		c, err := consumer.New(store, h.NewSource(topic), consumer.Config{
			Name: "receipts", Handlers: []consumer.Handler{{Handle: handle}},
			RetryDelay: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		})
		Check(t, err)
		return Start(t, c.Run)
	}

	for i := range restarts {
		began, stopping := make(chan struct{}, messages), make(chan struct{})
		stop := start(func(context.Context, outbox.Message) error {
			began <- struct{}{}
			<-stopping
			return consumer.RetryAfter(time.Millisecond)
		})
		select {
		case <-began:
		case <-time.After(time.Minute):
			t.Fatalf("after %d restarts, no message is left", i)
		}
		time.AfterFunc(50*time.Millisecond, func() { close(stopping) })
		stop()
	}

	var handled sync.Map
	start(func(_ context.Context, m outbox.Message) error {
		handled.Store(m.ID, true)
		return nil
	})
	for i := range messages {
		Eventually(t, "message "+strconv.Itoa(i)+" is handled", func() bool {
			_, ok := handled.Load(strconv.Itoa(i))
			return ok
		})
	}
}
