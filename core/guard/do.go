package guard

import (
	"context"
	"errors"
	"sync"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

var errPanicked = errors.New("the call panicked")

// Do runs f and returns its error, or returns an [*OpenError] without running it. It never waits
// for a break to end. A panic in f counts as a failure, and goes on.
//
// A call that its caller cancels counts for nothing. An error that wraps [outbox.ErrGone] holds
// the breaker.
func (g *Guard) Do(ctx context.Context, f func(ctx context.Context) error) error {
	var c call
	if err := c.begin(ctx, g); err != nil {
		return err
	}
	err := errPanicked
	defer func() {
		c.end(err)
		c.cancel()
	}()
	err = f(c.ctx)
	return err
}

// call is one that the breaker has allowed. It stays on its caller's stack.
type call struct {
	guard *Guard
	// attempt and watched are nil outside a handler.
	attempt *circuit.Attempt
	watched *watched
	// admitted is zero for a call that a probe makes.
	admitted circuit.Call
	ctx      context.Context
	cancel   context.CancelFunc
}

func (c *call) begin(ctx context.Context, g *Guard) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.attempt = circuit.AttemptOf(ctx)
	if len(g.types) > 0 {
		g = g.For(c.attempt.MessageType())
	}
	c.guard, c.ctx, c.cancel = g, ctx, func() {}
	if g.cfg.Probe == nil || ctx.Value(probing{g.whole}) == nil {
		var refusal *OpenError
		if c.admitted, refusal = g.admit(ctx); refusal != nil {
			c.attempt.Refused(g.circuit, refusal.RetryAt)
			return refusal
		}
	}
	if g.cfg.Timeout > 0 {
		c.ctx, c.cancel = context.WithTimeout(ctx, g.cfg.Timeout)
	}
	if c.attempt != nil {
		c.watched = &watched{call: *c}
		c.attempt.Began(c.watched)
	}
	return nil
}

func (g *Guard) admit(ctx context.Context) (circuit.Call, *OpenError) {
	if admitted, ok := g.circuit.Calm(); ok && (g.whole == g || g.whole.calm()) {
		return admitted, nil
	}
	for {
		if s := g.Status(); s.State != breaker.Closed && !g.circuit.Due(s) {
			return circuit.Call{}, g.refusal(s)
		}
		admitted, ok := g.circuit.Admit()
		if ok && admitted.Trial() && g.cfg.Probe != nil {
			g.probeAsTrial(ctx, admitted)
		} else if ok {
			return admitted, nil
		}
		if s := g.Status(); s.State != breaker.Closed {
			return circuit.Call{}, g.refusal(s)
		}
	}
}

func (g *Guard) calm() bool {
	_, calm := g.circuit.Calm()
	return calm
}

func (c *call) end(err error) {
	if c.watched == nil {
		c.report(err)
		return
	}
	c.watched.End(err)
	c.attempt.Returned(c.watched)
}

// watched is a copy of a handler's call, which its consumer ends if it gives up on the handler.
type watched struct {
	call  call
	ended sync.Once
}

func (w *watched) End(err error) { w.ended.Do(func() { w.call.report(err) }) }

func (c *call) report(err error) {
	g := c.guard
	if err != nil {
		err = failure.Vet(err)
	}
	switch {
	case c.admitted == circuit.Call{}:
		return
	case err == nil:
		c.admitted.Succeeded()
		c.attempt.Answered(g.circuit)
	case isRefusal(err), errors.Is(c.ctx.Err(), context.Canceled):
		return
	case !g.counts(err):
		c.admitted.Answered()
		c.attempt.Answered(g.circuit)
		err = nil
	default:
		if err = c.attempt.Cause(err); errors.Is(err, outbox.ErrGone) {
			g.holdAsGone(err)
		}
		c.attempt.Failed(c.admitted.Failed(err, c.attempt.CountsOn(g.circuit)))
	}
	g.reporter.Called(err)
	if len(g.cfg.Observers) > 0 {
		g.notifier.Called(c.ctx, observe.Call{Dependency: g.name.Name, Err: err})
	}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*OpenError](err)
	return ok
}

func (g *Guard) counts(err error) bool {
	counts := !failure.IsPermanent(err)
	if counts && g.cfg.Counts != nil {
		if err := failure.Catch(func() error { counts = g.cfg.Counts(err); return nil }); err != nil {
			g.cfg.Logger.Error("a guard's Counts failed", "dependency", g.name.Name, "error", err)
		}
	}
	return counts
}

func (g *Guard) holdAsGone(cause error) {
	ctx, cancel := context.WithTimeout(context.Background(), defaultProbeTimeout)
	defer cancel()
	if g.Hold(ctx, cause.Error()) != nil {
		g.circuit.Open(cause) // its trial will try the store again
	}
}
