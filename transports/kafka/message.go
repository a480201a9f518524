package kafka

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

const (
	maxTopicLength  = 249
	topicCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
)

func binding() transportkit.Binding { return transportkit.Binding{Prefix: "ce_"} }

func checkTopic(topic string) error {
	if topic == "" || topic == "." || topic == ".." || len(topic) > maxTopicLength || strings.Trim(topic, topicCharacters) != "" {
		return fmt.Errorf("%.64q can't name a topic: use up to %d letters, digits, dots, underscores and hyphens", topic, maxTopicLength)
	}
	return nil
}

// newRecord maps m to a record that shares its body. After an error, m is unsendable.
func newRecord(m outbox.Message, events transportkit.Events, limit int) (*kgo.Record, error) {
	m, err := events.Wrap(m)
	if err != nil {
		return nil, err
	}
	record := &kgo.Record{Topic: m.Topic, Value: m.Body}
	if m.Key != "" {
		record.Key = []byte(m.Key)
	}
	if record.Headers, err = headersOf(m); err != nil {
		return nil, err
	}
	if size := batchSize(record); size > limit {
		return nil, fmt.Errorf("the message needs a record batch of %d bytes, over the client's limit of %d", size, limit)
	}
	return record, nil
}

func headersOf(m outbox.Message) ([]kgo.RecordHeader, error) {
	headers := make([]kgo.RecordHeader, 0, len(m.Headers)+3)
	add := func(name, value string) { headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)}) }

	add(transportkit.HeaderID, m.ID)
	if m.Type != "" {
		add(transportkit.HeaderType, m.Type)
	}
	if m.ContentType != "" {
		add(transportkit.HeaderContentType, m.ContentType)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		switch {
		case name == transportkit.HeaderID || name == transportkit.HeaderType:
			return nil, fmt.Errorf("header %q is reserved", name)
		case name == transportkit.HeaderContentType && m.ContentType != "":
			if m.Headers[name] == m.ContentType {
				continue
			}
			return nil, fmt.Errorf("header %q differs from the message's content type", name)
		}
		add(name, m.Headers[name])
	}
	return headers, nil
}

// messageOf undoes [newRecord], and reads any other producer's record. Of headers with one name,
// the last counts.
func messageOf(r *kgo.Record) outbox.Message {
	// A body that is held for long must not keep its whole fetch in memory.
	m := outbox.Message{Topic: r.Topic, Key: string(r.Key), Body: bytes.Clone(r.Value), CreatedAt: r.Timestamp}
	for _, h := range r.Headers {
		switch value := string(h.Value); h.Key {
		case transportkit.HeaderID:
			m.ID = value
		case transportkit.HeaderType:
			m.Type = value
		case transportkit.HeaderContentType:
			m.ContentType = value
		default:
			if m.Headers == nil {
				m.Headers = make(map[string]string, len(r.Headers))
			}
			m.Headers[h.Key] = value
		}
	}
	binding().Unwrap(&m)
	if m.ID == "" {
		// A topic that is made again repeats its offsets, which an inbox would drop.
		m.ID = fmt.Sprintf("%s/%d/%d@%d", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli())
	}
	if r.Timestamp.UnixMilli() <= 0 { // the producer gave none
		m.CreatedAt = time.Time{}
	}
	return m
}
