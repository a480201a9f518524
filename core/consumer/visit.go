package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

// perVisit is how many messages of a chain are handled before other chains get a turn.
const perVisit = 64

// visitor handles parked messages.
type visitor struct {
	cfg      *Config
	lot      parking.Lot
	routes   *routes
	runner   *runner
	parker   *parker
	faults   *faults
	revisits *revisits
	// claimTime is shared by its claims.
	claimTime atomic.Int64
}

// visit handles a message that was found to be due or, if that is in a chain, what is ready at the
// start of that chain. The list that found it is only a hint: each message is read again just before its turn.
func (v *visitor) visit(stop, grace context.Context, found outbox.Shelved) {
	for range perVisit {
		var m *outbox.Shelved
		read := func(ctx context.Context) (err error) { m, err = v.next(ctx, &found); return err }
		if stop.Err() != nil || v.revisits.isHeld() || !v.faults.persist(stop, lookForParked, func(ctx context.Context) error { return v.parker.inTurn(ctx, read) }) {
			break
		}
		if m == nil {
			waits.Signal(v.revisits.freed)
			return
		}
		if !v.revisits.isReady(m) || found.Chain == "" && m.State == outbox.Quarantined {
			return
		}
		// One that was waiting has no due time by which to be found again, so the visit must see it through.
		keyGoesOn := v.handle(m, terms{stop: stop, grace: grace})
		if found.Chain == "" || !keyGoesOn && m.State != outbox.Waiting {
			return
		}
	}
	if found.Chain != "" {
		v.write(stop, parkAMessage, func(ctx context.Context) error { return v.lot.Wake(ctx, found.Chain) })
		waits.Signal(v.revisits.poll)
	}
}

// next reads the message to handle.
func (v *visitor) next(ctx context.Context, found *outbox.Shelved) (*outbox.Shelved, error) {
	if found.Chain == "" {
		return v.lot.Get(ctx, found.ShelfID)
	}
	first, err := v.lot.First(ctx, found.Chain, true)
	if err != nil || found.ShelfID == "" || first == nil || first.ShelfID >= found.ShelfID {
		return first, err
	}
	// It is due but isn't first, as when two processes park for one key at once. It must not stay
	// among the due ones, where enough of its kind would hide the rest.
	found.State, found.Due = outbox.Waiting, time.Time{}
	if err := v.lot.Shelf.Relabel(ctx, outbox.RelabelRequest{Slot: found.Slot, Label: found.Label}); err != nil && !errors.Is(err, outbox.ErrConflict) {
		return nil, err
	}
	found.ShelfID = ""
	return v.lot.First(ctx, found.Chain, true)
}

// write tries until stop ends. Each try has a grace of its own, since the handler may have used up
// its one, and a claim that is left behind looks like a crash.
func (v *visitor) write(stop context.Context, what string, f func(context.Context) error) bool {
	return v.faults.persist(stop, what, func(context.Context) error {
		ctx, end := waits.Outlive(stop, v.cfg.Grace)
		defer end()
		return v.parker.inTurn(ctx, f)
	})
}

// handle gives a parked message one try, and stores the result. It reports whether its key may go on.
func (v *visitor) handle(m *outbox.Shelved, t terms) (keyGoesOn bool) {
	j := &job{Message: m.Message, label: m.Label}
	if m.State == outbox.Quarantined {
		return v.relabel(t, m.Slot, v.parker.labelOf(j))
	}
	// One that was replayed from quarantine gets another chance to be understood.
	reidentify := m.Reason == outbox.ReasonUnknownType && v.cfg.Identify != nil
	var before string
	if reidentify {
		before = parking.Fingerprint(v.cfg.Name, &m.Message)
	}
	j.identify(v.cfg, v.routes, reidentify)
	j.last, j.redelivered = v.revisits.lastFailure(j), true
	j.label.State, j.label.Due = outbox.Dead, time.Now()
	if reidentify && j.unknown == nil && parking.Fingerprint(v.cfg.Name, &j.Message) != before {
		return v.rewrite(t, m.Slot, j)
	}

	c := &claim{shelf: v.lot.Shelf, faults: v.faults, grace: v.cfg.Grace, writeTime: &v.claimTime, slot: m.Slot, lost: make(chan struct{})}
	t.alone, j.lost = v.runner.judge.chargeCrash(j), c.lost
	t.claim = func() bool { return c.take(t.stop, j.label, t.alone) }
	result := v.runner.try(j, t)
	slot, claimed := c.end()

	switch {
	case j.isLost():
		return false
	case result == handled:
		return v.write(t.stop, "delete a parked message", func(ctx context.Context) error {
			_, err := v.lot.Shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{slot}})
			return err
		})
	case result == untried && !claimed && j.label.Attempts == m.Attempts:
		v.revisits.expect(j, j.label)
		return false
	}
	label := v.parker.labelOf(j)
	if !v.relabel(t, slot, label) {
		return false
	}
	if v.revisits.expect(j, label); j.isQuarantined() {
		v.parker.announce(t.grace, j, label)
	}
	return label.Chain == ""
}

// relabel reports false if someone else has changed the message, as an operator may.
func (v *visitor) relabel(t terms, slot outbox.Slot, label outbox.Label) (done bool) {
	v.write(t.stop, parkAMessage, func(ctx context.Context) error {
		err := v.lot.Shelf.Relabel(ctx, outbox.RelabelRequest{Slot: slot, Label: label})
		if done = err == nil; errors.Is(err, outbox.ErrConflict) {
			return nil
		}
		return err
	})
	return done
}

// rewrite stores what Identify has made of a message, which is then handled in its turn.
func (v *visitor) rewrite(t terms, slot outbox.Slot, j *job) bool {
	j.label.Reason = outbox.ReasonRedelivered
	if j.label.Chain == "" {
		j.label.Chain = v.parker.chainOf(j.Topic, j.Key)
	}
	defer waits.Signal(v.revisits.poll)
	return v.write(t.stop, parkAMessage, func(ctx context.Context) error { return v.lot.Rewrite(ctx, slot, j.Message, j.label) })
}
