package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/outbox"
)

// drainPage is how many parked messages [Consumer.Drain] lists at a time.
const drainPage = 1000

// Drained is what became of one message in [Consumer.Drain].
type Drained struct {
	outbox.Entry
	// Label is zero if it was handled. Otherwise it says why the message is parked or quarantined.
	Label outbox.Label
	// Parked is set if it had been parked before, and so has no position.
	Parked bool
	// Skipped is set if no handler takes it, and [Config.SkipUnknown] has let it go.
	Skipped bool
}

// DrainOptions changes what [Consumer.Drain] handles.
type DrainOptions struct {
	// Filter, if set, picks the messages to handle. One that it passes over holds up the later ones of its key.
	Filter func(outbox.Message) bool
	// OnlyNew leaves parked messages alone, as for a second call that is not to be their retry.
	OnlyNew bool
}

// Drain gives one try to each message that is parked, or is in the queue now, and returns what became of
// them. It is for tests, in which package outboxtest calls it, and needs a source made by [FromStore].
//
// It runs one handler at a time, keeps each key's order, and waits for nothing. It ignores backoffs,
// opens no breaker, and passes over what an open one would hold up. It doesn't reserve the topic, and
// no other consumer should be reading that.
func (c *Consumer) Drain(ctx context.Context, opts DrainOptions) ([]Drained, error) {
	source, ok := c.source.(local.Source)
	if !ok || c.parts.cfg.DeadLetters != nil {
		return nil, errors.New("consumer: Drain needs a source made by FromStore, and no DeadLetters in a broker")
	}
	if c.running.Swap(true) {
		return nil, errRunning
	}
	defer c.running.Store(false)
	d := drain{parts: c.parts, source: source, filter: opts.Filter}
	if d.filter == nil {
		d.filter = func(outbox.Message) bool { return true }
	}
	err := c.parts.parker.check(ctx)
	if err == nil && !opts.OnlyNew {
		err = d.parked(ctx)
	}
	if err == nil {
		err = d.pending(ctx)
	}
	if err != nil {
		return d.done, fmt.Errorf("consumer: drain: %w", err)
	}
	return d.done, ctx.Err()
}

// drain is one call of [Consumer.Drain].
type drain struct {
	parts  *parts
	source local.Source
	filter func(outbox.Message) bool
	done   []Drained
}

// try reports false if a breaker holds the message up.
func (d *drain) try(ctx context.Context, j *job) (result, bool) {
	r := d.parts.runner
	if j.unknown != nil {
		return r.try(j, terms{stop: ctx, grace: ctx}), true
	}
	if e, _ := r.gate.lookAtBreakers(j.route); e != enter && e != enterAsTrial {
		return untried, false
	}
	result := r.attempt(j, terms{stop: ctx, grace: ctx, uncounted: true})
	if result == setBack && !j.isQuarantined() && j.last != nil {
		// No breaker will open and no other call may follow, so there is no evidence to wait for.
		j.last.elsewhere = false
		r.judge.charge(j)
	}
	return result, result != untried
}

// parked goes by shelf id, which is each chain's order too.
func (d *drain) parked(ctx context.Context) error {
	lot := d.parts.lot
	q := outbox.ShelfQuery{States: []outbox.State{outbox.Dead, outbox.Waiting}, Subscription: &lot.Subscription, Limit: drainPage, Content: true}
	for {
		page, err := lot.Shelf.ListShelved(ctx, q)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, m := range page {
			if err := d.revisit(ctx, m); err != nil {
				return err
			}
		}
		q.After = page[len(page)-1].ShelfID
	}
}

func (d *drain) revisit(ctx context.Context, m outbox.Shelved) error {
	p := d.parts
	if m.Chain != "" {
		if first, err := p.lot.First(ctx, m.Chain, false); err != nil || first == nil || first.ShelfID != m.ShelfID {
			return err
		}
	}
	if !d.filter(m.Message) {
		return nil
	}
	j := &job{Message: m.Message, label: m.Label}
	j.identify(p.cfg, p.routes, m.Reason == outbox.ReasonUnknownType)
	j.label.State = outbox.Dead
	result, tried := d.try(ctx, j)
	switch {
	case !tried:
		return nil
	case result == handled:
		d.done = append(d.done, Drained{Entry: outbox.Entry{Message: m.Message}, Parked: true})
		_, err := p.lot.Shelf.Discard(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{m.Slot}})
		return err
	default:
		label := p.parker.labelOf(j)
		if d.done = append(d.done, Drained{Entry: outbox.Entry{Message: m.Message}, Label: label, Parked: true}); j.isQuarantined() {
			p.parker.announce(ctx, j, label)
		}
		return p.lot.Shelf.Relabel(ctx, outbox.RelabelRequest{Slot: m.Slot, Label: label})
	}
}

func (d *drain) pending(ctx context.Context) error {
	entries, err := d.source.Due(ctx)
	heldUp := make(map[outbox.Group]bool)
	for _, e := range entries {
		if g := e.Handle().Group(); err == nil && !heldUp[g] {
			var gone bool
			gone, err = d.take(ctx, e)
			heldUp[g] = !gone
		}
	}
	return err
}

// take reports whether the message has left the queue.
func (d *drain) take(ctx context.Context, e outbox.Entry) (gone bool, err error) {
	p := d.parts
	if !d.filter(e.Message) {
		return false, nil
	}
	j := &job{Message: e.Message, label: outbox.Label{Chain: p.parker.chainOf(e.Topic, e.Key)}, loan: d.source.Lend(e)}
	if j.label.Chain != "" {
		if first, err := p.lot.First(ctx, j.label.Chain, false); err != nil || first != nil {
			return false, err
		}
	}
	j.identify(p.cfg, p.routes, true)
	var label outbox.Label
	var skipped bool
	if errors.Is(j.unknown, errNoHandler) && p.cfg.SkipUnknown {
		p.counts.skipped.Add(1)
		skipped = true
	} else if result, tried := d.try(ctx, j); !tried {
		return false, nil
	} else if result == setBack {
		if label, err = p.lot.Put(ctx, j.Message, p.parker.labelOf(j)); err != nil {
			return false, err
		}
		p.parker.announce(ctx, j, label)
	}
	d.done = append(d.done, Drained{Entry: e, Label: label, Skipped: skipped})
	return true, d.source.Store.Ack(ctx, outbox.AckRequest{Topic: e.Topic, Handles: []outbox.Handle{e.Handle()}})
}
