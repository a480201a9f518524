package consumer

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// crashesInARow is how many sessions must have died after starting with the same message.
	crashesInARow = 2
	// maxStarts and maxMarks bound the record, in which the starts of processes that were killed stay.
	maxStarts, maxMarks = 32, 256
	// startTimeout bounds what a store that hangs can add to a start.
	startTimeout = 2 * time.Second
)

// crashWatch notices that processes keep dying at the same place in a subscription. Kafka, classic
// queues and a store's own queue don't count deliveries, so nothing else would.
//
// Each session records its first messages, and takes that back when it ends in good order. One that finds
// its own first messages left over by others parks a window of them. Their handlers then run
// under claims, which show what was running when the process died. A nil crashWatch does nothing.
type crashWatch struct {
	store        outbox.Records
	subscription string
	window       int
	log          *slog.Logger

	// own is nil until the first Receive.
	own start
	// toPark is how many more messages are under suspicion.
	toPark int
}

// start has a short fingerprint of each message of a session's first Receive.
type start []string

func (s start) overlaps(other start) bool {
	return slices.ContainsFunc(other, func(mark string) bool { return slices.Contains(s, mark) })
}

// suspects is told of each Receive, and returns how many of its first messages should be parked.
func (c *crashWatch) suspects(ctx context.Context, deliveries []outbox.Delivery) int {
	if c == nil || len(deliveries) == 0 {
		return 0
	}
	if c.own == nil {
		c.begin(ctx, deliveries)
	}
	n := min(c.toPark, len(deliveries))
	c.toPark -= n
	return n
}

func (c *crashWatch) begin(ctx context.Context, deliveries []outbox.Delivery) {
	for _, d := range deliveries[:min(len(deliveries), maxMarks)] {
		c.own = append(c.own, parking.Fingerprint(c.subscription, &d.Message)[:10])
	}
	var died int
	c.update(ctx, func(starts []start) []start {
		died = len(starts) - len(slices.DeleteFunc(slices.Clone(starts), c.own.overlaps))
		return append(starts[max(len(starts)+1-maxStarts, 0):], c.own)
	})
	if died >= crashesInARow {
		c.log.Warn("processes keep dying at the same messages; parking those, to find the cause", "first_id", deliveries[0].ID)
		c.toPark = c.window
	}
}

// survived takes back the session's start, and those that it has made good.
func (c *crashWatch) survived(ctx context.Context) {
	if c != nil && c.own != nil {
		c.update(ctx, func(starts []start) []start { return slices.DeleteFunc(starts, c.own.overlaps) })
	}
}

// update drops an error. A start that isn't recorded costs one more crash, and one that isn't taken back only some parking.
func (c *crashWatch) update(ctx context.Context, change func([]start) []start) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	name := "starts/" + c.subscription
	_ = bounded(ctx, func(ctx context.Context) error {
		return record.Retry(func() error {
			r, err := record.Get[[]start](ctx, c.store, name)
			if err != nil {
				return err
			}
			if r.Value = change(r.Value); len(r.Value) == 0 {
				return record.Delete(ctx, c.store, name, r.Version)
			}
			_, err = record.Swap(ctx, c.store, name, r.Version, r.Value)
			return err
		})
	})
}
