package sweeper

import (
	"context"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// writeStepIfDue lets acknowledgements gather for a moment, and the judge's notes for a second.
func (d *dispatcher) writeStepIfDue(c *caller) *step {
	unsaved, messages := d.judge.Unsaved()
	notesAreDue := unsaved && d.tenure.held && (messages > d.reader.notesAtOnce() || d.reached(d.steps.notesAt))
	unsent, _ := d.window.Unsent()
	unacknowledged := len(d.ledger.confirmed)
	// Sends stop when BatchSize of them are unacknowledged, so a write begins well before they would.
	pressing := unacknowledged >= d.settings.batchSize/2 && unacknowledged+d.flights.total()+unsent > d.settings.batchSize
	acksAreDue := unacknowledged > 0 && (pressing || d.hasRested(d.steps.lastEnded))
	if notesAreDue || acksAreDue || len(d.ledger.dead)+len(d.ledger.scheduled) > 0 {
		return d.writeStep(c, notesAreDue, nil)
	}
	return nil
}

// writeStep stores what is in the ledger. What fails stays there, and so is neither lost nor sent again.
func (d *dispatcher) writeStep(c *caller, withNotes bool, then func(complete bool, err error)) *step {
	w := writes{settlements: d.ledger.snapshot(), version: d.tenure.version}
	// Refusals are saved before their dead letters, so that crashes can't raise their limit. Without
	// the lease, the notes are for the next holder to write.
	withNotes = withNotes || len(w.dead) > 0 && d.judge.UnsavedRefusals() > 0
	switch unsaved, messages := d.judge.Unsaved(); {
	case !withNotes || !unsaved || !d.tenure.held:
	case messages > d.reader.notesAtOnce() && w.version != 0 && len(w.dead) == 0 && d.now.Before(d.steps.notesAt):
		w.notes = new(d.judge.TakeMessages(d.reader.notesAtOnce())) // the topic's record is large, and can wait for the rest
	default:
		w.notes = new(d.judge.TakeNotes(d.reader.notesAtOnce()))
		d.steps.notesAt = d.now.Add(min(d.settings.interval, time.Second))
	}
	done := receipt{version: w.version}
	return &step{
		ctx: c.life.settle, need: usage{store: 1},
		do: func(ctx context.Context) (err error) { done, err = d.reader.write(ctx, w); return err },
		then: func(err error) {
			d.onWritten(w, done)
			if then != nil {
				then(done.changed == nil, err)
			} else if err != nil {
				d.storeFailed(nil, err)
			}
		},
	}
}

func (d *dispatcher) onWritten(w writes, done receipt) {
	d.steps.justWrote = true
	d.ledger.stored(done.settlements)
	for i := range done.dead {
		d.finder.want(done.dead[i].Handle.Group())
	}
	if len(done.confirmed) > 0 {
		d.finder.acknowledged()
	}
	if w.notes == nil {
		return
	}
	d.tenure.version = done.version
	if done.notesSaved {
		d.judge.Saved(*w.notes)
	} else {
		d.judge.GiveBack(*w.notes)
		d.steps.notesAt = time.Time{}
	}
	if done.changed != nil {
		d.onChanged(*done.changed)
	}
}

// refreshStep looks, once a sweep, whether an operator has skipped or purged a failing message.
func (d *dispatcher) refreshStep(c *caller) *step {
	d.tenure.mayHaveChanged = false
	return askStep(d, c, d.reader.loadTrouble, d.topic, func(stored troubleRecord) {
		if stored.Version != d.tenure.version {
			d.onChanged(stored)
		}
	})
}

// onChanged takes in a trouble record that someone else has written.
func (d *dispatcher) onChanged(r troubleRecord) {
	d.tenure.version = r.Version
	d.finder.recheck = true
	if d.judge.PauseWasLifted(r.Value) {
		d.judge.Resume()
		d.gate.resumeAt, d.gate.untilSweep = time.Time{}, false
	}
}

// recheckStep forgets the failing messages that are no longer in the queue, which frees their keys.
func (d *dispatcher) recheckStep(c *caller) *step {
	return askStep(d, c, d.reader.missing, d.judge.AllFailing(), func(gone []outbox.Handle) {
		d.finder.recheck, d.steps.notesAt = false, time.Time{}
		for _, h := range gone {
			d.judge.Forget(h)
			d.window.Drop(h.Group())
			d.finder.want(h.Group())
		}
	})
}
