package prometheus

import (
	"context"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

// Observer feeds the counters and histograms. Give it to every sweeper, consumer and guard.
func (m *Metrics) Observer() observe.Observer {
	return m.kit.Observer(telemetrykit.Recorder[*line]{
		Sent:         sent,
		Handled:      handled,
		Called:       func(_ context.Context, l *line, o observe.Outcome) { l.calls[o].Inc() },
		Probed:       func(_ context.Context, l *line, o observe.Outcome) { l.probes[o].Inc() },
		SetAside:     func(_ context.Context, l *line, e observe.SetAside) { l.setAside[e.State].Inc() },
		Transitioned: func(_ context.Context, l *line, to breaker.State) { l.transitions[to].Inc() },
		Tripped:      func(_ context.Context, l *line) { l.trips.Inc() },
	})
}

func sent(_ context.Context, l *line, e observe.Send, counts telemetrykit.Outcomes) {
	for outcome, n := range counts.All() {
		if n > 0 {
			l.published[outcome].Add(float64(n))
		}
	}
	l.retries.Add(float64(e.Retries))
	l.duration.Observe(e.Took.Seconds())
	for lag := range telemetrykit.Lags(e) {
		l.lag.Observe(lag)
	}
}

func handled(_ context.Context, l *line, e observe.Handling) {
	l.handled[e.Outcome].Inc()
	l.duration.Observe(e.Took.Seconds())
	if e.Retry {
		l.retries.Inc()
	}
}
