package suite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// FromStore has two consumers share a topic of an empty store, with no broker. Each key must keep its order
// through a retry, a quarantine and a replay, and each handler's writes must commit once, together with its
// message's removal. Tx is the transaction of the store's inbox.
func FromStore[Tx any](t *testing.T, b storetest.Backend) {
	t.Helper()
	s := &shop[Tx]{t: t, backend: b}
	first, second := s.start(), s.start()
	// A process gets its share of the keys a moment after it has started.
	for first.Stats().Handled == 0 || second.Stats().Handled == 0 {
		if s.sent.Len() > 1000 {
			t.Fatalf("one consumer has %+v, and the other %+v", first.Stats(), second.Stats())
		}
		s.add("good", numbered("key", 8)...)
		s.handled.WantInOrder(t, &s.sent)
		time.Sleep(100 * time.Millisecond)
	}

	s.add("flaky", "key1")
	s.add("poison", "key2")
	s.add("good", "key1", "key2", "key2", "key3")
	const blocked = 3
	Eventually(t, "all but the blocked key have gone on", func() bool {
		return CountParked(t, b.Store, outbox.Quarantined) == 1 && s.handled.Len() >= s.sent.Len()-blocked
	})
	// Whichever of them had the blocked key, a third process must find out for itself.
	first.Stop()
	second.Stop()
	third := s.start()
	s.add("good", "key3")
	Eventually(t, "the third process is at work", func() bool { return s.handled.Len() >= s.sent.Len()-blocked })
	s.mended.Store(true)
	ReplayQuarantine(t, b.Store)
	s.handled.WantInOrder(t, &s.sent)
	third.Stop()
	s.wantOneReceiptEach()
}

// shop adds orders to a store, and has a handler that adds a receipt for each.
type shop[Tx any] struct {
	t             *testing.T
	backend       storetest.Backend
	sent, handled Journal
	mended        atomic.Bool
	// failed has the ids of the flaky messages that have had their failure.
	failed sync.Map
}

func (s *shop[Tx]) add(messageType string, keys ...string) {
	s.t.Helper()
	var messages []outbox.Message
	for _, key := range keys {
		m := outbox.Message{ID: fmt.Sprint(s.sent.Len() + 1), Topic: "orders", Key: key, Type: messageType}
		Check(s.t, s.sent.Note(m))
		messages = append(messages, m)
	}
	Add(s.t, s.backend, messages...)
}

func (s *shop[Tx]) start() Consumer {
	store := s.backend.Store
	inbox, ok := store.(outbox.Inbox[Tx])
	if !ok {
		s.t.Fatalf("%T is no inbox of that transaction", store)
	}
	once := consumer.Once(inbox, s.addReceipt)
	c, err := consumer.New(store, consumer.FromStore(store, "orders"), consumer.Config{
		Name: "billing", Concurrency: 2, RetryDelay: 50 * time.Millisecond,
		Logger: slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Handlers: []consumer.Handler{{Handle: func(ctx context.Context, m outbox.Message) error {
			if err := once(ctx, m); err != nil {
				return err
			}
			// The consumer doesn't know yet that the handler is done, so only the transaction can have removed the message.
			pending, err := store.Lookup(ctx, outbox.LookupQuery{Topic: m.Topic, Refs: []outbox.Ref{m.Ref()}})
			if err == nil && len(pending) > 0 && m.Type == "good" {
				s.t.Errorf("message %s is still in the queue after its handler's commit", m.ID)
			}
			return s.handled.Note(m)
		}}},
	})
	Check(s.t, err)
	return Consumer{c, Start(s.t, c.Run)}
}

// addReceipt fails after its write, which must then be rolled back.
func (s *shop[Tx]) addReceipt(ctx context.Context, tx Tx, m outbox.Message) (err error) {
	receipt := outbox.Message{Topic: "receipts", Key: m.Key, Body: []byte(m.ID)}
	switch writer := s.backend.Store.(type) {
	case outbox.Writer[Tx]:
		_, err = writer.Add(ctx, tx, receipt)
	case outbox.Writer[sqlstore.Tx]: // an interface, which the inbox's *sql.Tx fits
		_, err = writer.Add(ctx, any(tx).(sqlstore.Tx), receipt)
	}
	switch {
	case err != nil:
		return err
	case m.Type == "poison" && !s.mended.Load():
		return consumer.Permanent(errors.New("no such order"))
	case m.Type == "flaky":
		if _, again := s.failed.LoadOrStore(m.ID, true); !again {
			return errors.New("not this time")
		}
	}
	return nil
}

func (s *shop[Tx]) wantOneReceiptEach() {
	var broker memory.Broker
	Drain(s.t, s.backend.Store, &broker)
	receipts := broker.Messages("receipts")
	if len(receipts) != s.sent.Len() {
		s.t.Fatalf("%d orders have %d receipts", s.sent.Len(), len(receipts))
	}
	var written Journal
	for _, m := range receipts {
		Check(s.t, written.Note(outbox.Message{Key: m.Key, ID: string(m.Body)}))
	}
	written.WantInOrder(s.t, &s.sent)
}
