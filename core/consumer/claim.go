package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

// claimFor is how long a claim outlasts its process, while the store is quick.
const claimFor = 6 * time.Second

// claim keeps other processes off a parked message while its handler runs. It is no more than a
// label with a later due time. So it ends by itself if its process dies, and the label then shows
// that the message was running.
type claim struct {
	shelf  outbox.Shelf
	faults *faults
	grace  time.Duration
	// writeTime is how long the last write of any claim took. A claim must outlast its own write and the next two,
	// or on a slow store processes would take each other's for those of the dead.
	writeTime *atomic.Int64
	// lost is closed if someone else has changed the message.
	lost chan struct{}

	slot  outbox.Slot
	label outbox.Label
	// inDoubt is set after a write that may have landed, and so have raised the version.
	inDoubt bool
	// ending and ended are nil until it is taken.
	ending, ended chan struct{}
}

// take reports whether the message is ours. If so, it stays ours until end is called.
func (c *claim) take(stop context.Context, label outbox.Label, alone bool) bool {
	if c.label = label; alone {
		c.label.Reason = outbox.ReasonRunningAlone
	} else {
		c.label.Reason = outbox.ReasonRunning
	}
	if !c.faults.persist(stop, "claim a parked message", func(context.Context) error { return c.renew(stop) }) || isClosed(c.lost) {
		return false
	}
	c.ending, c.ended = make(chan struct{}), make(chan struct{})
	go c.keep(stop)
	return true
}

func (c *claim) keep(stop context.Context) {
	defer close(c.ended)
	keeping := c.faults.newTask("keep hold of a parked message")
	defer keeping.abandon()
	for wait := claimFor / 3; !isClosed(c.lost); {
		select {
		case <-c.ending:
			if c.inDoubt {
				_ = c.renew(stop) // to learn its version
			}
			return
		case <-time.After(wait):
		}
		if err := c.renew(stop); err != nil {
			wait = min(keeping.failed(err), claimFor/6)
		} else {
			wait = claimFor / 3
			keeping.worked()
		}
	}
}

func (c *claim) renew(stop context.Context) error {
	ctx, end := waits.Outlive(stop, c.grace)
	defer end()
	return bounded(ctx, c.write)
}

func (c *claim) write(ctx context.Context) error {
	if c.inDoubt {
		found, err := c.shelf.ListShelved(ctx, outbox.ShelfQuery{ShelfID: c.slot.ShelfID, Limit: 1})
		if err != nil {
			return err
		}
		if len(found) == 1 && found[0].Version == c.slot.Version+1 && found[0].Due.Equal(c.label.Due) {
			c.slot.Version++
		}
	}
	began := time.Now()
	c.label.Due = began.Add(claimFor + 3*time.Duration(c.writeTime.Load())).Truncate(time.Millisecond)
	err := c.shelf.Relabel(ctx, outbox.RelabelRequest{Slot: c.slot, Label: c.label})
	c.writeTime.Store(int64(time.Since(began)))
	switch c.inDoubt = false; {
	case err == nil:
		c.slot.Version++
	case errors.Is(err, outbox.ErrConflict):
		close(c.lost)
	default:
		c.inDoubt = true
		return err
	}
	return nil
}

// end stops renewing the claim, and returns the message's current slot and whether it was ever taken.
func (c *claim) end() (slot outbox.Slot, taken bool) {
	if c.ending != nil {
		close(c.ending)
		<-c.ended
	}
	return c.slot, c.ending != nil
}
