package kafka_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/outfuse/outfuse/conformance/sourcetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/kafka"
)

// groupTimeout is both the session's and a rebalance's, which Java calls the poll limit.
const groupTimeout = 2 * time.Second

func TestSourceConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, func(t *testing.T) sourcetest.Harness { return newSourceHarness(t, shortTimeouts()...) })
}

type sourceHarness struct {
	harness
	direct  *kafka.Publisher
	options []kgo.Opt
}

func newSourceHarness(t *testing.T, options ...kgo.Opt) sourceHarness {
	h := newHarness(t, kfake.GroupMinSessionTimeout(groupTimeout))
	return sourceHarness{h, h.publisher(), append(options, h.viaProxies())}
}

func shortTimeouts() []kgo.Opt {
	return []kgo.Opt{kgo.SessionTimeout(groupTimeout), kgo.RebalanceTimeout(groupTimeout)}
}

func (h sourceHarness) Publisher() outbox.Publisher { return h.direct }

func (h sourceHarness) NewSource(topic string) outbox.Source { return h.source(topic, h.options...) }

func (sourceHarness) Deadline() time.Duration { return groupTimeout }

func (h sourceHarness) SendPlain(topic string, body []byte, headers map[string]string) {
	args := []string{"-P", "-t", topic}
	for name, value := range headers {
		args = append(args, "-H", name+"="+value)
	}
	h.kcat.Run(string(body), args...)
}

// source is that of a group which has the topic's name.
func (s site) source(topic string, options ...kgo.Opt) *kafka.Source {
	s.t.Helper()
	source, err := kafka.NewSource(kafka.SourceConfig{Brokers: s.brokers, Topic: topic, Group: topic, Options: slices.Concat([]kgo.Opt{
		kgo.HeartbeatInterval(briefly), kgo.FetchMaxWait(briefly), kgo.MetadataMinAge(briefly),
	}, options)})
	check(s.t, err)
	return source
}

// committed returns the offsets of the group that has the topic's name, with -1 for none.
func (s site) committed(topic string, partitions ...int32) (offsets []int64) {
	s.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...))
	check(s.t, err)
	defer client.Close()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = topic, []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
	resp, err := req.RequestWith(s.t.Context(), client)
	check(s.t, err)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, p.Offset)
		}
	}
	return offsets
}

// reader is a subscription that is extended only when the test says so.
type reader struct {
	outbox.Subscription
	t      *testing.T
	closed bool
}

func subscribe(t *testing.T, source outbox.Source) *reader {
	t.Helper()
	sub, err := source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: 100})
	check(t, err)
	r := &reader{Subscription: sub, t: t}
	t.Cleanup(func() { _ = r.leave() }) // tests that depend on it check it
	return r
}

func (r *reader) leave() error {
	if r.closed {
		return nil
	}
	r.closed = true
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return r.Close(ctx)
}

func (r *reader) receive(limit int) ([]outbox.Delivery, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	return r.Receive(ctx, limit)
}

func (r *reader) take(n int) (all []outbox.Delivery) {
	r.t.Helper()
	for len(all) < n {
		got, err := r.receive(n - len(all))
		check(r.t, err)
		all = append(all, got...)
	}
	return all
}

func (r *reader) ack(deliveries ...outbox.Delivery) {
	r.t.Helper()
	var receipts []outbox.Receipt
	for _, d := range deliveries {
		receipts = append(receipts, d.Receipt)
	}
	check(r.t, r.Ack(r.t.Context(), receipts))
}

func isLost(d outbox.Delivery) bool {
	select {
	case <-d.Lost:
		return true
	default:
		return false
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A producer chooses its records' timestamps, so going back by time could skip records that are new.
func TestAfterABrokerLosesRecordsThePartitionIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	h := newSourceHarness(t)
	topic := h.topic(1)
	producer, err := kgo.NewClient(kgo.SeedBrokers(h.brokers...))
	check(t, err)
	defer producer.Close()
	for _, age := range []time.Duration{2 * time.Hour, 0} {
		check(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(age.String()), Timestamp: time.Now().Add(-age)}).FirstErr())
	}
	sub, err := h.NewSource(topic).Subscribe(t.Context(), outbox.SubscribeRequest{Window: 10})
	check(t, err)
	defer sub.Close(t.Context())
	next := func() string {
		for t.Context().Err() == nil {
			if got, _ := sub.Receive(t.Context(), 1); len(got) > 0 { // the loss itself is reported as an error
				check(t, sub.Ack(t.Context(), []outbox.Receipt{got[0].Receipt}))
				return string(got[0].Body)
			}
		}
		return ""
	}
	next()
	next()
	h.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange})
	if got := next(); got != "2h0m0s" {
		t.Errorf("it went on at the record of age %s", got)
	}
}
