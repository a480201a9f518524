package examples_test

import (
	"crypto/rand"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
)

func TestOutboxtestOnRealStores(t *testing.T) {
	for name, open := range map[string]func(*testing.T) backend{
		"PostgreSQL": postgresBackend,
		"MongoDB":    mongoBackend,
		"DynamoDB":   dynamoBackend,
		"SQLite":     func(t *testing.T) backend { return sqliteBackend(t, filepath.Join(t.TempDir(), "shop.db")) },
	} {
		t.Run(name, func(t *testing.T) {
			b, customer := open(t), rand.Text()
			box := outboxtest.New(b.store, outboxtest.Config{Filter: func(m outbox.Message) bool { return m.Key != "stranger" }})
			reminder := outbox.Message{Topic: "emails", Headers: map[string]string{"a": "b"}, Body: []byte("reminder"), DeliverAt: time.Now().Add(time.Hour)}
			messages := []outbox.Message{reminder, {Topic: "orders", Key: "stranger"}}
			for i := range 6 {
				messages = append(messages, outbox.Message{Topic: "orders", Key: customer + strconv.Itoa(i%3), Body: []byte(strconv.Itoa(i))})
			}
			suite.Check(t, b.add(messages...))

			mend := box.Fail("orders")
			wantAll(t, "while it fails", bodies(box.Deliver(t)))
			box.RequireAdded(t, reminder)
			mend()
			if got, want := bodies(box.Deliver(t)), bodies(messages[2:]); !slices.Equal(got, want) {
				t.Errorf("delivered %q, want %q", got, want)
			}
			wantAll(t, "in an hour", bodies(box.DeliverBy(t, reminder.DeliverAt)), "reminder")
			if left := outboxtest.New(b.store, outboxtest.Config{}).RequireAdded(t, outbox.Message{}); left.Key != "stranger" {
				t.Errorf("%+v is left", left)
			}
		})
	}
}

func bodies(messages []outbox.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}
