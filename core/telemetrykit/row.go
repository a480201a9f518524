package telemetrykit

import (
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
)

// lateAfter is the age, in seconds, from which a backlog is more than ordinary traffic.
const lateAfter = 60

// row is the gauges of a topic, subscription or dependency, or of many together.
type row struct {
	name string
	// idle is set if the status doesn't list it.
	idle bool

	closed, open, halfOpen, held int
	trippedAt                    time.Time

	pending, scheduled, dead, quarantined, waiting count
	oldest                                         float64
	blockedKeys                                    int
	// Of many topics together, some can be reserved while others have messages for a sweeper.
	reserved, needsSweeper bool
}

type count struct {
	n      int
	capped bool
}

func (c count) plus(more count) count { return count{c.n + more.n, c.capped || more.capped} }

func newRow(name string, b admin.BreakerStatus) row {
	r := row{name: name, trippedAt: b.Since}
	switch b.Breaker {
	case breaker.Open:
		r.open = 1
	case breaker.HalfOpen:
		r.halfOpen = 1
	case breaker.Held:
		r.held = 1
	default:
		r.closed = 1
	}
	return r
}

type severity int

// Holds and dead letters can pile up for months, and must not crowd out what is failing now.
const (
	healthy severity = iota
	hasDeadLetters
	held
	late
	blocked
	tripped
)

func (r *row) severity() severity {
	switch {
	case r.open+r.halfOpen > 0:
		return tripped
	case r.held > 0:
		return held
	case r.blockedKeys > 0:
		return blocked
	case r.oldest >= lateAfter:
		return late
	case r.dead.n+r.quarantined.n > 0:
		return hasDeadLetters
	default:
		return healthy
	}
}

// absorb adds up the counts, and keeps the greater of the ages.
func (r *row) absorb(more row) {
	r.closed, r.open, r.halfOpen, r.held = r.closed+more.closed, r.open+more.open, r.halfOpen+more.halfOpen, r.held+more.held
	if !more.trippedAt.IsZero() && (r.trippedAt.IsZero() || more.trippedAt.Before(r.trippedAt)) {
		r.trippedAt = more.trippedAt
	}
	r.pending, r.scheduled = r.pending.plus(more.pending), r.scheduled.plus(more.scheduled)
	r.dead, r.quarantined = r.dead.plus(more.dead), r.quarantined.plus(more.quarantined)
	r.waiting = r.waiting.plus(more.waiting)
	r.reserved, r.needsSweeper = r.reserved || more.reserved, r.needsSweeper || more.needsSweeper
	r.oldest, r.blockedKeys = max(r.oldest, more.oldest), r.blockedKeys+more.blockedKeys
}

func (r *row) appendTo(samples []Sample, kind breaker.Kind, label string, breakersUp bool) []Sample {
	add := func(gauge Gauge, value float64, labels ...string) {
		samples = append(samples, Sample{Gauge: gauge, Labels: labels, Value: value})
	}
	addCount := func(gauge, capped Gauge, state string, c count) {
		add(gauge, float64(c.n), label, state)
		add(capped, flag(c.capped), label, state)
	}
	switch kind {
	case breaker.KindTopic:
		addCount(gaugeTopicMessages, gaugeTopicMessagesCapped, "pending", r.pending)
		addCount(gaugeTopicMessages, gaugeTopicMessagesCapped, "scheduled", r.scheduled)
		addCount(gaugeTopicMessages, gaugeTopicMessagesCapped, "dead", r.dead)
		add(gaugeTopicOldest, r.oldest, label)
		add(gaugeTopicBlockedKeys, float64(r.blockedKeys), label)
		if r.reserved && !r.needsSweeper {
			add(gaugeTopicReserved, 1, label)
		}
	case breaker.KindSubscription:
		addCount(gaugeSubscriptionMessages, gaugeSubscriptionMessagesCapped, "dead", r.dead)
		addCount(gaugeSubscriptionMessages, gaugeSubscriptionMessagesCapped, "quarantined", r.quarantined)
		addCount(gaugeSubscriptionMessages, gaugeSubscriptionMessagesCapped, "waiting", r.waiting)
		add(gaugeSubscriptionBlockedKeys, float64(r.blockedKeys), label)
	}
	// Without the shared state, "closed" only means that this process has heard of nothing else.
	if breakersUp || r.open+r.halfOpen+r.held > 0 {
		add(gaugeBreakerState, float64(r.closed), string(kind), label, string(breaker.Closed))
		add(gaugeBreakerState, float64(r.open), string(kind), label, string(breaker.Open))
		add(gaugeBreakerState, float64(r.halfOpen), string(kind), label, string(breaker.HalfOpen))
		add(gaugeBreakerState, float64(r.held), string(kind), label, string(breaker.Held))
		add(gaugeBreakerTripped, r.trippedSeconds(), string(kind), label)
	}
	return samples
}

func (r *row) trippedSeconds() float64 {
	if r.trippedAt.IsZero() {
		return 0
	}
	return max(time.Since(r.trippedAt), 0).Truncate(time.Millisecond).Seconds()
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
