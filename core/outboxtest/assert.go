package outboxtest

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Added returns the committed messages that match want: pending, scheduled, dead or retained ones,
// and those that this Outbox has delivered. They come by topic and then in the order added, except
// that those which a delivery has set aside, as scheduled or dead, come last.
//
// A field of want at its zero value matches anything. Headers match if they include want's, and times
// to the millisecond. On DynamoDB, name the topic: the list of all of them can lag.
func (o *Outbox) Added(tb testing.TB, want outbox.Message) []outbox.Message {
	tb.Helper()
	var messages []outbox.Message
	for _, s := range o.find(tb, want) {
		messages = append(messages, s.Message)
	}
	return messages
}

// RequireAdded ends the test unless exactly one message matches want, as in [Outbox.Added].
// It returns that message.
func (o *Outbox) RequireAdded(tb testing.TB, want outbox.Message) outbox.Message {
	tb.Helper()
	switch found := o.find(tb, want); len(found) {
	case 1:
		return found[0].Message
	case 0:
		tb.Fatalf("outboxtest: no message matches %s\n%s", describe(want), contents(o.look(tb, ""), want))
	default:
		tb.Fatalf("outboxtest: want one message that matches %s, but found %d:%s", describe(want), len(found), list(found, want))
	}
	return outbox.Message{}
}

// RequireNotAdded ends the test if any message matches want, as in [Outbox.Added].
func (o *Outbox) RequireNotAdded(tb testing.TB, want outbox.Message) {
	tb.Helper()
	if found := o.find(tb, want); len(found) > 0 {
		tb.Fatalf("outboxtest: want no message that matches %s, but found %d:%s", describe(want), len(found), list(found, want))
	}
}

func (o *Outbox) find(tb testing.TB, want outbox.Message) (found []sighting) {
	tb.Helper()
	for _, s := range o.look(tb, want.Topic) {
		if len(differences(s.Message, want)) == 0 {
			found = append(found, s)
		}
	}
	return found
}

func (o *Outbox) look(tb testing.TB, topic string) []sighting {
	tb.Helper()
	// Not the test's context, which has ended by the time that its cleanups run.
	all, err := o.survey(context.Background(), topic)
	if err != nil {
		tb.Fatalf("outboxtest: %v", err)
	}
	return all
}

// differences names the fields in which got fails to match want.
func differences(got, want outbox.Message) (names []string) {
	for _, field := range []struct {
		name    string
		matches bool
	}{
		{"ID", want.ID == "" || got.ID == want.ID},
		{"Topic", want.Topic == "" || got.Topic == want.Topic},
		{"Key", want.Key == "" || got.Key == want.Key},
		{"Type", want.Type == "" || got.Type == want.Type},
		{"ContentType", want.ContentType == "" || got.ContentType == want.ContentType},
		{"Headers", includes(got.Headers, want.Headers)},
		{"Body", want.Body == nil || bytes.Equal(got.Body, want.Body)},
		{"CreatedAt", isAt(got.CreatedAt, want.CreatedAt)},
		{"DeliverAt", isAt(got.DeliverAt, want.DeliverAt)},
	} {
		if !field.matches {
			names = append(names, field.name)
		}
	}
	return names
}

func includes(got, want map[string]string) bool {
	for name, value := range want {
		if found, ok := got[name]; !ok || found != value {
			return false
		}
	}
	return true
}

// isAt allows for a store that rounds, up or down.
func isAt(got, want time.Time) bool { return want.IsZero() || got.Sub(want).Abs() < time.Millisecond }
