package sweeper

import (
	"slices"

	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// retryStep reads failing messages whose backoff is over, if they could be sent at once.
func (d *dispatcher) retryStep() *step {
	if d.judge.Len() == 0 {
		return nil
	}
	if s := d.retryStepFor(false, &d.retryLine, d.limit.Value()); s != nil || d.allowanceForAlone() <= 0 {
		return s
	}
	return d.retryStepFor(true, &d.aloneLine, max(d.limit.Value(), 16))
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
