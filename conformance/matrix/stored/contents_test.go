package stored_test

import (
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// This file is what every fixture holds, and so is as frozen as they are. Each time in it is long
// past or centuries away, so that the tests mean the same whenever they run.

const (
	heldTopic = "orders"
	// twinTopic would be the held one, if a collation ignored case and trailing spaces.
	twinTopic    = "Orders "
	blockedTopic = "emails"
	subscription = "billing"
	orderedKey   = "customer-7"
	operator     = "zoë"
	// awkward has what the dumps, the drivers and JSON each have to escape.
	awkward = "it's \"thé\" 🫖 C:\\new\t100%_ <&>\r\n\u2028;"
)

func past(minute int) time.Time   { return time.Date(2020, 2, 29, 23, minute, 58, 123e6, time.UTC) }
func future(minute int) time.Time { return time.Date(2999, 12, 31, 23, minute, 58, 987e6, time.UTC) }

// full returns a message with every field set but DeliverAt.
func full(topic, key, id string) outbox.Message {
	return outbox.Message{
		Topic: topic, Key: key, ID: id, Type: "order.paid", ContentType: "application/json; charset=utf-8", CreatedAt: past(1),
		Headers: map[string]string{"Tenant": awkward, "tenant": "007", "$a.b": `{"n": 1}`, "empty": ""},
		Body:    []byte(`{"id": "` + id + `",  "total": 19.50}` + "\x00\xff\r\n"),
	}
}

func at(deliverAt time.Time, m outbox.Message) outbox.Message {
	m.DeliverAt = deliverAt
	return m
}

// held is pending on the held topic. Its ids and creation times run against its order.
func held() []outbox.Message {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	longest := strings.Repeat("é", 127) + "!"
	return []outbox.Message{
		{Topic: heldTopic, Key: orderedKey, ID: "c-first", CreatedAt: past(3), Body: everyByte},
		{Topic: heldTopic, Key: orderedKey, ID: "b-second", CreatedAt: past(2)},
		full(heldTopic, orderedKey, "a-third"),
		full(heldTopic, "", "no-key"),
		{Topic: heldTopic, Key: longest, ID: longest, Type: longest, ContentType: longest, CreatedAt: past(4), Body: []byte(awkward)},
	}
}

// unseen is scheduled, but no sweeper has moved it to the shelf.
func unseen() outbox.Message { return at(future(1), full(heldTopic, "later", "unseen")) }

func twin() outbox.Message { return full(twinTopic, awkward, "twin") }

// blocked is a message that kept failing, and the next of its key.
func blocked() []outbox.Message {
	return []outbox.Message{full(blockedTopic, "k", "failing"), full(blockedTopic, "k", "behind")}
}

// plain has only what the public INSERT needs, and an id.
func plain() outbox.Message { return outbox.Message{Topic: "plain", ID: "inserted"} }

const insertPlain = "INSERT INTO outfuse_messages (topic, id) VALUES ('plain', 'inserted')"

// shelf is the messages on the shelf, by what is to become of them.
type shelf struct {
	scheduled, overdue, dead, retained, outlived outbox.Shelved
	// These are the consumer's.
	retried, skipped, quarantined outbox.Shelved
}

func newShelf() shelf {
	put := func(shelfID string, l outbox.Label, m outbox.Message) outbox.Shelved {
		l.ShelvedAt = past(10)
		return outbox.Shelved{Slot: outbox.Slot{ShelfID: "01709334-0000-7000-8000-00000000000" + shelfID, Version: 1}, Label: l, Message: m}
	}
	failed := outbox.Label{Subscription: subscription, State: outbox.Dead, Due: past(30), Attempts: 1, Reason: outbox.ReasonFailed, LastError: "HTTP 500"}
	s := shelf{
		scheduled: put("1", outbox.Label{State: outbox.Scheduled, Due: future(2)}, at(future(2), full("reminders", "k", "scheduled"))),
		overdue:   put("2", outbox.Label{State: outbox.Scheduled, Due: past(20)}, at(past(20), full("reminders", "k", "overdue"))),
		dead:      put("3", outbox.Label{State: outbox.Dead, Attempts: 20, Reason: outbox.ReasonExhausted, LastError: awkward}, full(heldTopic, orderedKey, "dead")),
		retained:  put("4", outbox.Label{State: outbox.Dispatched, Due: future(3)}, full(heldTopic, orderedKey, "retained")),
		outlived:  put("5", outbox.Label{State: outbox.Dispatched, Due: past(40)}, outbox.Message{Topic: heldTopic, ID: "outlived", CreatedAt: past(5)}),
		retried:   put("6", failed, full("invoices", "a", "retried")),
		skipped:   put("7", failed, full("invoices", "b", "skipped")),
		quarantined: put("8", outbox.Label{Subscription: subscription, State: outbox.Quarantined, Attempts: 3, Reason: outbox.ReasonPermanent, LastError: awkward},
			full("invoices", "c", "quarantined")),
	}
	s.quarantined.Version = 2 // it was a dead letter first
	return s
}

func (s shelf) all() []outbox.Shelved {
	return []outbox.Shelved{s.scheduled, s.overdue, s.dead, s.retained, s.outlived, s.retried, s.skipped, s.quarantined}
}

func handled() outbox.InboxEntry {
	return outbox.InboxEntry{Subscription: subscription, ID: awkward, Expires: future(4)}
}

// orders are an operator's, in the order given.
func orders() []breaker.Status {
	return []breaker.Status{
		{Name: breaker.Topic(heldTopic), State: breaker.Held, Cause: "the café's \"move\""},
		{Name: breaker.Subscription(subscription), State: breaker.Held, Cause: "audit"},
		{Name: breaker.Dependency("payments/eu"), State: breaker.Open, Cause: "maintenance"},
	}
}
