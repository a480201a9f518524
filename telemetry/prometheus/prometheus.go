// Package prometheus exports an outbox's metrics through client_golang.
// The files dashboard.json and alerts.yml beside it are made for them.
package prometheus

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

// Config configures [Metrics]. Its zero value is ready for production.
type Config struct {
	// MaxNames is how many healthy topics have series of their own, and likewise subscriptions and
	// dependencies. Failing ones have room besides. The rest share the name "(other)".
	// It defaults to 100.
	MaxNames int
	// Timeout is how long a scrape waits for the store before it shows it as down. Keep it below
	// Prometheus's scrape_timeout. It defaults to 5 seconds.
	Timeout time.Duration
	// Logger hears why the store is shown as down. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Metrics is a [prometheus.Collector] for one outbox. It is safe for concurrent use.
type Metrics struct {
	kit     *telemetrykit.Kit[*line]
	vectors *vectors
	gauges  map[telemetrykit.Gauge]*prometheus.Desc
}

var _ prometheus.Collector = (*Metrics)(nil)

// New returns metrics that have yet to be registered.
func New(cfg Config) (*Metrics, error) {
	vectors := newVectors()
	kit, err := telemetrykit.New(telemetrykit.Config[*line]{
		MaxNames: cfg.MaxNames, Timeout: cfg.Timeout, Logger: cfg.Logger, Open: vectors.open, Retire: vectors.retire,
	})
	if err != nil {
		return nil, fmt.Errorf("prometheus: %w", err)
	}
	m := &Metrics{kit: kit, vectors: vectors, gauges: make(map[telemetrykit.Gauge]*prometheus.Desc)}
	for gauge, d := range telemetrykit.Gauges() {
		name := strings.ReplaceAll(string(gauge), ".", "_")
		if d.InSeconds {
			name += "_seconds"
		}
		m.gauges[gauge] = prometheus.NewDesc(name, d.Help, d.Labels, nil)
	}
	return m, nil
}

// Watch adds the gauges, which each scrape then reads from [admin.Admin.Status].
func (m *Metrics) Watch(a *admin.Admin) { m.kit.Watch(a) }

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range m.gauges {
		descs <- desc
	}
	for _, vector := range m.vectors.all {
		vector.Describe(descs)
	}
}

// Collect implements [prometheus.Collector]. It succeeds even if the store is down.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range m.kit.Read() {
		metrics <- prometheus.MustNewConstMetric(m.gauges[s.Gauge], prometheus.GaugeValue, s.Value, s.Labels...)
	}
	for _, vector := range m.vectors.all {
		vector.Collect(metrics)
	}
}
