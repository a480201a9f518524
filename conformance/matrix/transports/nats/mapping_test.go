package nats_test

import (
	"reflect"
	"testing"
	"time"

	cejetstream "github.com/cloudevents/sdk-go/protocol/nats_jetstream/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/nats"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestAPlainClientReadsEveryField(t *testing.T) {
	t.Parallel()
	s := natsserver.New(t)
	c := s.Client()
	c.Configure(jetstream.StreamConfig{Name: "shop", Subjects: []string{"shop.>"}})
	b := batch("shop.café.5*$", "{}")
	e := &b.Entries[0]
	e.ID, e.Key, e.Type, e.ContentType = "m1", " k", "order.paid", "application/json"
	e.Headers = map[string]string{"Note": "a\r\nb", "note": "", "Status": "paid", "traceparent": traceparent, "content-type": e.ContentType}
	newPublisher(t, s.URL).want("C", "", b)

	want := &natsgo.Msg{Subject: b.Topic, Data: e.Body, Header: natsgo.Header{
		"Nats-Msg-Id": {e.DedupToken()}, "outfuse-id": {"m1"}, "outfuse-key": {`%" k"`}, "outfuse-type": {"order.paid"},
		"content-type": {"application/json"}, "Note": {`%"a%0d%0ab"`}, "note": {""}, "Status": {"paid"}, "traceparent": {traceparent},
	}}
	if got := c.Read("shop")[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestHeadersThatOthersWouldActOnAreUnsendable(t *testing.T) {
	t.Parallel()
	s := natsserver.New(t)
	c, p := s.Client(), newPublisher(t, s.URL)
	c.Configure(jetstream.StreamConfig{Name: "a", AllowRollup: true})
	names := []string{"Nats-Rollup", "Nats-Msg-Id", "nats-ttl", "outfuse-id", "outfuse-type", "content-type", "Status"}
	for _, name := range names {
		b := batch("a", "before", "", "after")
		b.Entries[1].Headers = map[string]string{name: "all"}
		p.want("CUC", name, b)
	}
	if got := len(c.Read("a")); got != 2*len(names) {
		t.Errorf("the stream holds %d messages", got)
	}
	p.wantOneConnection()
}

func TestTheCloudEventsSDKReadsAnEvent(t *testing.T) {
	t.Parallel()
	s := natsserver.New(t)
	c := s.Client()
	c.Create("orders")
	b := batch("orders", `{"n":1}`, "bad", "bare")
	e := &b.Entries[0]
	e.Key, e.Type, e.ContentType, e.CreatedAt = "k1", "order.paid", "application/json", time.Unix(1_700_000_000, 5)
	e.Headers = map[string]string{"ce-subject": "order-7"}
	b.Entries[1].Headers = map[string]string{"ce-id": "other"}
	b.Entries[2].Key = "café 1"
	configured(t, nats.Config{URL: s.URL, CloudEvents: outbox.CloudEvents{Source: "/shop"}}).want("CUC", "ce-id", b)

	stored := c.Read("orders")
	event, err := binding.ToEvent(t.Context(), cejetstream.NewMessage(stored[0]))
	suite.Check(t, err)
	suite.Check(t, event.Validate())
	if event.ID() != e.ID || event.Source() != "/shop" || event.Type() != e.Type || event.Subject() != "order-7" || !event.Time().Equal(e.CreatedAt) ||
		event.DataContentType() != e.ContentType || event.Extensions()["partitionkey"] != "k1" || string(event.Data()) != `{"n":1}` {
		t.Errorf("got %v", event)
	}
	// The SDK would make do with content-type, and does not decode values.
	if stored[0].Header.Get("ce-datacontenttype") != e.ContentType || stored[1].Header.Get("ce-partitionkey") != "caf%C3%A9%201" {
		t.Errorf("the headers are %v and %v", stored[0].Header, stored[1].Header)
	}
}
