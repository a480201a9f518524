package telemetrykit

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
)

// Config configures a [Kit]. A line is an exporter's series for one topic, subscription or dependency.
type Config[Line any] struct {
	// MaxNames is how many healthy names of each kind have their own line. It defaults to 100.
	MaxNames int
	// Timeout bounds a reading of the gauges. It defaults to 5 seconds.
	Timeout time.Duration
	// Logger hears when the gauges can't be read. It defaults to [slog.Default].
	Logger *slog.Logger

	// Open makes a line. The name that it gets is already a [Label], or is "(other)".
	Open func(breaker.Name) Line
	// Retire removes the line of a name that has had no need of it for an hour.
	// If it is nil, names keep their lines for good.
	Retire func(breaker.Name)
}

// Kit caps an exporter's names, and reads its gauges. It is safe for concurrent use.
type Kit[Line any] struct {
	roster *roster[Line]
	reader reader
	admin  atomic.Pointer[admin.Admin]
}

// New returns a kit that has no gauges until [Kit.Watch] is called.
func New[Line any](cfg Config[Line]) (*Kit[Line], error) {
	var errs []error
	if cfg.MaxNames = cmp.Or(cfg.MaxNames, 100); cfg.MaxNames < 0 {
		errs = append(errs, fmt.Errorf("MaxNames is %d, but must not be negative", cfg.MaxNames))
	}
	if cfg.Timeout = cmp.Or(cfg.Timeout, 5*time.Second); cfg.Timeout < 0 {
		errs = append(errs, fmt.Errorf("the Timeout is %s, but must not be negative", cfg.Timeout))
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return &Kit[Line]{roster: newRoster(cfg), reader: reader{timeout: cfg.Timeout, logger: cmp.Or(cfg.Logger, slog.Default())}}, nil
}

// Watch says whose status the gauges show. With nil there are none.
func (k *Kit[Line]) Watch(a *admin.Admin) { k.admin.Store(a) }

// Read returns the gauges, within the timeout, and retires idle lines. Concurrent calls share one
// reading. What can't be read is left out, and shown by outfuse.store.up or outfuse.breakers.up.
func (k *Kit[Line]) Read() []Sample {
	k.roster.retireIdle()
	a := k.admin.Load()
	if a == nil {
		return nil
	}
	status, ok := k.reader.read(a)
	if !ok {
		return []Sample{{Gauge: gaugeStoreUp}}
	}
	return fold(status, k.roster)
}
