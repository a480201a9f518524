package outbox_test

import (
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

func TestSizeIsBytesOfBodyAndHeaders(t *testing.T) {
	m := outbox.Message{Topic: "not counted", Body: []byte("12345"), Headers: map[string]string{"a": "é", "bc": ""}}
	if got := m.Size(); got != 10 {
		t.Errorf("Size is %d, want 10", got)
	}
}

func entry(topic, id string, position int64) outbox.Entry {
	return outbox.Entry{Message: outbox.Message{Topic: topic, ID: id}, Position: position}
}

// Sweepers of different releases retry each other's messages, so the token must never change.
func TestDedupTokenIsTheSameOnEveryRetry(t *testing.T) {
	const want = "663f38375ad7f682d9d7618ff3642984"
	e := entry("orders", "id-1", 42)
	e.QueuedAt, e.Headers = time.Now(), map[string]string{"trace": "4bf9"}
	if got := e.DedupToken(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDedupTokenDiffersByTopicIDAndPosition(t *testing.T) {
	seen := make(map[string]outbox.Entry)
	for _, e := range []outbox.Entry{
		entry("a", "b1", 1), entry("x", "b1", 1), entry("a", "x1", 1), entry("a", "b1", 2),
		entry("ab", "1", 1), entry("a", "b", 11), // the first, cut in other places
	} {
		if other, ok := seen[e.DedupToken()]; ok {
			t.Errorf("%+v and %+v share a token", e, other)
		}
		seen[e.DedupToken()] = e
	}
}

func TestNewIDsAreRisingUUIDv7s(t *testing.T) {
	const length, versionAt = 36, 14
	previous := ""
	for range 10_000 {
		id := outbox.NewID()
		if len(id) != length || id[versionAt] != '7' || id <= previous {
			t.Fatalf("got %q after %q", id, previous)
		}
		previous = id
	}
}
