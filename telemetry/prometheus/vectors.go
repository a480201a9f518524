package prometheus

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

// vectors are the metrics that count this process's own work.
type vectors struct {
	all []*prometheus.MetricVec

	publishResults, publishRetries, deadLetters *prometheus.CounterVec
	handlerResults, handlerRetries, setAside    *prometheus.CounterVec
	calls, probes, transitions, trips           *prometheus.CounterVec
	publishDuration, lag, handlerDuration       *prometheus.HistogramVec
}

func newVectors() *vectors {
	v := new(vectors)
	durations, lags := telemetrykit.DurationBuckets(), telemetrykit.LagBuckets()

	v.publishResults = v.counter("outfuse_publish_results_total", "Messages handed to a publisher, by outcome.", "topic", "outcome")
	v.publishRetries = v.counter("outfuse_publish_retries_total", "Messages handed to a publisher that had failed before.", "topic")
	v.publishDuration = v.histogram("outfuse_publish_duration_seconds", "Time that a publisher took for a batch.", durations, "topic")
	v.lag = v.histogram("outfuse_publish_lag_seconds", "Time from adding, releasing or replaying a message to its confirmation.", lags, "topic")
	v.deadLetters = v.counter("outfuse_publish_dead_letters_total", "Messages that a sweeper made dead letters.", "topic")

	v.handlerResults = v.counter("outfuse_handler_results_total", "Runs of a handler, by outcome.", "subscription", "outcome")
	v.handlerRetries = v.counter("outfuse_handler_retries_total", "Runs of a handler on a message that had failed before.", "subscription")
	v.handlerDuration = v.histogram("outfuse_handler_duration_seconds", "Time that a handler took.", durations, "subscription")
	v.setAside = v.counter("outfuse_handler_set_aside_total", "Messages that a consumer made dead letters, or quarantined.", "subscription", "state")

	v.calls = v.counter("outfuse_dependency_calls_total", "Guarded calls, by outcome.", "dependency", "outcome")
	v.probes = v.counter("outfuse_probes_total", "Health probes, by outcome.", "kind", "name", "outcome")
	v.transitions = v.counter("outfuse_breaker_transitions_total", "Transitions that this process made, by the new state.", "kind", "name", "state")
	v.trips = v.counter("outfuse_breaker_trips_total", "Transitions that this process made from the closed state.", "kind", "name")
	return v
}

func (v *vectors) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	v.all = append(v.all, vector.MetricVec)
	return vector
}

func (v *vectors) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	v.all = append(v.all, vector.MetricVec)
	return vector
}

// line is the series of one name. Those that its kind lacks are nil.
type line struct {
	published     map[outbox.Outcome]prometheus.Counter
	handled       map[observe.Outcome]prometheus.Counter
	calls, probes map[observe.Outcome]prometheus.Counter
	setAside      map[outbox.State]prometheus.Counter
	transitions   map[breaker.State]prometheus.Counter

	retries, trips prometheus.Counter
	duration, lag  prometheus.Observer
}

// open starts all of a name's series at zero, since increase() can't see a series' first value.
func (v *vectors) open(n breaker.Name) *line {
	kind, name := string(n.Kind), n.Name
	l := &line{
		transitions: each(v.transitions, []string{kind, name}, breaker.Closed, breaker.Open, breaker.HalfOpen, breaker.Held),
		trips:       v.trips.WithLabelValues(kind, name),
	}
	switch n.Kind {
	case breaker.KindTopic:
		l.published = make(map[outbox.Outcome]prometheus.Counter)
		for outcome := range new(telemetrykit.Outcomes).All() {
			l.published[outcome] = v.publishResults.WithLabelValues(name, telemetrykit.OutcomeLabel(outcome))
		}
		l.retries = v.publishRetries.WithLabelValues(name)
		l.duration, l.lag = v.publishDuration.WithLabelValues(name), v.lag.WithLabelValues(name)
		l.setAside = map[outbox.State]prometheus.Counter{outbox.Dead: v.deadLetters.WithLabelValues(name)}
		l.probes = each(v.probes, []string{kind, name}, observe.Succeeded, observe.Failed)
	case breaker.KindSubscription:
		l.handled = each(v.handlerResults, []string{name}, observe.Succeeded, observe.Failed, observe.Deferred, observe.Interrupted)
		l.retries = v.handlerRetries.WithLabelValues(name)
		l.duration = v.handlerDuration.WithLabelValues(name)
		l.setAside = each(v.setAside, []string{name}, outbox.Dead, outbox.Quarantined)
	case breaker.KindDependency:
		l.calls = each(v.calls, []string{name}, observe.Succeeded, observe.Failed)
		l.probes = each(v.probes, []string{kind, name}, observe.Succeeded, observe.Failed)
	}
	return l
}

// each returns a counter for each value of the vector's last label.
func each[Last ~string](vector *prometheus.CounterVec, first []string, values ...Last) map[Last]prometheus.Counter {
	counters := make(map[Last]prometheus.Counter, len(values))
	for _, value := range values {
		counters[value] = vector.WithLabelValues(append(first, string(value))...)
	}
	return counters
}

func (v *vectors) retire(n breaker.Name) {
	for _, vector := range v.all {
		vector.DeletePartialMatch(prometheus.Labels{string(n.Kind): n.Name})
		vector.DeletePartialMatch(prometheus.Labels{"kind": string(n.Kind), "name": n.Name})
	}
}
