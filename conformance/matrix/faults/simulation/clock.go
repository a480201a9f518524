package simulation

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// A bubble has one clock. But a process whose clock is ahead is the same as one whose times are
// moved forward as they reach the store, and back as they leave it.

func (l *link) shift(t time.Time, by time.Duration) time.Time {
	if t.IsZero() || by == 0 {
		return t
	}
	l.fire(skewedClock)
	return t.Add(by)
}

func (l *link) shiftLabel(label outbox.Label, by time.Duration) outbox.Label {
	label.ShelvedAt, label.Due = l.shift(label.ShelvedAt, by), l.shift(label.Due, by)
	return label
}

// shiftShelfID moves the time at the start of a parked message's shelf id, which is its place in its chain.
func shiftShelfID(id string, by time.Duration) string {
	const digits = len("tttttttt-tttt")
	if len(id) < digits {
		return id
	}
	millis, err := strconv.ParseInt(strings.Replace(id[:digits], "-", "", 1), 16, 64)
	if err != nil {
		return id
	}
	millis += by.Milliseconds()
	return fmt.Sprintf("%08x-%04x%s", millis>>16, millis&0xffff, id[digits:])
}

// shiftRecord moves each string in a record's JSON that is a time.
func (l *link) shiftRecord(r outbox.Record, by time.Duration) outbox.Record {
	if by == 0 {
		return r
	}
	quote := []byte(`"`)
	parts := bytes.Split(r.Value, quote)
	for i, part := range parts {
		var t time.Time
		if len(part) > len(time.DateOnly) && part[len(time.DateOnly)] == 'T' && t.UnmarshalText(part) == nil {
			parts[i] = l.shift(t, by).AppendFormat(nil, time.RFC3339Nano)
		}
	}
	r.Value = bytes.Join(parts, quote)
	return r
}
