// Package history records what a test did to an outbox and what came of it, and checks that against
// the promises in docs/guarantees.md.
//
// Order is judged by the order of the calls, and never by a clock. So record a cause before it
// happens, and an effect after. Times come from package time, and are virtual under testing/synctest.
package history

import (
	"cmp"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// History is the way of some messages to one destination. It is safe for concurrent use.
type History struct {
	began time.Time

	mu           sync.Mutex
	events       []event
	messages     map[outbox.Ref]*message
	faults       []*fault
	transactions int
	// successes counts, for each topic, the signs that its destination works.
	successes map[string]int
}

// New returns an empty history, whose times count from now.
func New() *History {
	return &History{began: time.Now(), messages: make(map[outbox.Ref]*message), successes: make(map[string]int)}
}

// Message is what the test knows of a message as it adds it.
type Message struct {
	// Ref is unique in the history.
	outbox.Ref
	// Poison is set if it deserves to be a dead letter.
	Poison bool
	// Unordered is set if it leaves its key's order, as a delayed message does.
	Unordered bool
	// Passable is set if a setting lets it become a dead letter, and its key go on without it.
	Passable bool
	// Within, if set, is how soon after its commit it must arrive.
	Within time.Duration
}

type message struct {
	Message
	tx *Tx // nil if it was never added
	// arrived is the step of its first arrival, and died the first at which it was a dead letter, skipped or purged.
	arrived, died step
	// dead is set while it is a dead letter. purged and skipped are set once an operator has done that.
	dead, purged, skipped bool
	// repeats is how many more arrivals an operator has asked for, by replaying it after a skip.
	repeats int
	// strikes is the most attempts that it can fairly have been charged, and struckAt its topic's
	// successes at the last of them.
	strikes, struckAt int
}

// left is when it first arrived or died, and so stopped holding its key back.
func (m *message) left() step { return earlier(m.arrived, m.died) }

// step is an event's place in the history, from 1. Zero means that it hasn't happened.
type step int

func earlier(a, b step) step { return cmp.Or(min(a, b), a, b) }

// Received records an arrival at the destination. Record those of one key in their order.
func (h *History) Received(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	if at := h.record(event{kind: received, message: m}); m.arrived == 0 {
		m.arrived = at
	}
	h.successes[ref.Topic]++
}

// Served records that a topic's destination worked for a call that was no arrival.
func (h *History) Served(topic string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.successes[topic]++
}

// Failed records a failure that might be the message's own, such as an HTTP 500. Those with no
// success on the topic between them are one outage, and justify one charged attempt in all.
func (h *History) Failed(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	if successes := h.successes[ref.Topic]; m.strikes == 0 || successes > m.struckAt {
		m.strikes, m.struckAt = m.strikes+1, successes
	}
	h.record(event{kind: failed, message: m})
}

// Crashed records that a process died while it ran this message and no other. That justifies one charged attempt.
func (h *History) Crashed(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	m.strikes++
	h.record(event{kind: crashed, message: m})
}

// Parked records that a consumer has put a message on the shelf, or changed its label there. It must
// still arrive, and it keeps its place in its key, unless it is quarantined and [Message.Passable].
func (h *History) Parked(ref outbox.Ref, label outbox.Label) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	if at := h.record(event{kind: parked, message: m, label: &label}); m.Passable && label.State == outbox.Quarantined {
		m.died = earlier(m.died, at)
	}
}

// DeadLettered records that a message has left the queue for the shelf, and so is out of its key's
// order. Unless it was skipped, call this before the key can go on.
func (h *History) DeadLettered(ref outbox.Ref, label outbox.Label) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	m.dead = true
	m.died = earlier(m.died, h.record(event{kind: deadLettered, message: m, label: &label}))
}

// Skipped records an operator's order to make a message a dead letter. Call it before the key can go on.
func (h *History) Skipped(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	m.skipped, m.died = true, earlier(m.died, h.record(event{kind: skipped, message: m}))
}

// Purged records that an operator has deleted a pending or parked message. Call it before the key can go on.
func (h *History) Purged(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	m.purged, m.died = true, earlier(m.died, h.record(event{kind: purged, message: m}))
}

// Replayed records that a dead letter is about to be replayed, and so must arrive or die again.
func (h *History) Replayed(ref outbox.Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m := h.message(ref)
	if m.dead = false; m.skipped {
		m.repeats++ // it may have been on its way when it was skipped
	}
	h.record(event{kind: replayed, message: m})
}

func (h *History) message(ref outbox.Ref) *message {
	m := h.messages[ref]
	if m == nil {
		m = &message{Message: Message{Ref: ref}}
		h.messages[ref] = m
	}
	return m
}

func (h *History) record(e event) step {
	e.at = time.Since(h.began)
	h.events = append(h.events, e)
	return step(len(h.events))
}

func (h *History) timeOf(s step) time.Duration { return h.events[s-1].at }
