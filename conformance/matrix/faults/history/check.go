package history

import (
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

// Check judges the history so far, in which a message that is still on its way counts as lost.
func (h *History) Check() Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := checker{
		History: h, report: Report{Faults: len(h.faults)},
		duplicates:  newAllowance(h.faults, func(f *fault) int { return f.Duplicates }),
		deadLetters: newAllowance(h.faults, func(f *fault) int { return f.DeadLetters }),
		committed:   make(frontier), open: make(map[*Tx]frontier), repeated: make(map[*message]int),
	}
	pace := newPace(h, c.violate)
	for i, e := range h.events {
		at := step(i + 1)
		pace.follow(e, at)
		switch e.kind {
		case added:
			c.checkOrder(e.message)
		case committing:
			c.checkKept(e.tx)
		case committed:
			c.close(e.tx)
		case received:
			if tx := e.message.tx; tx != nil && tx.committed == 0 && tx.committing != 0 && tx.committing < at {
				c.close(tx) // this ends its doubt
			}
			c.checkArrival(e.message, at)
		case deadLettered:
			c.checkDeadLetter(e.message, e.label, at)
		case parked:
			c.checkParked(e.message, e.label, at)
		}
	}
	return c.report
}

// checker makes one pass over the events, knowing already how each message ends.
type checker struct {
	*History
	report                  Report
	duplicates, deadLetters allowance
	committed               frontier
	open                    map[*Tx]frontier
	repeated                map[*message]int // how many of its repeats each message has used
}

// close puts a transaction's messages before all that are added from now on.
func (c *checker) close(tx *Tx) {
	c.committed.merge(c.open[tx])
	delete(c.open, tx)
}

func (c *checker) violate(kind Kind, m *message, format string, args ...any) {
	c.report.Violations = append(c.report.Violations, Violation{Kind: kind, Ref: m.Ref, Detail: fmt.Sprintf(format, args...)})
}

func (c *checker) checkKept(tx *Tx) {
	if !tx.tookEffect() {
		return
	}
	c.report.Committed += len(tx.messages)
	for _, m := range tx.messages {
		switch {
		case m.arrived != 0:
		case m.purged:
			c.report.Purged++
		case !m.dead:
			c.violate(Lost, m, "was committed in tx%d, but has not arrived and is no dead letter", tx.number)
		}
	}
}

// checkReal reports whether the message may have been committed by then.
func (c *checker) checkReal(m *message, at step) bool {
	switch {
	case m.tx == nil:
		c.violate(Phantom, m, "was never added")
	case m.tx.committing == 0 || m.tx.committing > at:
		c.violate(Phantom, m, "was seen at %s, when tx%d had not committed", c.timeOf(at), m.tx.number)
	default:
		return true
	}
	return false
}

func (c *checker) checkArrival(m *message, at step) {
	if at != m.arrived {
		c.report.Duplicates++
		if c.repeated[m] < m.repeats {
			c.repeated[m]++
		} else if !c.duplicates.spend(m.Ref, c.timeOf(m.arrived), at) {
			c.violate(Duplicated, m, "arrived at %s and again at %s, which no fault explains", c.timeOf(m.arrived), c.timeOf(at))
		}
		return
	}
	c.report.Arrived++
	if c.checkReal(m, at) && m.Within > 0 {
		if took := c.timeOf(at) - c.timeOf(m.tx.committing); took > m.Within {
			c.violate(Late, m, "arrived %s after its commit, and was due within %s", took, m.Within)
		}
	}
}

func (c *checker) checkDeadLetter(m *message, label *outbox.Label, at step) {
	c.report.DeadLetters++
	if !c.checkReal(m, at) || m.skipped && label.Reason == outbox.ReasonSkipped {
		return
	}
	if m.Key != "" && !m.Unordered && !m.Passable {
		c.violate(Displaced, m, "is a dead letter (%s), though no operator or setting lets its key go on without it", label.Reason)
		return
	}
	if m.Poison {
		return
	}
	exhausted := label.Reason == outbox.ReasonExhausted && label.Attempts > 0
	earned := exhausted && m.strikes >= label.Attempts
	if !earned && !c.deadLetters.spend(m.Ref, c.timeOf(m.tx.committing), at) {
		c.violate(Unfair, m, "is a dead letter (%s) with %d attempts, of which its failures justify %d", label.Reason, label.Attempts, m.strikes)
	}
}

// checkParked allows a good message to be parked for any reason, but not to be charged or quarantined for nothing.
func (c *checker) checkParked(m *message, label *outbox.Label, at step) {
	if !c.checkReal(m, at) || m.Poison {
		return
	}
	usedUp := (label.Reason == outbox.ReasonExhausted || label.Reason == outbox.ReasonCrashed) && label.Attempts > 0
	ordered := m.skipped && label.Reason == outbox.ReasonSkipped
	if label.Attempts > m.strikes || label.State == outbox.Quarantined && !usedUp && !ordered {
		c.violate(Unfair, m, "is %s (%s) with %d attempts, of which its failures justify %d", label.State, label.Reason, label.Attempts, m.strikes)
	}
}

// checkOrder holds a message against all that come before it: those of its key that have committed
// as it is added, and those of its own transaction. Each must have arrived or died, unless it died first itself.
func (c *checker) checkOrder(m *message) {
	if m.Key == "" || m.Unordered || m.left() == 0 {
		return
	}
	own := c.open[m.tx]
	if own == nil {
		own = make(frontier)
		c.open[m.tx] = own
	}
	for _, before := range [...]*message{own[strandOf(m)], c.committed[strandOf(m)]} {
		if before != nil && m.left() == m.arrived && before.left() > m.arrived {
			c.violate(Reordered, m, "arrived at %s, ahead of %s at %s", c.timeOf(m.arrived), before.ID, c.timeOf(before.left()))
			break
		}
	}
	own.add(m)
}

type strand struct{ topic, key string }

func strandOf(m *message) strand { return strand{m.Topic, m.Key} }

// frontier has, of some messages, each key's last to arrive or die.
type frontier map[strand]*message

func (f frontier) add(m *message) {
	if last := f[strandOf(m)]; last == nil || m.left() > last.left() {
		f[strandOf(m)] = m
	}
}

func (f frontier) merge(other frontier) {
	for _, m := range other {
		f.add(m)
	}
}
