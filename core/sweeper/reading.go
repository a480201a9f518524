package sweeper

import (
	"context"

	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// nextRead returns the step that finds or reads messages, if any is due.
func (d *dispatcher) nextRead() *step {
	for _, c := range d.clears {
		if s := d.clearStep(c); s != nil {
			return s
		}
	}
	if !d.sweep.isWorking() {
		return nil
	}
	if d.finder.recheck {
		return d.recheckStep(d.sweep)
	}
	if s := d.trialStep(); s != nil {
		return s
	}
	if !d.sweepMaySend() || !d.hasRoomToHang() || d.gate.trial.probeIsDue || d.credit.allows(1, d.flights.total() == 0) == 0 {
		return nil
	}
	if !d.flows() {
		return d.sampleStep()
	}
	// Retries and other messages take turns, since either can go on without end.
	d.retries.areNext = !d.retries.areNext
	if d.retries.areNext {
		if s := d.retryStep(); s != nil {
			return s
		}
		return d.refillStep()
	}
	if s := d.refillStep(); s != nil {
		return s
	}
	return d.retryStep()
}

// read is one call of [outbox.Queue.Head], and what to do with its page.
type read struct {
	query outbox.HeadQuery
	// admit says whether a group may enter the window, given its first message.
	admit func(first *outbox.Entry) bool
	// inspect, if set, sees the page before the window takes it.
	inspect func([]outbox.Entry)
	then    func(readResult)
}

// readResult is what became of a page.
type readResult struct {
	window.Filled
	// toTheEnd is set if the page had all that the query selects, and cutBySize if MaxBytes ended it.
	toTheEnd, cutBySize bool
	// rows is how many messages were still to be sent. setAside is how many others were scheduled or
	// too old, and scheduled the first kind.
	rows, setAside, scheduled int
	// skipped is set if any message was left out, which may hide that its key has more.
	skipped bool
}

// readStep first stores what is in the ledger, so that the read isn't full of what has been sent.
func (d *dispatcher) readStep(c *caller, r read) *step {
	var w *writes
	if !d.ledger.isSettled() && (!d.steps.justWrote || len(d.ledger.confirmed) > few) {
		w = &writes{settlements: d.ledger.snapshot()}
		w.dead = nil // these wait for the judge's notes
	}
	r.query.Topic, r.query.MaxBytes = d.topic, max(r.query.MaxBytes, d.capacity.readSize())
	var page outbox.Page
	var done receipt
	return &step{
		ctx: c.life.work, need: d.needToRead(r.query.MaxBytes),
		do: func(ctx context.Context) (err error) {
			if w != nil {
				done, err = d.reader.write(c.life.settle, *w)
			}
			if err == nil {
				page, err = d.reader.head(ctx, r.query)
			}
			return err
		},
		then: func(err error) {
			if w != nil {
				d.onWritten(*w, done)
			}
			d.steps.justWrote, d.startup.isOpening = false, false
			if err == nil {
				err = d.ledger.checkRemoved(page.Entries, r.query.Only.Len()+r.query.Without.Len() == 0)
			}
			d.onPage(c, r, page, err)
		},
	}
}

func (d *dispatcher) onPage(c *caller, r read, page outbox.Page, err error) {
	switch {
	case err != nil:
		d.finder.startOver()
		d.storeFailed(c, err)
	case !c.isWorking():
	case len(page.Entries) == 0 && page.NextSize > r.query.MaxBytes:
		r.query.MaxBytes = page.NextSize
		d.start(d.readStep(c, r))
	default:
		d.steps.errors, d.finder.readLarge = 0, r.query.MaxBytes > d.capacity.readSize()
		r.then(d.fill(r, page))
	}
}

// fill passes a page to the window, but for the messages that must not be sent.
func (d *dispatcher) fill(r read, page outbox.Page) readResult {
	result := readResult{toTheEnd: len(page.Entries) < r.query.Limit && page.NextSize == 0, cutBySize: page.NextSize > 0}
	entries := d.sift(page.Entries, &result)
	if r.inspect != nil {
		r.inspect(entries)
	}
	if len(page.Entries) == 0 {
		d.window.Shrink()
	}
	result.rows, result.skipped = len(entries), len(entries) < len(page.Entries)
	result.Filled = d.window.Fill(window.Read{
		Entries: entries, At: d.now, PerKey: r.query.PerKey,
		Cut: !result.toTheEnd || result.skipped && r.query.PerKey > 0,
		Admit: func(first *outbox.Entry) bool {
			d.forgetIfDisplaced(first, r.query)
			return r.admit(first)
		},
	})
	return result
}

// forgetIfDisplaced forgets a key's failing message if another is now first. It has then gone, or an
// earlier one has committed late.
func (d *dispatcher) forgetIfDisplaced(first *outbox.Entry, q outbox.HeadQuery) {
	switch f := d.judge.Failing(first.Handle().Group()); {
	case f == nil || f.Handle() == first.Handle():
	case f.Timed && q.PerKey > 0: // this read couldn't have found it
	case f.Throttled && f.RetryAt.After(d.now): // the key's Retry-After still holds
	default:
		d.judge.Forget(f.Handle())
	}
}

// sift leaves out what has been delivered, and sets aside what is scheduled or too old. A key whose
// dead letter isn't stored yet is left out whole, since its next message must not pass a pending one.
func (d *dispatcher) sift(page []outbox.Entry, result *readResult) []outbox.Entry {
	settled, waiting := d.ledger.unstored()
	kept := page[:0]
	for i := range page {
		e := &page[i]
		switch h := e.Handle(); {
		case len(settled) > 0 && settled[h]:
		case e.DeliverAt.After(d.now):
			d.ledger.addScheduled(h, e.DeliverAt, d.now)
			result.setAside++
			result.scheduled++
		case d.settings.isTooOld(e, d.now) && d.window.Sending(h.Group()) != h:
			d.judge.Forget(h)
			d.window.Drop(h.Group())
			d.ledger.addDead(h, outbox.ReasonExpired, 0, "not delivered within "+d.settings.maxAge.String(), d.now)
			waiting[h.Group()] = true
			result.setAside++
		case len(waiting) == 0 || !waiting[h.Group()]:
			if len(kept) < i { // usually nothing is left out, and nothing need move
				page[len(kept)] = *e
			}
			kept = kept[:len(kept)+1]
		}
	}
	clear(page[len(kept):])
	if result.setAside > 0 {
		d.noteMoved()
	}
	return kept
}

// isHealthy admits the groups that have no failing message. The others come by [dispatcher.retryStep].
func (d *dispatcher) isHealthy(first *outbox.Entry) bool {
	return d.judge.Failing(first.Handle().Group()) == nil || d.clearOf(first) != nil
}
