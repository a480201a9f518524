package guard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

var errDown = errors.New("down")

func newGuard(t *testing.T, store breaker.Store, cfg guard.Config) *guard.Guard {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	g, err := guard.New("email", store, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// call reports whether the call was made.
func call(t *testing.T, g *guard.Guard, result error) (made bool) {
	_ = g.Do(t.Context(), func(context.Context) error { made = true; return result })
	return made
}

func want(t *testing.T, g *guard.Guard, state breaker.State) {
	t.Helper()
	if got := g.Status(); got.State != state {
		t.Fatalf("%+v, want it %s", got, state)
	}
}

func TestARetryLoopWaitsOutEachBreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		hear := func(_ context.Context, tr breaker.Transition) { heard = append(heard, string(tr.To.State)) }
		g := newGuard(t, nil, guard.Config{
			Backoff: breaker.Linear(time.Hour), Hooks: breaker.Hooks{OnOpen: hear, OnHalfOpen: hear, OnClose: hear},
		})
		began := time.Now()
		var calls []int
		for err, tries := errDown, 0; err != nil && tries < 100; tries++ {
			err = g.Do(t.Context(), func(context.Context) error {
				if calls = append(calls, int(time.Since(began).Seconds())); len(calls) < 8 {
					return errDown
				}
				return nil
			})
			if open, ok := errors.AsType[*guard.OpenError](err); ok {
				time.Sleep(time.Until(open.RetryAt))
			}
		}
		if !slices.Equal(calls, []int{0, 0, 0, 0, 0, 30, 90, 180}) || strings.Join(heard, " ") != "open half-open open half-open open half-open closed" {
			t.Errorf("calls at %v, and transitions %v", calls, heard)
		}
	})
}

func TestWhatOpensIt(t *testing.T) {
	errMine := errors.New("mine")
	results := map[rune]error{'.': nil, 'x': errDown, 'm': errMine}
	for _, c := range []struct {
		cfg   guard.Config
		calls string // the last one opens it
	}{
		{guard.Config{}, "xxxx.xxxx.xxxxx"},
		{guard.Config{Threshold: 2, Counts: func(err error) bool { return !errors.Is(err, errMine) }}, "mmmxmxx"},
		{guard.Config{Threshold: 2, Counts: func(error) bool { panic("oops") }}, "xx"},
		{guard.Config{FailureRate: guard.FailureRate{Share: 0.5, Calls: 6}}, "xx....x.x.x"},
		{guard.Config{FailureRate: guard.FailureRate{Share: 0.07, Calls: 100}}, "x.x.x.x.x.x.x"},
	} {
		g := newGuard(t, nil, c.cfg)
		for i, r := range c.calls {
			if !call(t, g, results[r]) {
				t.Fatalf("%s: call %d was refused", c.calls, i+1)
			}
		}
		want(t, g, breaker.Open)
	}
}

func TestTimeoutsAndPanicsCountButCancellingDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, nil, guard.Config{Threshold: 2, Timeout: time.Second})
		for range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			_ = g.Do(ctx, func(ctx context.Context) error { cancel(); return ctx.Err() })
		}
		_ = g.Do(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		want(t, g, breaker.Closed)
		defer func() {
			if want(t, g, breaker.Open); recover() != "oops" {
				t.Error("the panic did not go on")
			}
		}()
		_ = g.Do(t.Context(), func(context.Context) error { panic("oops") })
	})
}

func TestStateIsSharedAndSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.NewStore(memory.Config{})
		cfg := guard.Config{Threshold: 1, Types: map[string]guard.Policy{"digest": {}}}
		a, b := newGuard(t, store, cfg), newGuard(t, store, cfg)
		call(t, b, nil)
		call(t, a, errDown)
		time.Sleep(time.Second)
		if call(t, b, nil) || call(t, newGuard(t, store, cfg), nil) || !call(t, b.For("digest"), nil) {
			t.Fatal("want only the type's call to go ahead")
		}
		time.Sleep(29 * time.Second)
		call(t, b, fmt.Errorf("HTTP 410: %w", outbox.ErrGone))
		time.Sleep(time.Hour)
		if want(t, a, breaker.Held); call(t, a.For("digest"), nil) {
			t.Error("a hold doesn't stop a type")
		}
	})
}

type unreachable struct {
	*memory.Store
	down atomic.Bool
}

func (s *unreachable) GetRecord(ctx context.Context, q outbox.RecordQuery) (outbox.Record, error) {
	if s.down.Load() {
		<-ctx.Done()
	}
	return s.Store.GetRecord(ctx, q)
}

func TestOnlyAManualGuardWaitsForItsStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &unreachable{Store: memory.NewStore(memory.Config{})}
		store.down.Store(true)
		manual := newGuard(t, store, guard.Config{Manual: true})
		if !call(t, newGuard(t, store, guard.Config{}), nil) || call(t, manual, nil) {
			t.Error("want only the automatic one to go on")
		}
		store.down.Store(false)
		if time.Sleep(time.Second); !call(t, manual, nil) {
			t.Error("it is still waiting")
		}
	})
}

func TestAnotherProbeFollowsOneThatHangsOrPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var probes atomic.Int64
		g := newGuard(t, nil, guard.Config{ProbeEvery: 30 * time.Second, Probe: func(context.Context) error {
			switch probes.Add(1) {
			case 2:
				return errDown
			case 3:
				<-t.Context().Done()
			case 4:
				panic("oops")
			}
			return nil
		}})
		go run(t, g)
		go run(t, g)
		time.Sleep(29 * time.Second)
		want(t, g, breaker.Closed)
		for range 3 {
			time.Sleep(32 * time.Second)
			if call(t, g, nil) {
				t.Fatalf("a call was made after %d probes", probes.Load())
			}
		}
		time.Sleep(10 * time.Second)
		want(t, g, breaker.Closed)
	})
}

func TestWithoutRunTheCallerProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := errDown
		g := newGuard(t, nil, guard.Config{Threshold: 1, Probe: func(context.Context) error { return health }})
		call(t, g, errDown)
		if time.Sleep(time.Minute); call(t, g, nil) {
			t.Error("a call followed a failed probe")
		}
		health = nil
		if time.Sleep(time.Minute); !call(t, g, nil) {
			t.Error("no call followed a good probe")
		}
	})
}

func TestRoundTripper(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.Repeat("x", 1<<20))
	}))
	defer server.Close()
	g := newGuard(t, nil, guard.Config{Threshold: 3, Timeout: time.Minute})
	client := http.Client{Transport: g.RoundTripper(server.Client().Transport)}
	get := func(status int) error {
		reply, err := client.Get(fmt.Sprint(server.URL, "/", status))
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if body, err := io.ReadAll(reply.Body); err != nil || len(body) != 1<<20 || reply.StatusCode != status {
			t.Fatalf("%s, with %d bytes: %v", reply.Status, len(body), err)
		}
		return nil
	}
	for _, status := range []int{500, 503, 404, 408, 502, 429} {
		if err := get(status); err != nil {
			t.Fatalf("%d: %v", status, err)
		}
	}
	open, ok := errors.AsType[*guard.OpenError](get(http.StatusOK))
	if !ok || time.Until(open.RetryAt) < 5*time.Minute || !strings.Contains(open.Error(), "429") {
		t.Errorf("got %v", open)
	}
}

func TestNewNamesEachMistake(t *testing.T) {
	_, err := guard.New("", nil, guard.Config{Threshold: 2, FailureRate: guard.FailureRate{Share: 50}, Cooldown: -1, ProbeEvery: 1})
	for _, want := range []string{"the name", "both Threshold and FailureRate", "FailureRate.Share", "Cooldown", "ProbeEvery"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}

func TestANilPointerAsAnErrorIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken *url.Error
		g := newGuard(t, nil, guard.Config{Threshold: 1, Probe: func(context.Context) error { return broken }})
		call(t, g, broken)
		want(t, g, breaker.Open)
		if time.Sleep(time.Minute); call(t, g, nil) {
			t.Error("a call followed a failed probe")
		}
	})
}

func run(t *testing.T, g *guard.Guard) {
	if err := g.Run(t.Context()); err != nil {
		t.Error(err)
	}
}
