package guard

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
)

const (
	defaultProbeTimeout = 10 * time.Second
	lookEvery           = 100 * time.Millisecond
)

// probing marks the context of a probe of one dependency.
type probing struct{ whole *Guard }

// Run probes in the background, and keeps up with the shared state, until ctx ends. A consumer does
// this for its guards. Without it, each is done in the first call that needs it, nothing probes a
// closed breaker, and the console shows neither its traffic nor its past transitions.
// It outlasts a store that is down, and returns nil.
func (g *Guard) Run(ctx context.Context) error {
	g.run(ctx)
	return nil
}

func (g *Guard) run(ctx context.Context) {
	defer g.reporter.Flush(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { g.reporter.Run(ctx) })
	for _, own := range g.types {
		wg.Go(func() { own.run(ctx) })
	}
	for ctx.Err() == nil {
		g.look(ctx)
		select {
		case <-time.After(min(lookEvery, g.cfg.Cooldown)):
		case <-ctx.Done():
		}
	}
}

func (g *Guard) look(ctx context.Context) {
	switch s := g.Status(); {
	case g.cfg.Probe == nil:
	case g.circuit.Due(s):
		if admitted, _ := g.circuit.Admit(); admitted.Trial() {
			g.probeAsTrial(ctx, admitted)
		}
	case s.State == breaker.Closed && g.claimRoutineProbe():
		if err := g.probe(ctx); err != nil && ctx.Err() == nil {
			g.circuit.Open(err)
		} else if err == nil {
			g.circuit.Probed()
		}
	}
}

// claimRoutineProbe lets several consumers that share a guard probe no more often than one.
//
// It also probes when a failure has had no answer after it for a cooldown. On a quiet queue too few
// messages may fail to open the breaker, and only the probe can then tell an outage from a bad message.
func (g *Guard) claimRoutineProbe() bool {
	last, every := g.probed.Load(), g.cfg.ProbeEvery
	if every == 0 && g.circuit.Silence() >= g.cfg.Cooldown {
		every = g.cfg.Cooldown
	}
	due := every > 0 && (last == nil || time.Since(*last) >= every)
	return due && g.probed.CompareAndSwap(last, new(time.Now()))
}

func (g *Guard) probeAsTrial(ctx context.Context, trial circuit.Call) {
	if err := g.probe(ctx); err == nil {
		trial.Answered()
	} else if ctx.Err() == nil {
		trial.Failed(err, true)
	}
}

// probe gives up on one that ignores its context, so that another can follow.
func (g *Guard) probe(ctx context.Context) error {
	// The caller's values stay behind: its transaction is no place for a synthetic message.
	probeCtx := context.WithValue(context.Background(), probing{g.whole}, true)
	probeCtx, cancel := context.WithTimeout(probeCtx, cmp.Or(g.cfg.Timeout, defaultProbeTimeout))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	done := make(chan error, 1)
	go func() { done <- failure.Catch(func() error { return g.cfg.Probe(probeCtx) }) }()
	var err error
	select {
	case err = <-done:
	case <-probeCtx.Done():
		err = probeCtx.Err()
	}
	if ctx.Err() == nil {
		g.notifier.Probed(ctx, observe.Probe{Name: g.name, Err: err})
	}
	if err != nil {
		return fmt.Errorf("probe: %w", err)
	}
	return nil
}
