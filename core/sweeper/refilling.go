package sweeper

import (
	"errors"

	"github.com/outfuse/outfuse/core/outbox"
)

var errCannotSeePast = errors.New("too many keys are failing to see past them in a store that is no outbox.KeyReader: mend or skip some")

// isHungry reports whether the ordinary lines are running low. Reading early lets it overlap with sends.
func (d *dispatcher) isHungry() bool {
	ready := d.window.Ready(nil)
	// A page has those in hand again, so a read must leave room for enough new ones.
	most := d.settings.batchSize * 3 / 4
	if d.settings.perCall > 1 {
		most = d.settings.batchSize / 2 // these take whole pages, and would read each of them four times
	}
	return ready < max(d.places(), 0)+d.finder.size/4 && ready+d.flights.counted() <= most
}

// refillStep reads more messages for the ordinary lines: by position, unless a few keys are in the way.
func (d *dispatcher) refillStep() *step {
	f := &d.finder
	if d.sweep.goal == keepFlowing && !f.pollAt.IsZero() && d.reached(f.pollAt) {
		f.poll()
	}
	if !d.mayHoldMore() {
		return nil
	}
	hungry := d.isHungry()
	inTheWay := f.crowded && (f.timedAhead || d.judge.Failing(f.hog) != nil || d.window.Has(f.hog))
	if f.crowded && hungry && (inTheWay || f.othersAreNext) {
		if s := d.otherKeysStep(); s != nil {
			return s
		}
	}
	if !inTheWay && (f.crowded || hungry && f.look) && d.hasRested(f.lastRead) {
		return d.byPositionStep()
	}
	return nil
}

// otherKeysStep looks behind a crowded page.
func (d *dispatcher) otherKeysStep() *step {
	if d.reader.keys == nil {
		return d.steppingOverStep()
	}
	if q, ok := d.finder.nextList(d.now, d.reached); ok {
		return d.listStep(q)
	}
	return d.byKeyStep()
}

func (d *dispatcher) byPositionStep() *step {
	f := &d.finder
	f.beginByPosition()
	q := outbox.HeadQuery{Limit: min(f.size+d.flights.total(), d.settings.batchSize)}
	return d.readStep(d.sweep, read{query: q, admit: d.isHealthy, then: func(r readResult) {
		f.onByPosition(r, d.window.Ready(nil) == 0, d.now)
	}})
}

// byKeyStep reads the groups that the finder wants, each from its own head.
func (d *dispatcher) byKeyStep() *step {
	f := &d.finder
	groups := f.takeWanted(func(g outbox.Group) bool {
		if d.window.HasUnsent(g) {
			d.window.NoteMore(g)
			return false
		}
		return d.judge.Failing(g) == nil
	})
	if len(groups) == 0 {
		f.schedulePoll(d.now)
		if !f.pollAt.IsZero() && d.sweep.goal == keepFlowing {
			d.wakeAt(f.pollAt)
		}
		return nil
	}
	// The keys in hand share one read's worth of messages, so that none waits long enough to go stale.
	perKey := max(f.size/(len(groups)+d.window.Groups()), minPerKey)
	q := outbox.HeadQuery{Only: outbox.Select(groups), PerKey: perKey, Limit: min(perKey*len(groups)+1, d.settings.batchSize)}
	return d.readStep(d.sweep, read{query: q, admit: d.isHealthy, then: func(r readResult) {
		d.window.Reorder(nil, groups) // the page is by position, which would always put the oldest backlog first
		f.onByKey(groups, r, d.now)
	}})
}

// listStep asks the store where to look.
func (d *dispatcher) listStep(q listQuery) *step {
	began := d.now
	return askStep(d, d.sweep, d.reader.list, q, func(found listing) {
		d.finder.onListed(q, found, began, d.now, d.isUnseen)
		if q.timed {
			d.finder.timedAhead = d.setAsideTimed(found.timed) > 0 && len(found.timed) == timedAtOnce
		}
	})
}

// isUnseen reports whether a group that the store has named needs a read.
func (d *dispatcher) isUnseen(g outbox.Group) bool {
	d.window.NoteMore(g) // if it is in hand, it is read again once that has been sent
	return !d.window.Has(g) && d.judge.Failing(g) == nil
}

// setAsideTimed shelves messages that have a delivery time, since no read by key finds them. Those that
// are due come back at the tail of the topic, as ordinary messages.
func (d *dispatcher) setAsideTimed(timed []outbox.Timed) (moved int) {
	settled, _ := d.ledger.unstored()
	for _, m := range timed {
		g := m.Group()
		if failing := d.judge.Failing(g); settled[m.Handle] || d.window.Holds(m.Handle) || failing != nil && failing.Handle() == m.Handle {
			continue
		}
		if d.ledger.removed.has(m.Handle) {
			continue // the next read by position reports that
		}
		d.ledger.addScheduled(m.Handle, m.DeliverAt, d.now)
		d.noteMoved()
		moved++
	}
	return moved
}

// steppingOverStep is for a store that can't read by key. It reads by position, and leaves out the
// groups that are in hand or failing. That costs the store as much as their backlogs are long.
func (d *dispatcher) steppingOverStep() *step {
	f := &d.finder
	if !f.look || !d.hasRested(f.lastRead) {
		return nil
	}
	f.look = false
	groups := d.window.AllGroups()
	if f.hog.Key != "" && !d.window.Has(f.hog) && d.judge.Failing(f.hog) == nil {
		groups = append(groups, f.hog) // its page has been sent, and it is the others' turn
	}
	for _, h := range d.judge.AllFailing() {
		if !d.window.Has(h.Group()) {
			groups = append(groups, h.Group())
		}
	}
	for _, g := range groups {
		d.window.NoteMore(g)
	}
	q := outbox.HeadQuery{Without: outbox.Select(groups[:min(len(groups), outbox.MaxSelection)]), Limit: f.size}
	return d.readStep(d.sweep, read{query: q, admit: d.isHealthy, then: func(r readResult) {
		f.onSteppedOver(r, d.now)
		if len(groups) > outbox.MaxSelection && !r.toTheEnd && r.Added == 0 {
			d.afterwards = append(d.afterwards, func() { d.reader.faults.report(d.wrap(errCannotSeePast)) })
		}
	}})
}
