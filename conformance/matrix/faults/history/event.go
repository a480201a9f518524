package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

type eventKind string

const (
	added        eventKind = "added"
	committing   eventKind = "committing"
	committed    eventKind = "committed"
	rolledBack   eventKind = "rolled back"
	received     eventKind = "received"
	failed       eventKind = "failed"
	crashed      eventKind = "crashed"
	deadLettered eventKind = "dead letter"
	parked       eventKind = "parked"
	replayed     eventKind = "replayed"
	purged       eventKind = "purged"
	skipped      eventKind = "skipped"
	sending      eventKind = "sending"
	answered     eventKind = "answered"
	abandoned    eventKind = "abandoned"
	acknowledged eventKind = "acked"
	tripped      eventKind = "tripped"
	faultBegan   eventKind = "FAULT"
	faultEnded   eventKind = "fault ended"
)

// event has those of its pointers that apply to its kind.
type event struct {
	at      time.Duration
	kind    eventKind
	message *message
	tx      *Tx
	fault   *fault
	label   *outbox.Label
	call    *Call
}

func (e event) String() string {
	parts := []string{fmt.Sprintf("%10.4fs %-11s", e.at.Seconds(), e.kind)}
	if e.tx != nil {
		parts = append(parts, fmt.Sprint("tx", e.tx.number))
	}
	if e.message != nil {
		parts = append(parts, e.message.String())
	}
	if e.kind == added && e.message.Poison {
		parts = append(parts, "(poison)")
	}
	if e.fault != nil {
		parts = append(parts, strings.Fields(e.fault.Name+" "+e.fault.Topic+" "+e.fault.ID)...)
	}
	if e.label != nil {
		parts = append(parts, fmt.Sprintf("(%s, %s, %d attempts: %s)", e.label.State, e.label.Reason, e.label.Attempts, e.label.LastError))
	}
	if e.call != nil {
		parts = append(parts, e.call.describe(e.kind == answered)...)
	}
	return strings.Join(parts, " ")
}

func (c *Call) describe(withResults bool) []string {
	parts := []string{c.sender.Name, c.topic}
	for i, m := range c.messages {
		parts = append(parts, m.Key+"/"+m.ID)
		if withResults && c.results[i].Outcome != outbox.Confirmed {
			parts = append(parts, fmt.Sprintf("(%s: %v)", c.results[i].Outcome, c.results[i].Err))
		}
	}
	if c.exempt {
		parts = append(parts, "for Clear")
	}
	return parts
}

func (m *message) String() string { return m.Topic + "/" + m.Key + "/" + m.ID }

// String is the whole history, an event to a line.
func (h *History) String() string { return h.print(func(event) bool { return true }) }

// About is the part of a long history that bears on a message: that of its key, and the faults.
func (h *History) About(ref outbox.Ref) string {
	related := func(m *message) bool {
		return m.Ref == ref || ref.Key != "" && m.Topic == ref.Topic && m.Key == ref.Key
	}
	return h.print(func(e event) bool {
		switch {
		case e.message != nil:
			return related(e.message)
		case e.tx != nil:
			return slices.ContainsFunc(e.tx.messages, related)
		case e.call != nil:
			return slices.ContainsFunc(e.call.messages, related)
		default:
			return e.fault.touches(ref)
		}
	})
}

func (h *History) print(wanted func(event) bool) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	for _, e := range h.events {
		if wanted(e) {
			fmt.Fprintln(&text, e)
		}
	}
	return text.String()
}
