package consumer

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/skips"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// maxFruitless is how many messages may be parked for failures, with no success between them. After
	// a bad deploy, the whole queue would otherwise drain into the store.
	maxFruitless = 1000
	// callsAtOnce is enough to keep a store busy, and leaves the rest of a large pool to the application.
	callsAtOnce = 16
	// triesToRefuse is how often in a row a letterbox that otherwise works must fail to take a message. One
	// that is only flaky mustn't pass for refusing, since the broker may be about to drop that message.
	triesToRefuse = 4
	// parkAMessage names the task, for logs and faults.
	parkAMessage = "park a message"
)

// letterbox is where messages are parked: the store, or a broker.
type letterbox interface {
	// put keeps a message, and returns the label that it got.
	put(ctx context.Context, m outbox.Message, l outbox.Label) (outbox.Label, error)
	// check returns an error if it can tell that no message could be kept now.
	check(ctx context.Context) (keepsOrder bool, err error)
	// blamesTheMessage reports whether put's error is due to that message, and not to an outage.
	blamesTheMessage(ctx context.Context, err error) bool
}

type storeBox struct{ lot parking.Lot }

func (b storeBox) put(ctx context.Context, m outbox.Message, l outbox.Label) (outbox.Label, error) {
	return b.lot.Put(ctx, m, l)
}

func (b storeBox) check(ctx context.Context) (bool, error) { return b.lot.Check(ctx) }

// blamesTheMessage goes by whether another write works, since each store has its own error for a message that is too large.
func (b storeBox) blamesTheMessage(ctx context.Context, _ error) bool {
	return bounded(ctx, func(ctx context.Context) error { _, err := b.lot.Check(ctx); return err }) == nil
}

// parker puts messages in the letterbox, and tells the stats, the log and the observers.
type parker struct {
	cfg      *Config
	log      *slog.Logger
	box      letterbox
	own      *circuit.Circuit
	orders   outbox.Records // where operators' skips are, or nil
	notifier *notify.Notifier
	faults   *faults
	counts   *counts

	calls *semaphore.Weighted
	// keepsOrder is what the letterbox said when it was checked.
	keepsOrder atomic.Bool
}

// awaitLetterbox returns once messages can be parked, or ctx has ended.
func (p *parker) awaitLetterbox(ctx context.Context) {
	p.faults.persist(ctx, parkAMessage, p.check)
}

func (p *parker) check(ctx context.Context) error {
	keepsOrder, err := p.box.check(ctx)
	if err == nil && !keepsOrder && p.cfg.DeadLetters == nil {
		p.log.Warn("the store keeps no chains, so a message that is parked leaves its key's order")
	}
	p.keepsOrder.Store(keepsOrder)
	return err
}

// chainOf is empty for a message that no other waits for once it is parked.
func (p *parker) chainOf(topic, key string) string {
	if p.cfg.Unordered || !p.keepsOrder.Load() {
		return ""
	}
	return parking.ChainOf(p.cfg.Name, topic, key)
}

// inTurn makes one of the calls that each key in hand might otherwise make at the same moment.
func (p *parker) inTurn(ctx context.Context, call func(context.Context) error) error {
	if err := p.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.calls.Release(1)
	return bounded(ctx, call)
}

// labelOf is what a job is to be kept with.
func (p *parker) labelOf(j *job) outbox.Label {
	l := j.label
	if l.Subscription = p.cfg.Name; j.isQuarantined() && (p.cfg.PassQuarantined || l.Reason == outbox.ReasonSkipped) {
		l.Chain = ""
	}
	return l
}

// park keeps trying while the letterbox is down, until stop ends. A write that is under way then has
// until the end of grace, since one that was cut short could leave the message in both places.
//
// It gives up on a message that the letterbox won't take, as when it is too large, since its
// handler may yet settle it. For one that is to be quarantined there is no such hope, so it gives
// up only once the subscription has ended, and another must begin.
func (p *parker) park(stop, grace, subscription context.Context, j *job) (label outbox.Label, parked, refused bool) {
	put := func(ctx context.Context) (err error) {
		label, err = p.box.put(ctx, j.Message, p.labelOf(j))
		return err
	}
	p.faults.persist(stop, parkAMessage, func(context.Context) error {
		if j.isLost() {
			return nil
		}
		err := p.inTurn(grace, put)
		mayGiveUp := !j.isQuarantined() || subscription.Err() != nil
		for tries := 1; err != nil && mayGiveUp && p.box.blamesTheMessage(grace, err); tries++ {
			if tries == triesToRefuse {
				p.log.Error("can't park a message; it stays with its source", "id", j.ID, "error", err)
				refused = true
				return nil
			}
			err = p.inTurn(grace, put)
		}
		if parked = err == nil; !parked {
			return fmt.Errorf("message %q: %w", j.ID, err)
		}
		return nil
	})
	return label, parked, refused
}

// announce tells of a message that has left its source, or has been quarantined.
func (p *parker) announce(ctx context.Context, j *job, l outbox.Label) {
	if l.State == outbox.Quarantined {
		p.counts.quarantined.Add(1)
		p.log.Error("message quarantined", "id", j.ID, "type", j.Type, "reason", l.Reason, "attempts", l.Attempts, "error", l.LastError)
	} else {
		p.counts.deadLettered.Add(1)
	}
	p.notifier.SetAside(ctx, observe.SetAside{Topic: j.Topic, Subscription: p.cfg.Name, State: l.State, Reason: l.Reason})
	if l.Reason != outbox.ReasonSkipped || p.orders == nil {
		return
	}
	if err := bounded(ctx, func(ctx context.Context) error { return skips.Set(ctx, p.orders, p.cfg.Name, j.ID, false) }); err != nil {
		p.log.Warn("can't end the order to skip a message; its first replay will be skipped too", "id", j.ID, "error", err)
	}
}

// countFruitless notes that a message was parked, first or behind one with this label. It pauses the
// subscription when failures have parked too many.
func (p *parker) countFruitless(first outbox.Label) {
	if first.State != outbox.Quarantined && first.Reason != outbox.ReasonFailed {
		return
	}
	if p.counts.fruitless.Add(1)%maxFruitless == 0 {
		p.own.Open(fmt.Errorf("%d messages were parked with no success between them; the last error: %s", maxFruitless, first.LastError))
	}
}
