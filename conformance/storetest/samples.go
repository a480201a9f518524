package storetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// topic is where messages go unless a case is about topics.
const topic = "orders"

// at returns a fixed time in the past, plus some milliseconds.
func at(ms int) time.Time {
	return time.Date(1999, time.March, 4, 5, 6, 7, 0, time.UTC).Add(time.Duration(ms) * time.Millisecond)
}

func message(key, id string) outbox.Message {
	return outbox.Message{Topic: topic, Key: key, ID: id, Body: []byte("body"), CreatedAt: at(0)}
}

// fullMessage sets every field.
func fullMessage(id string) outbox.Message {
	return outbox.Message{
		ID: id, Topic: topic, Key: "customer-7", Type: "order.paid", ContentType: "application/json",
		Headers:   map[string]string{"trace": "00-4bf9", "tenant": "north"},
		Body:      []byte(`{"total": 12.50, "currency":"EUR"}`),
		CreatedAt: at(123), DeliverAt: at(456),
	}
}

// series returns n messages of one key. They share a creation time and their ids fall, so that
// neither can stand in for the order of adding.
func series(key string, n int) []outbox.Message {
	return repeat(n, func(i int) outbox.Message { return message(key, fmt.Sprintf("%s-%05d", key, n-i)) })
}

// interleaved returns n messages for each of some keys, taking the keys in turn.
func interleaved(prefix string, keys, n int) []outbox.Message {
	byKey := repeat(keys, func(k int) []outbox.Message { return series(fmt.Sprint(prefix, k), n) })
	return repeat(keys*n, func(i int) outbox.Message { return byKey[i%keys][i/keys] })
}

func onTopic(topic string, messages ...outbox.Message) []outbox.Message {
	return each(messages, func(m outbox.Message) outbox.Message {
		m.Topic = topic
		return m
	})
}

// noise returns bytes that don't compress.
func noise(n int) []byte {
	// One block is enough, and is far quicker under the race detector.
	random, data := seeded(n), make([]byte, n)
	block := repeat(min(n, 100_003), func(int) byte { return byte(random.Uint32()) })
	for filled := 0; filled < n; {
		filled += copy(data[filled:], block)
	}
	return data
}

func deadLabel() outbox.Label {
	return outbox.Label{State: outbox.Dead, ShelvedAt: at(1000), Reason: outbox.ReasonRefused}
}

// fullLabel sets every field, each to something else than deadLabel does.
func fullLabel() outbox.Label {
	return outbox.Label{
		Subscription: "billing", State: outbox.Quarantined, ShelvedAt: at(2001), Due: at(3002),
		Attempts: 70_000, Reason: outbox.ReasonExhausted, LastError: strings.Repeat("'😀\\\"\n", 128),
	}
}

func firstSlot(shelfID string) outbox.Slot { return outbox.Slot{ShelfID: shelfID, Version: 1} }

// letter returns a dead letter, whose message has the same id as its slot.
func letter(id string) outbox.Shelved {
	return outbox.Shelved{Slot: firstSlot(id), Label: deadLabel(), Message: message("k", id)}
}

// toShelf returns the move that makes e a dead letter under its own id.
func toShelf(e outbox.Entry) outbox.Move {
	return outbox.Move{Handle: e.Handle(), ShelfID: e.ID, Label: deadLabel()}
}

func newRecord(name string, version int64) outbox.Record {
	return outbox.Record{Name: name, Value: fmt.Appendf(nil, "value %d", version), Version: version}
}

// awkwardText returns distinct strings that databases are apt to confuse or to interpret.
func awkwardText() []string {
	return []string{
		"a", "A", "a ", " a", "\u00e1", "a\u0301", "a\n", // equal under some collations
		"%", "_", "a%", "[a]", ".*", // patterns
		"'", `"`, `\`, `\\`, "a,b", "{a}", "NULL", // quoting and array literals
		"?", "$1", "a#b", "a/b", // placeholders and separators
		"😀", "😁", "\uff5e", // sorted otherwise in UTF-16
		"1", "01", "1.0", "10", "9", // equal, or sorted otherwise, as numbers
	}
}

// awkwardNames adds names of the greatest length, which differ only in their last byte.
func awkwardNames() []string {
	long := strings.Repeat("é", outbox.MaxNameBytes/2)
	return append(awkwardText(), long+"1", long+"2", strings.Repeat("x", outbox.MaxNameBytes))
}
