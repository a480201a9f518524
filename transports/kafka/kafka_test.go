package kafka_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/kafka"
)

var errOffline = errors.New("offline")

// offline returns a configuration whose every dial fails.
func offline(options ...kgo.Opt) kafka.Config {
	dial := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errOffline })
	return kafka.Config{Brokers: []string{"broker.invalid:9092"}, Options: append(options, dial)}
}

type clientHook struct{}

func (clientHook) OnNewClient(*kgo.Client) {}

func TestNewRefusesWhatWouldBreakAPromise(t *testing.T) {
	badSource := offline()
	badSource.CloudEvents.Source = "two words"
	for _, c := range []struct {
		want string
		cfg  kafka.Config
	}{
		{"at least one broker", kafka.Config{}},
		{"at least one broker", kafka.Config{Brokers: []string{""}}},
		{"CloudEvents source", badSource},
		{"acks=all", offline(kgo.RequiredAcks(kgo.LeaderAck()))},
		{"RequiredAcks", offline(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())},
		{"RequiredAcks", offline(kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())},
		{"TransactionalID", offline(kgo.TransactionalID("tx"))},
		{"ManualFlushing", offline(kgo.ManualFlushing())},
		{"DefaultProduceTopicAlways", offline(kgo.DefaultProduceTopic("t"), kgo.DefaultProduceTopicAlways())},
		{"SeedBrokers", offline(kgo.SeedBrokers("other.invalid:9092"))},
		{"consume", offline(kgo.ConsumeTopics("t"))},
		{"consume", offline(kgo.ConsumerGroup("g"))},
		{"consume", offline(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset()}}))},
		{"RecordPartitioner", offline(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))},
		{"RecordPartitioner", offline(kgo.RecordPartitioner(kgo.UniformBytesPartitioner(1, true, true, nil)))},
		{"HookNewClient", offline(kgo.WithHooks(clientHook{}))},
	} {
		if _, err := kafka.New(c.cfg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestWhatIsKnownWithoutABroker(t *testing.T) {
	p, err := kafka.New(offline(kgo.ProducerBatchMaxBytes(1000)))
	if err != nil {
		t.Fatal(err)
	}
	want := func(m outbox.Message, outcome outbox.Outcome, text string) {
		t.Helper()
		got := p.Publish(t.Context(), outbox.Batch{Topic: m.Topic, Entries: []outbox.Entry{{Message: m}}})[0]
		if got.Outcome != outcome || !strings.Contains(got.Err.Error(), text) {
			t.Errorf("got %v (%v), want %v with %q", got.Outcome, got.Err, outcome, text)
		}
	}
	for _, topic := range []string{"", ".", "..", "a b", "a/b", "café", strings.Repeat("x", 250)} {
		want(outbox.Message{Topic: topic}, outbox.Faulted, "can't name a topic")
	}
	want(outbox.Message{Topic: "A.b_c-1"}, outbox.Faulted, errOffline.Error())
	want(outbox.Message{Topic: "t", Body: make([]byte, 1000)}, outbox.Unsendable, "the client's limit of 1000")
	want(outbox.Message{Topic: "t", Headers: map[string]string{"outfuse-id": "x"}}, outbox.Unsendable, "reserved")
	want(outbox.Message{Topic: "t", Headers: map[string]string{"outfuse-type": "x"}}, outbox.Unsendable, "reserved")
	want(outbox.Message{Topic: "t", ContentType: "a/b", Headers: map[string]string{"content-type": "c/d"}}, outbox.Unsendable, "content type")
	want(outbox.Message{Topic: "t", ContentType: "a/b", Headers: map[string]string{"content-type": "a/b"}}, outbox.Faulted, errOffline.Error())

	if err := errors.Join(p.Close(), p.Close()); err != nil {
		t.Error(err)
	}
	want(outbox.Message{Topic: "t"}, outbox.Faulted, "closed")
}
