package outbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/outfuse/outfuse/core/internal/panics"
)

// Publisher hands messages to a destination.
type Publisher interface {
	// Route reports whether this publisher takes the topic. It does no I/O: a destination that is
	// missing or down is for Publish to report.
	Route(topic string) (Route, bool)

	// Publish tries each entry once, in any order, and returns their results in the order given.
	// It reconnects by itself. When ctx ends it returns promptly, with [Faulted] for whatever is
	// still unanswered. It neither changes nor keeps the batch.
	Publish(ctx context.Context, batch Batch) []Result
}

// Route is how a publisher takes a topic.
type Route struct {
	// InFlight is how many entries one call of Publish should carry, unless the topic has a limit
	// of its own. With 0 it carries as many as the sweeper has read.
	InFlight int
}

// Batch is entries of one topic, no two of which have the same non-empty key.
type Batch struct {
	Topic   string
	Entries []Entry
}

// All returns the same result for each of the batch's entries.
func (b Batch) All(r Result) []Result {
	results := make([]Result, len(b.Entries))
	for i := range results {
		results[i] = r
	}
	return results
}

// PublisherFunc is a [Publisher] for every topic that sends one message at a time.
// It is called concurrently, by default for up to 16 messages of each topic.
type PublisherFunc func(ctx context.Context, e Entry) Result

// Route implements [Publisher].
func (PublisherFunc) Route(string) (Route, bool) { return Route{InFlight: 16}, true }

// Publish implements [Publisher]. A panic in f is that message's [Ambiguous] result.
func (f PublisherFunc) Publish(ctx context.Context, batch Batch) []Result {
	results := make([]Result, len(batch.Entries))
	var wg sync.WaitGroup
	for i := range batch.Entries {
		wg.Go(func() {
			defer func() {
				if p := recover(); p != nil {
					results[i] = Result{Outcome: Ambiguous, Err: fmt.Errorf("%w: %v", panics.ErrPublisher, p)}
				}
			}()
			results[i] = f(ctx, batch.Entries[i])
		})
	}
	wg.Wait()
	return results
}
