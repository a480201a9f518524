package guard_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
)

func succeed(context.Context) error { return nil }

func TestASuccessAllocatesOnlyInAHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observed := 0
		g := newGuard(t, memory.NewStore(memory.Config{}), guard.Config{
			Types:     map[string]guard.Policy{"digest": {}},
			Observers: []observe.Observer{{Called: func(context.Context, observe.Call) { observed++ }}},
		})
		allocations := func(ctx context.Context, g *guard.Guard) float64 {
			return testing.AllocsPerRun(99, func() { _ = g.Do(ctx, succeed) })
		}
		plain, typed := allocations(t.Context(), g), allocations(t.Context(), g.For("digest"))
		handling := allocations(circuit.WithAttempt(t.Context(), new(circuit.Attempt)), g)
		if plain != 0 || typed != 0 || handling > 1 || observed != 300 {
			t.Errorf("%v allocations, %v for a type and %v in a handler; %d calls observed", plain, typed, handling, observed)
		}
	})
}

func TestAHoldEndsARunOfSuccesses(t *testing.T) {
	for _, messageType := range []string{"", "digest"} {
		synctest.Test(t, func(t *testing.T) {
			store, cfg := memory.NewStore(memory.Config{}), guard.Config{Types: map[string]guard.Policy{"digest": {}}}
			here, elsewhere := newGuard(t, store, cfg), newGuard(t, store, cfg)
			for range 3 {
				call(t, here.For(messageType), nil)
				call(t, elsewhere.For(messageType), nil)
			}
			if err := here.Hold(t.Context(), "maintenance"); err != nil || call(t, here.For(messageType), nil) {
				t.Errorf("type %q: a call followed the hold: %v", messageType, err)
			}
			if time.Sleep(time.Second); call(t, elsewhere.For(messageType), nil) {
				t.Errorf("type %q: an idle guard acted on what it knew a second ago", messageType)
			}
		})
	}
}

// stuckLog takes no line until it is closed.
type stuckLog chan struct{}

func (l stuckLog) Write(p []byte) (int, error) { <-l; return len(p), nil }

func TestAHoldStopsCallsWhileAnotherIsStillBeingLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(stuckLog)
		defer close(log)
		g, err := guard.New("email", nil, guard.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		call(t, g, nil)
		go func() { _ = g.Hold(t.Context(), "maintenance") }()
		synctest.Wait()
		if err := g.Hold(t.Context(), "maintenance"); err != nil || call(t, g, nil) {
			t.Errorf("a call followed the hold: %v", err)
		}
		want(t, g, breaker.Held)
	})
}

func TestAFailedProbeStopsCallsWhileItIsStillBeingLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := make(stuckLog)
		defer close(log)
		g, err := guard.New("email", nil, guard.Config{
			Logger: slog.New(slog.NewTextHandler(log, nil)), ProbeEvery: time.Minute, Probe: func(context.Context) error { return errDown },
		})
		if err != nil {
			t.Fatal(err)
		}
		go run(t, g)
		if synctest.Wait(); call(t, g, nil) {
			t.Error("a call followed the probe")
		}
	})
}

func TestCallsHaveStoppedByTheTimeAHookHearsOfIt(t *testing.T) {
	var g *guard.Guard
	made := true
	g = newGuard(t, nil, guard.Config{Hooks: breaker.Hooks{OnHold: func(context.Context, breaker.Transition) { made = call(t, g, nil) }}})
	call(t, g, nil)
	if err := g.Hold(t.Context(), "maintenance"); err != nil || made {
		t.Errorf("a call followed the hold: %v", err)
	}
}

func TestOnlyALaterSuccessPassesARepeatedFailure(t *testing.T) {
	g, a := newGuard(t, nil, guard.Config{}), &circuit.Attempt{Repeat: true}
	call(t, g, nil)
	_ = g.Do(t.Context(), func(ctx context.Context) error {
		_ = g.Do(circuit.WithAttempt(ctx, a), func(context.Context) error { return errDown })
		return nil
	})
	miss, _ := a.LastMiss()
	if miss.Failure.Passed() {
		t.Error("a call that began before it decided it")
	}
	if call(t, g, nil); !miss.Failure.Passed() {
		t.Error("a call that began after it did not confirm it")
	}
}

func BenchmarkDo(b *testing.B) {
	g, err := guard.New("email", memory.NewStore(memory.Config{}), guard.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Run("alone", func(b *testing.B) {
		for ctx := b.Context(); b.Loop(); {
			_ = g.Do(ctx, succeed)
		}
	})
	b.Run("parallel", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for ctx := b.Context(); pb.Next(); {
				_ = g.Do(ctx, succeed)
			}
		})
	})
	b.Run("in a handler", func(b *testing.B) {
		for ctx := circuit.WithAttempt(b.Context(), new(circuit.Attempt)); b.Loop(); {
			_ = g.Do(ctx, succeed)
		}
	})
}
