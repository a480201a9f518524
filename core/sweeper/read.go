package sweeper

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// lookBehindEvery is how many failed batches in a row lie between looks behind the head.
const lookBehindEvery = 16

// readHead reads the page to send from, and reports whether that is all there is to send.
//
// While nothing is being confirmed, the fault may lie with the messages at the head and not with
// the topic. So it sometimes reads a page from behind them.
func (b *batch) readHead(sendLimit int) (entries []outbox.Entry, all bool, err error) {
	if b.isSlow {
		sendLimit = min(sendLimit, b.limits.InFlight)
	}
	limit := b.cfg.BatchSize
	if b.fruitless == 0 && !b.permit.Trial {
		limit = min(limit, 8*sendLimit) // enough for a slow or limited topic to find different keys
	}
	now := time.Now()
	leftOut := b.suspects.strands(func(s *suspect) bool { return s.RetryAt.After(now) && !b.permit.Trial })
	entries, all, err = b.read(outbox.HeadQuery{Limit: limit, Without: selectionOf(leftOut)})
	if err != nil {
		return nil, false, err
	}
	b.suspects.prune(entries, leftOut, all)

	toTheEnd := all
	for depth := b.lookBehind(entries); depth > 0 && !toTheEnd; depth-- {
		// Look for something that has been tried less than anything on this page.
		least := b.suspects.leastFailures(entries)
		behind := b.suspects.strands(func(s *suspect) bool { return s.Failures >= max(least, 1) })
		maps.Copy(behind, leftOut)
		for i := 0; i < len(entries) && len(behind) < outbox.MaxSelection; i++ {
			behind[strandOf(entries[i].Key, entries[i].Position)] = true
		}
		entries, toTheEnd, err = b.read(outbox.HeadQuery{Limit: limit, Without: selectionOf(behind)})
		b.suspects.nothingBehind = err == nil && len(entries) == 0
		if b.suspects.nothingBehind {
			entries, _, err = b.read(outbox.HeadQuery{Limit: limit, Without: selectionOf(leftOut)})
		}
		if err != nil {
			return nil, false, err
		}
		leftOut = behind
	}
	return entries, all, nil
}

// lookBehind is how many pages to skip. Skipping keys can mean stepping over the whole backlog, so
// that is done seldom, unless the messages might be to blame.
func (b *batch) lookBehind(head []outbox.Entry) int {
	failures := b.fruitless
	if b.permit.Trial { // the breaker's count outlives this process
		failures = b.breakers.Status(breaker.Topic(b.name)).Trips + maxFruitless - 1
	}
	depth := failures % lookBehindEvery
	keyed := func(e outbox.Entry) bool { return e.Key != "" }
	// A page of one key has shown the fate of only one message.
	oneKey := !slices.ContainsFunc(head, func(e outbox.Entry) bool { return e.Key != head[0].Key })
	switch doubtful := b.suspects.doubtful; {
	case failures == 0:
		return 0
	case (depth == 1 || depth == 2) && (doubtful || failures > lookBehindEvery || !slices.ContainsFunc(head, keyed)):
		return depth
	case (doubtful || oneKey) && !b.suspects.nothingBehind && b.suspects.leastFailures(head) > 0:
		return 1
	default:
		return 0
	}
}

// read returns a page within the batch's memory budget, and whether that reaches the topic's end.
func (b *batch) read(q outbox.HeadQuery) (entries []outbox.Entry, toTheEnd bool, err error) {
	q.Topic, q.MaxBytes = b.name, b.slot.budget.readSize()
	for {
		if err := b.slot.reserve(b.life.work, q.MaxBytes); err != nil {
			return nil, false, err
		}
		ctx, cancel := context.WithTimeout(b.life.work, storeTimeout)
		page, err := b.store.Head(ctx, q)
		cancel()
		if err != nil {
			return nil, false, fmt.Errorf("read messages: %w", err)
		}
		if len(page.Entries) > 0 || page.NextSize <= q.MaxBytes {
			if err := b.checkRemoved(b.life.settle, q, page.Entries); err != nil {
				return nil, false, err
			}
			b.slot.shrink(sizeOf(page.Entries))
			return page.Entries, len(page.Entries) < q.Limit && page.NextSize == 0, nil
		}
		q.MaxBytes = page.NextSize
	}
}

func sizeOf(entries []outbox.Entry) int {
	size := 0
	for i := range entries {
		size += entries[i].Size()
	}
	return size
}
