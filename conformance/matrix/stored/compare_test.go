package stored_test

import (
	"cmp"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// sameMessages compares every field, and the order within each key.
func sameMessages(t *testing.T, what string, got, want []outbox.Message) {
	t.Helper()
	ids := func(messages []outbox.Message) (ids []string) {
		slices.SortStableFunc(messages, func(a, b outbox.Message) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Key, b.Key))
		})
		for _, m := range messages {
			ids = append(ids, m.ID)
		}
		return ids
	}
	if got, want := ids(got), ids(want); !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %.20q\nwant %.20q", what, got, want)
	}
	for i := range want {
		same(t, what, canonical(got[i]), want[i])
	}
}

// canonical removes the differences that a store is free to make.
func canonical(m outbox.Message) outbox.Message {
	m.CreatedAt, m.DeliverAt = m.CreatedAt.UTC(), m.DeliverAt.UTC()
	if m.ID == plain().ID {
		m.CreatedAt = time.Time{} // it is drawn
	}
	if len(m.Body) == 0 {
		m.Body = nil
	}
	if len(m.Headers) == 0 {
		m.Headers = nil
	}
	return m
}
