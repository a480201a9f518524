package outboxtest_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
	"github.com/outfuse/outfuse/core/sweeper"
)

func newBox(cfg outboxtest.Config) (*memory.Store, *outboxtest.Outbox) {
	store := memory.NewStore(memory.Config{})
	return store, outboxtest.New(store, cfg)
}

func message(topic, key, body string) outbox.Message {
	return outbox.Message{Topic: topic, Key: key, Body: []byte(body)}
}

func add(t *testing.T, store *memory.Store, messages ...outbox.Message) {
	t.Helper()
	check(t, commit(store, messages...))
}

func commit(store *memory.Store, messages ...outbox.Message) error {
	tx := store.Begin()
	if _, err := store.Add(context.Background(), tx, messages...); err != nil {
		return err
	}
	return tx.Commit()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantBodies(t *testing.T, messages []outbox.Message, want ...string) {
	t.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d bodies %.20q, want %d: %.20q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func newSweeper(t *testing.T, store outbox.Store, to outbox.Publisher, cfg sweeper.Config) *sweeper.Sweeper {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := sweeper.New(store, to, cfg)
	check(t, err)
	return s
}

// spy is a test whose failure is an observation.
type spy struct {
	testing.TB
	failure, log string
}

func (s *spy) Fatalf(format string, args ...any) {
	s.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (s *spy) Logf(format string, args ...any) { s.log += fmt.Sprintf(format, args...) + "\n" }

func watch(t *testing.T, f func(testing.TB)) *spy {
	s, done := &spy{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		f(s)
	}()
	<-done
	return s
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}
