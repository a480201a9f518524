package activity

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// maxLines bounds the memory spent on topics that come and go.
	maxLines = 10_000
	// maxReportBytes bounds what a process writes in each step.
	maxReportBytes = 64 << 10
)

// tally is what has happened since a reporter last looked. Adding to it reads no clock.
type tally struct {
	mu          sync.Mutex
	counts      map[breaker.Name]count
	transitions []Transition

	// A guard's successes are counted apart, since the lock would cost more than the rest of the call.
	answered atomic.Int64
}

type count struct {
	succeeded, failed int
	lastError         error
}

// Observer is how the reporter learns what happens. Ask for it before Run.
func (r *Reporter) Observer() observe.Observer {
	if r.store == nil {
		return observe.Observer{}
	}
	t := &r.tally
	return observe.Observer{Sent: t.sent, Handled: t.handled, Transitioned: t.transitioned}
}

func (t *tally) sent(_ context.Context, e observe.Send) {
	var c count
	for _, r := range e.Results {
		if r.Outcome == outbox.Confirmed {
			c.succeeded++
		} else if r.Outcome != outbox.NotAttempted {
			c.failed, c.lastError = c.failed+1, r.Err
		}
	}
	t.add(breaker.Topic(e.Topic), c)
}

func (t *tally) handled(_ context.Context, e observe.Handling) {
	if e.Outcome == observe.Succeeded || e.Outcome == observe.Failed {
		t.add(breaker.Subscription(e.Subscription), countOf(e.Err))
	}
}

// Called counts a guarded call under the standing name. As an observer it would slow each one down.
func (r *Reporter) Called(err error) {
	switch {
	case r.store == nil:
	case err == nil:
		r.tally.answered.Add(1)
	default:
		r.tally.add(r.standing, countOf(err))
	}
}

func countOf(err error) count {
	if err != nil {
		return count{failed: 1, lastError: err}
	}
	return count{succeeded: 1}
}

func (t *tally) add(name breaker.Name, more count) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, known := t.counts[name]
	if !known && len(t.counts) >= maxLines {
		return
	}
	if c.succeeded, c.failed = c.succeeded+more.succeeded, c.failed+more.failed; more.lastError != nil {
		c.lastError = more.lastError
	}
	t.counts[name] = c
}

func (t *tally) transitioned(ctx context.Context, e breaker.Transition) {
	if !e.Observed && ctx.Value(orderKey{}) == nil {
		t.keep(NewTransition(e.From, e.To, ""))
	}
}

func (t *tally) keep(transitions ...Transition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, transition := range transitions {
		t.transitions = extend(t.transitions, transition)
	}
}

func (t *tally) takeTransitions() (taken []Transition) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, t.transitions = t.transitions, nil
	return taken
}

func (t *tally) takeCounts(dependency breaker.Name) (taken map[breaker.Name]count) {
	if n := t.answered.Swap(0); n > 0 {
		t.add(dependency, count{succeeded: int(n)})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	taken, t.counts = t.counts, make(map[breaker.Name]count)
	return taken
}

// lines is a process's traffic over the last steps.
type lines map[breaker.Name]*Line

// enter books counts under a step, and forgets the lines that have been quiet for too long.
func (ls lines) enter(step int64, counts map[breaker.Name]count) {
	for name := range counts {
		if ls[name] == nil && len(ls) < maxLines {
			ls[name] = &Line{Kind: name.Kind, Name: name.Name}
		}
	}
	for name, l := range ls {
		c := counts[name]
		l.Succeeded.add(step, c.succeeded)
		l.Failed.add(step, c.failed)
		switch {
		case c.lastError != nil:
			l.LastError, l.FailedAt = brief(failure.Text(failure.Vet(c.lastError))), time.Now().UTC()
		case l.Failed.Counts != nil:
		case l.Succeeded.Counts != nil:
			l.LastError, l.FailedAt = "", time.Time{}
		default:
			delete(ls, name)
		}
	}
}

// foremost returns as many as fit in a report: first those that fail, and then the busiest.
func (ls lines) foremost() (chosen []Line) {
	failed, succeeded := make(map[*Line]int, len(ls)), make(map[*Line]int, len(ls))
	for _, l := range ls {
		failed[l], succeeded[l] = l.Failed.sum(), l.Succeeded.sum()
	}
	room := maxReportBytes
	for _, l := range slices.SortedFunc(maps.Values(ls), func(a, b *Line) int {
		return cmp.Or(cmp.Compare(failed[b], failed[a]), cmp.Compare(succeeded[b], succeeded[a]), cmp.Compare(a.Name, b.Name))
	}) {
		encoded, _ := json.Marshal(l) // an error shows again when the report is written
		if room -= len(encoded); room < 0 {
			break
		}
		chosen = append(chosen, *l)
	}
	return chosen
}
