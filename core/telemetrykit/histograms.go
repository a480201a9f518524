package telemetrykit

import (
	"iter"
	"time"

	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// Lags yields, for each message that a send has just had confirmed, the seconds for which it had been ready.
func Lags(e observe.Send) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		now := time.Now()
		for i, r := range e.Results {
			if r.Outcome == outbox.Confirmed && !yield(max(now.Sub(readySince(&e.Entries[i])), 0).Seconds()) {
				return
			}
		}
	}
}

func readySince(e *outbox.Entry) time.Time {
	// One that falls due before a sweeper has seen it never leaves the queue, and so keeps its QueuedAt.
	if e.DeliverAt.After(e.QueuedAt) {
		return e.DeliverAt
	}
	return e.QueuedAt
}

// LagBuckets are the bounds, in seconds, for [Lags].
func LagBuckets() []float64 {
	return []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30, 60, 300, 1800, 10800}
}

// DurationBuckets are the bounds, in seconds, for sends and handlers. They are those of
// OpenTelemetry's messaging conventions, and one more for the default timeouts.
func DurationBuckets() []float64 {
	return []float64{.005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 30}
}
