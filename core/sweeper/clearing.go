package sweeper

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// clearPatience is how long Clear gives a topic's holder to send the messages, before asking for the lease.
const clearPatience = 250 * time.Millisecond

var errInterrupted = errors.New("the send was interrupted")

// clearing is a call of Clear on one topic. Its messages go through the topic's window like any
// others, in a line of their own that no backoff holds up.
type clearing struct {
	caller *caller
	bulk   bool
	routed bool
	line   window.Line

	// rest has the messages whose turn is still to come: in bulk all at once, otherwise one by one.
	rest []*Cleared
	// open has those whose turn it is, and that have no answer yet.
	open map[outbox.Ref][]*Cleared
	// positions is nil until they have been looked up, and again whenever a read gets nowhere.
	positions map[outbox.Ref]int64
	lookedUp  time.Time
	wasRead   bool
}

func (c *clearing) answer(ref outbox.Ref, answer Answer, err error) {
	for _, cleared := range c.open[ref] {
		cleared.Answer, cleared.Err = answer, err
	}
	delete(c.open, ref)
}

func (c *clearing) answerAll(answer Answer, err error) {
	for ref := range c.open {
		c.answer(ref, answer, err)
	}
}

func (c *clearing) openNext() {
	n := 1
	if c.bulk {
		n = len(c.rest)
	}
	c.open, c.positions, c.wasRead = make(map[outbox.Ref][]*Cleared, n), nil, false
	for _, cleared := range c.rest[:n] {
		c.open[cleared.Ref] = append(c.open[cleared.Ref], cleared)
	}
	c.rest = c.rest[n:]
}

func (c *clearing) groupOf(ref outbox.Ref) outbox.Group {
	return outbox.Handle{Key: ref.Key, Position: c.positions[ref]}.Group()
}

// clear starts sending the messages that a call of Clear has asked for.
func (d *dispatcher) clear(c *clearing) {
	d.on(func() {
		d.clears = append(d.clears, c)
		d.welcome(c.caller)
	})
}

// clearOf returns the call of Clear that has asked for a message, or nil.
func (d *dispatcher) clearOf(e *outbox.Entry) *clearing {
	for _, c := range d.clears {
		if c.caller.isWorking() && c.open[e.Ref()] != nil {
			return c
		}
	}
	return nil
}

// isHeldFor is asked before a lookup, since that can scan a backlog which an outage has made long.
func (d *dispatcher) isHeldFor(c *clearing) bool {
	return d.reserved || d.state == breaker.Held || c.bulk && (d.state != breaker.Closed || d.judge.PausedUntil().After(d.now))
}

// settleClears moves each call of Clear on to its next messages, or to its end.
func (d *dispatcher) settleClears() {
	for _, c := range d.clears {
		for c.caller.isWorking() && c.caller.calls == 0 && (len(c.open) == 0 || d.isHeldFor(c)) {
			c.answerAll(Held, nil)
			if len(c.rest) == 0 {
				c.caller.finish(nil)
			} else {
				c.openNext()
			}
		}
	}
}

func (d *dispatcher) placesForClear(c *clearing) int {
	switch {
	case !c.caller.isWorking() || d.isHeldFor(c) || d.gate.gone != nil:
		return 0
	case !c.bulk:
		return d.placesUnderCeiling()
	case len(d.gate.reports) > 0: // the breaker may be about to open
		return 0
	default:
		return d.places()
	}
}

// answerClears tells each call of Clear that has asked for a message what has become of it.
func (d *dispatcher) answerClears(f *flight, e *outbox.Entry, r outbox.Result) {
	for _, c := range d.clears {
		switch {
		case r.Outcome != outbox.Confirmed:
			c.answer(e.Ref(), Failed, cmp.Or(r.Err, errInterrupted))
		case c.caller == f.caller:
			c.answer(e.Ref(), Sent, nil)
		default:
			c.answer(e.Ref(), Gone, nil)
		}
	}
}

// lookUpBeforeLease lets Clear end without the lease, if its holder has sent the messages.
func (d *dispatcher) lookUpBeforeLease(asker *caller) *step {
	for _, c := range d.clears {
		if c.caller == asker && (c.positions == nil || c.lookedUp.Before(asker.leaseAt)) {
			return d.lookUpStep(c)
		}
	}
	return nil
}

// clearStep finds or reads Clear's messages, once those that are in hand have had their answers.
func (d *dispatcher) clearStep(c *clearing) *step {
	switch {
	case !c.caller.isWorking() || c.caller.calls > 0 || d.window.Ready(&c.line) > 0:
		return nil
	case c.positions == nil && !d.ledger.isSettled() && !d.steps.justWrote:
		return d.writeStep(c.caller, false, nil)
	case c.positions == nil:
		return d.lookUpStep(c)
	}
	groups := make(map[outbox.Group]bool)
	for ref := range c.open {
		// A key that someone else is sending is looked at once, to see whether it is blocked.
		if g := c.groupOf(ref); !c.wasRead || !d.isBeingSent(g) {
			groups[g] = true
		}
		if len(groups) == outbox.MaxSelection {
			break
		}
	}
	if len(groups) == 0 {
		return nil
	}
	// One more than was asked for is enough to see what blocks them.
	q := outbox.HeadQuery{Only: outbox.Select(slices.Collect(maps.Keys(groups))), Limit: min(d.settings.batchSize, len(c.open)+len(groups))}
	open := len(c.open)
	return d.readStep(c.caller, read{query: q, admit: d.isHealthy, inspect: c.answerBlocked, then: func(readResult) {
		c.wasRead = true
		if len(c.open) == open && d.window.Ready(&c.line) == 0 {
			c.positions = nil // they may have gone since the lookup
		}
	}})
}

// isBeingSent reports whether a group has a message in flight, or one that a call of Clear is about to send.
func (d *dispatcher) isBeingSent(g outbox.Group) bool {
	next := d.window.Next(g)
	return d.window.Sending(g).Position != 0 || next != nil && d.clearOf(next) != nil
}

// answerBlocked answers for the messages that lie behind one of their key that wasn't asked for.
func (c *clearing) answerBlocked(page []outbox.Entry) {
	barriers := make(map[string]int64)
	for i := range page {
		if e := &page[i]; e.Key != "" && barriers[e.Key] == 0 && c.open[e.Ref()] == nil {
			barriers[e.Key] = e.Position
		}
	}
	for ref := range c.open {
		if barrier := barriers[ref.Key]; barrier != 0 && barrier < c.positions[ref] {
			c.answer(ref, Blocked, nil)
		}
	}
}

// lookUpStep finds the messages' positions, and answers for those that are gone.
func (d *dispatcher) lookUpStep(c *clearing) *step {
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(c.open)), func(ref outbox.Ref) bool {
		// A store may choke on what could never have been added to it.
		return outbox.Message{Topic: ref.Topic, Key: ref.Key, ID: ref.ID}.Validate() != nil
	})
	return askStep(d, c.caller, d.reader.lookUp, refs, func(handles []outbox.Handle) {
		c.positions, c.lookedUp = make(map[outbox.Ref]int64, len(handles)), d.now
		for _, h := range handles {
			c.positions[outbox.Ref{Topic: d.topic, Key: h.Key, ID: h.ID}] = h.Position
		}
		for ref := range c.open {
			if c.positions[ref] == 0 {
				c.answer(ref, Gone, nil)
			}
		}
		if !c.routed {
			c.answerAll(Failed, outbox.ErrNoRoute)
		}
	})
}
