package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/observe"
)

// Config configures a [Guard]. Its zero value is ready for production.
type Config struct {
	// Threshold is how many failures in a row open the breaker. It defaults to 5.
	Threshold int
	// FailureRate, if set, opens it by the share of failures instead, and excludes Threshold.
	FailureRate FailureRate
	// Cooldown is how long it stays open before a trial. It defaults to 30 s.
	Cooldown time.Duration
	// Backoff computes each break, from the number of trips in a row and the last error. It defaults
	// to [breaker.Fixed]. An error that is an outbox.RetryAfterError lengthens the result.
	Backoff breaker.Backoff
	// Timeout, if set, bounds each call through its context.
	Timeout time.Duration
	// Types gives each of these message types a breaker of its own, named "guard/type". A consumer's
	// calls go through the one for the message in hand. A hold on the guard stops them too.
	Types map[string]Policy

	// Counts says whether an error is the dependency's failure. One that isn't counts as an answer,
	// and in a handler as the message's own failure. By default all are but consumer.Permanent.
	Counts func(error) bool

	// Probe, if set, is the trial, so that no real call is risked. It can be a health check, or a
	// handler run on a synthetic message: the calls that it makes through this guard all go ahead.
	// It also runs when calls have failed, and none has been answered, for a Cooldown. It has Timeout, or else 10 s.
	Probe func(ctx context.Context) error
	// ProbeEvery, if set, also probes a closed breaker this often, and one failure opens it.
	// It needs a consumer or [Guard.Run]. 30 s is usual.
	ProbeEvery time.Duration
	// Manual holds the breaker when it would open, until an operator resets it.
	Manual bool

	// Hooks hear of every transition.
	Hooks breaker.Hooks
	// Observers follow calls, probes and transitions, for metrics.
	Observers []observe.Observer
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Policy is the settings that a message type can have of its own. A field at zero keeps the guard's.
type Policy struct {
	Threshold   int
	FailureRate FailureRate
	Cooldown    time.Duration
	Backoff     breaker.Backoff
	Timeout     time.Duration
}

// FailureRate opens a breaker when a share of the latest calls have failed. Calls that are yet to be made
// count as successes.
type FailureRate struct {
	// Share is above 0, and at most 1.
	Share float64
	// Calls is how many calls are looked at. It defaults to 20.
	Calls int
}

func (c Config) with(p Policy) Config {
	if p.Threshold != 0 || p.FailureRate != (FailureRate{}) {
		c.Threshold, c.FailureRate = p.Threshold, p.FailureRate
	}
	if p.Backoff != nil {
		c.Backoff = p.Backoff
	}
	c.Cooldown, c.Timeout, c.Types = cmp.Or(p.Cooldown, c.Cooldown), cmp.Or(p.Timeout, c.Timeout), nil
	return c
}

func (c Config) withDefaults() (Config, error) {
	var errs []error
	if c.FailureRate != (FailureRate{}) {
		if c.Threshold != 0 {
			errs = append(errs, errors.New("both Threshold and FailureRate are set"))
		}
		if !(c.FailureRate.Share > 0 && c.FailureRate.Share <= 1) {
			errs = append(errs, fmt.Errorf("FailureRate.Share is %v, but must be above 0 and at most 1", c.FailureRate.Share))
		}
		errs = append(errs, setting.Default("FailureRate.Calls", &c.FailureRate.Calls, 20, 1))
	}
	if c.ProbeEvery != 0 && c.Probe == nil {
		errs = append(errs, errors.New("ProbeEvery is set, but Probe is not"))
	}
	errs = append(errs,
		setting.Default("Threshold", &c.Threshold, 5, 1),
		setting.Default("Cooldown", &c.Cooldown, 30*time.Second, time.Millisecond),
		setting.Default("Timeout", &c.Timeout, 0, 0),
		setting.Default("ProbeEvery", &c.ProbeEvery, 0, 0),
	)
	if _, calls := c.window(); calls > maxWindow {
		errs = append(errs, fmt.Errorf("neither Threshold nor FailureRate.Calls may be over %d, but one is %d", maxWindow, calls))
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, errors.Join(errs...)
}

const maxWindow = 1_000_000

// window says how many failures among how many calls open the breaker.
func (c Config) window() (failures, calls int) {
	if c.FailureRate.Share == 0 {
		return c.Threshold, c.Threshold
	}
	const rounding = 1e-9 // 0.07 × 100 is a little over 7
	return max(int(math.Ceil(c.FailureRate.Share*float64(c.FailureRate.Calls)-rounding)), 1), c.FailureRate.Calls
}
