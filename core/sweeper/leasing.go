package sweeper

import (
	"cmp"
	"context"
	"time"
)

// leasePoll is how often someone who waits for a lease asks again.
const leasePoll = 100 * time.Millisecond

// tenure is a dispatcher's hold on its topic.
type tenure struct {
	// held is set if we have the lease, and have read the topic's failures since we took it.
	held bool
	// wantedSince is when another sweeper was seen to ask for it, or zero.
	wantedSince time.Time
	// version is that of the topic's trouble record, and mayHaveChanged is set by each sweep.
	version        int64
	mayHaveChanged bool
}

// checkLease reports whether sends may start. A handover must wait for those under way. So if one
// of them hangs, the other keys go on until it has ended, instead of waiting with it.
func (d *dispatcher) checkLease() bool {
	t := &d.tenure
	t.held = t.held && d.leases.Holds(d.topic)
	if !t.held || !d.leases.Wanted(d.topic) {
		t.wantedSince = time.Time{}
		return t.held
	}
	if t.wantedSince.IsZero() {
		t.wantedSince = d.now
	}
	hung := cmp.Or(d.flights.oldest(overtaken), d.flights.oldest(slow))
	return hung != nil && hung.began.Before(t.wantedSince)
}

// leaveStep stores a caller's results and, if it is the last, gives the lease back.
func (d *dispatcher) leaveStep(c *caller) *step {
	last := d.callerCount() == 1
	if c.stage == finishing {
		if last {
			d.judge.RecordAll()
		}
		if unsaved, _ := d.judge.Unsaved(); !d.ledger.isSettled() || last && unsaved && d.tenure.held {
			return d.writeStep(c, last, func(complete bool, err error) {
				c.finish(err)
				if err != nil || complete && !last {
					c.stage = written
				}
			})
		}
		c.stage = written
	}
	if !last {
		d.dismiss(c)
		return d.nextStep()
	}
	return d.releaseStep(c, func(err error) {
		c.finish(err)
		d.dismiss(c)
	})
}

func (d *dispatcher) releaseStep(c *caller, then func(error)) *step {
	d.tenure.held, d.leased = false, false
	return &step{ctx: c.life.settle, need: usage{store: 1}, do: d.reader.release, then: then}
}

// leaseStep takes the lease, or hands it over.
func (d *dispatcher) leaseStep() *step {
	var asker *caller
	for c := range d.callers {
		if c.isWorking() && asker == nil && d.reached(c.leaseAt) {
			asker = c
		}
	}
	switch {
	case asker == nil:
		return nil
	case !d.ledger.isSettled():
		return d.writeStep(asker, false, nil)
	case !d.tenure.held:
		if s := d.lookUpBeforeLease(asker); s != nil {
			return s
		}
		return d.acquireStep(asker)
	case d.flights.total() > 0:
		return nil
	}
	d.judge.RecordAll()
	if unsaved, _ := d.judge.Unsaved(); unsaved {
		return d.writeStep(asker, true, nil)
	}
	return d.releaseStep(asker, func(err error) {
		if err != nil {
			d.storeFailed(nil, err)
		}
		for c := range d.callers {
			c.leaseAt = d.now.Add(leasePoll)
			if c.goal == keepFlowing {
				c.finish(nil)
			}
		}
	})
}

func (d *dispatcher) acquireStep(c *caller) *step {
	var insist bool
	wait := leasePoll
	switch c.goal {
	case keepFlowing:
		insist = c.insists && !d.isIdle(c)
	case drainAll:
		insist = true
	case clearSome:
		// The holder is probably sending these very messages.
		insist = d.now.Sub(c.lastActive) >= clearPatience
		if !insist {
			wait = clearPatience / 10
		}
	}
	var got holding
	known, calledAt := d.tenure.version, c.lastActive
	return &step{
		ctx: c.life.work, need: usage{store: 1},
		do: func(ctx context.Context) (err error) {
			// A consumer may have reserved the topic just before its first message was added.
			if err := d.reservations.refreshSince(ctx, calledAt); err != nil || d.reservations.has(d.topic) {
				return err
			}
			got, err = d.reader.acquire(ctx, known, insist)
			return err
		},
		then: func(err error) {
			switch {
			case err != nil:
				d.storeFailed(c, err)
			case got.held:
				if got.trouble.Version != known {
					d.judge.Restore(got.trouble.Value, got.failing, d.now)
				}
				d.tenure.held, d.tenure.version, d.tenure.mayHaveChanged, c.insists = true, got.trouble.Version, false, false
				d.finder.startOver()
			case c.goal == keepFlowing && !insist,
				c.goal == sweepOnce && d.leases.HolderSeenAlive(d.topic): // or short-lived processes would never outlast a dead holder
				c.finish(nil)
			default:
				c.leaseAt = d.now.Add(wait)
			}
		},
	}
}
