package sweeper

import (
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// othersPerAlone is how many other sends give a message that fails alone a turn.
const othersPerAlone = 3

// retries is the share of a topic's reads and sends that its failing messages get.
type retries struct {
	// line has those whose failure may have been an outage's, and aloneLine those that fail alone.
	line, aloneLine window.Line
	// areNext is set if it is their turn to be read.
	areNext bool
	// aloneAt holds back those that fail alone, after one of them has had a Retry-After.
	aloneAt time.Time
	// others counts the other sends that no message which fails alone has had a turn for.
	others int
}

// earned is how many messages that fail alone may go ahead of the others.
func (r *retries) earned() int { return r.others / othersPerAlone }

func (r *retries) noteSend(f *flight, limit int) {
	if f.kind == aloneFlight {
		r.others = max(r.others-othersPerAlone, 0)
	} else {
		r.others = min(r.others+len(f.entries), othersPerAlone*shareForAlone(limit))
	}
}

func shareForAlone(limit int) int { return max(limit/4, 1) }

// allowanceForAlone is the small part of the limit for messages that keep failing. Those that hang
// give their place up after a while, but may never fill more than half of the ceiling.
func (d *dispatcher) allowanceForAlone() int {
	if !d.reached(d.retries.aloneAt) || !d.tenure.wantedSince.IsZero() {
		return 0
	}
	return min(shareForAlone(d.limit.Value())-d.flights.messages[aloneFlight][young], max(d.settings.InFlight/2, 1)-d.flights.of(aloneFlight))
}

// retryStep reads failing messages whose backoff is over, if they could be sent at once.
func (d *dispatcher) retryStep() *step {
	if d.judge.Len() == 0 {
		return nil
	}
	if s := d.retryStepFor(false, &d.retries.line, d.limit.Value()); s != nil || d.allowanceForAlone() <= 0 {
		return s
	}
	return d.retryStepFor(true, &d.retries.aloneLine, max(d.limit.Value(), 16))
}

func (d *dispatcher) retryStepFor(alone bool, line *window.Line, n int) *step {
	c := d.sweep
	if next := d.judge.NextRetry(alone); next.IsZero() || d.window.Ready(line) > 0 || !d.mayHoldMore() || !d.reached(next) {
		return nil
	}
	due := d.judge.Due(d.now, min(n, maxKeysRead), alone, func(g outbox.Group) bool {
		return !d.window.Has(g) && (c.goal == keepFlowing || d.judge.WorthRetrying(g, c.began))
	})
	if len(due) == 0 {
		d.wakeAt(d.judge.NextRetry(alone))
		return nil
	}
	groups := make([]outbox.Group, len(due))
	for i := range due {
		groups[i] = due[i].Handle().Group()
	}
	q := outbox.HeadQuery{Only: outbox.Select(groups), Limit: len(groups) + 1}
	if d.reader.keys != nil && !due[0].Timed {
		q.PerKey = 1
	}
	return d.readStep(c, read{query: q, admit: func(*outbox.Entry) bool { return true }, then: func(r readResult) {
		d.window.Reorder(line, groups) // the page is by position, and the oldest would take every turn
		if !r.toTheEnd || r.skipped {
			return // those that it didn't reach are offered again
		}
		for i, g := range groups {
			if !slices.Contains(r.Admitted, g) {
				d.judge.Forget(due[i].Handle())
				d.finder.want(g)
			}
		}
	}})
}
