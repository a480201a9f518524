package aws_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers/awsserver"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/aws/sqs"
)

// subscribe returns a subscription that is never extended.
func (s *site) subscribe(queue sqs.Queue) outbox.Subscription {
	s.t.Helper()
	sub, err := newSource(s.t, s.PollingEndpoint(), queue, patience).Subscribe(s.t.Context(), outbox.SubscribeRequest{Window: 10})
	check(s.t, err)
	return sub
}

// next takes one message, and acknowledges it unless it is to be given back.
func (s *site) next(name string, giveBack bool) outbox.Delivery {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	sub := s.subscribe(sqs.Queue{Name: name})
	got, err := sub.Receive(ctx, 1)
	check(s.t, err)
	if !giveBack {
		check(s.t, sub.Ack(ctx, []outbox.Receipt{got[0].Receipt}))
	}
	check(s.t, sub.Close(ctx))
	return got[0]
}

func TestASourceReadsWhatEachServiceWrites(t *testing.T) {
	onEachService(t, func(t *testing.T, s *site) {
		name := s.created(".fifo")
		many := map[string]string{"a b": "1&2", "outfuse-dead-reason": "circuit open", "outfuse-headers": "x=y", "empty": ""}
		for i := range 10 {
			many[fmt.Sprint("h", i)] = " padded"
		}
		for _, m := range []outbox.Message{
			{Key: "two words", Type: "order.paid", ContentType: "a/b", Headers: many, Body: []byte{0, 0xFF}},
			{Headers: map[string]string{"outfuse-encoding": "base64"}},
		} {
			b := s.batch(name, 1)
			m.ID, m.Topic = b.Entries[0].ID, name
			b.Entries[0].Message = m
			wantAll(t, s.publish(s.publisher(nil), b), outbox.Confirmed, "")
			got := s.next(name, false)
			if got.Ref() != m.Ref() || got.Type != m.Type || got.ContentType != m.ContentType ||
				string(got.Body) != string(m.Body) || !maps.Equal(got.Headers, m.Headers) {
				t.Errorf("got %+v, want %+v", got.Message, m)
			}
		}
	})
}

func TestAPlainMessageHasItsGroupAsKeyAndIsCounted(t *testing.T) {
	s := newSite(t, "sqs")
	name := s.created(".fifo")
	s.Send(name, awsserver.Delivery{Body: "plain", GroupID: "order-7"})
	first := s.next(name, true)
	again := s.next(name, false)
	if first.ID == "" || again.ID != first.ID || again.Key != "order-7" || again.Topic != name || again.CreatedAt.IsZero() ||
		first.Redeliveries != 0 || again.Redeliveries != 1 {
		t.Errorf("got %+v, and then %+v", first, again)
	}
}

func TestAMalformedEncodingIsPassedOn(t *testing.T) {
	s := newSite(t, "sqs")
	name := s.created("")
	for _, attributes := range []map[string]string{
		{"outfuse-encoding": "base64", "outfuse-headers": "a=%zz"},
		{"outfuse-encoding": "empty", "outfuse-headers": "just words"},
		{"outfuse-encoding": "gzip", "outfuse-headers": "a=1&a=2", "note": `%"%zz"`},
	} {
		s.Send(name, awsserver.Delivery{Body: "not encoded!", Attributes: attributes})
		if got := s.next(name, false); string(got.Body) != "not encoded!" || !maps.Equal(got.Headers, attributes) {
			t.Errorf("got %q with %q, want it unchanged with %q", got.Body, got.Headers, attributes)
		}
	}
}

func TestADeletedQueueEndsItsSubscription(t *testing.T) {
	s, name := newSite(t, "sqs"), "deleted"+outbox.NewID()
	s.Create(name)
	sub := s.subscribe(sqs.Queue{URL: s.Address(name)})
	s.Delete(name)
	if _, err := sub.Receive(t.Context(), 1); !errors.Is(err, outbox.ErrEnded) {
		t.Errorf("got %v", err)
	}
	check(t, sub.Close(t.Context()))
}
