package outboxtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/panics"
	"github.com/outfuse/outfuse/core/outbox"
)

var errFailing = errors.New("outboxtest: the test has made this topic fail")

// destination is a publisher that fails on demand, and remembers what it has confirmed.
type destination struct {
	next   outbox.Publisher // nil confirms everything
	filter func(outbox.Message) bool

	mu        sync.Mutex
	failures  map[string]int // for each topic, the calls of Fail that are yet to be mended
	deliverAt map[outbox.Ref]time.Time
	confirmed []outbox.Entry
	collected int // how many of confirmed Deliver has returned
	// taken have left the queue through Consume. They still count as added.
	taken []outbox.Entry
}

func newDestination(cfg Config) *destination {
	return &destination{next: cfg.Publisher, filter: cfg.Filter, failures: make(map[string]int), deliverAt: make(map[outbox.Ref]time.Time)}
}

func (d *destination) Route(topic string) (outbox.Route, bool) {
	if d.next == nil {
		return outbox.Route{}, true
	}
	return d.next.Route(topic)
}

func (d *destination) Publish(ctx context.Context, batch outbox.Batch) []outbox.Result {
	if d.failing(batch.Topic) {
		return batch.All(outbox.Result{Outcome: outbox.Faulted, Err: errFailing})
	}
	results := d.pass(ctx, batch)
	for i, r := range results {
		if e := batch.Entries[i]; r.Outcome == outbox.Confirmed && d.filter(e.Message) {
			d.remember(e)
		}
		if pause, ok := errors.AsType[*outbox.RetryAfterError](r.Err); ok {
			results[i].Err = pause.Err // a test waits for nothing
		}
	}
	return results
}

func (d *destination) pass(ctx context.Context, batch outbox.Batch) (results []outbox.Result) {
	if d.next == nil {
		return batch.All(outbox.Result{Outcome: outbox.Confirmed})
	}
	defer func() {
		if p := recover(); p != nil {
			results = batch.All(outbox.Result{Outcome: outbox.Faulted, Err: fmt.Errorf("%w: %v", panics.ErrPublisher, p)})
		}
	}()
	return d.next.Publish(ctx, batch)
}

// released is told of a scheduled message before the store moves it back to the queue.
func (d *destination) released(m outbox.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deliverAt[m.Ref()] = m.DeliverAt
}

// asAdded restores the time that the store drops from a scheduled message when it releases that.
func (d *destination) asAdded(m outbox.Message) outbox.Message {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at, released := d.deliverAt[m.Ref()]; released {
		m.DeliverAt = at
	}
	return m
}

func (d *destination) fail(topic string) (mend func()) {
	count := func(n int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.failures[topic] += n
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

func (d *destination) failing(topic string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failures[topic] > 0
}

func (d *destination) remember(e outbox.Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.confirmed = append(d.confirmed, clone(e))
}

func (d *destination) consumed(e outbox.Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taken = append(d.taken, clone(e))
}

// all returns everything that was confirmed or consumed.
func (d *destination) all() []outbox.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cloneAll(slices.Concat(d.confirmed, d.taken))
}

// collect returns what was confirmed since its last call.
func (d *destination) collect() []outbox.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	fresh := d.confirmed[d.collected:]
	d.collected = len(d.confirmed)
	return cloneAll(fresh)
}

func cloneAll(entries []outbox.Entry) []outbox.Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i] = clone(entries[i])
	}
	return entries
}

func clone(e outbox.Entry) outbox.Entry {
	e.Body, e.Headers = bytes.Clone(e.Body), maps.Clone(e.Headers)
	return e
}
