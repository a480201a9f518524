package simulation_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/outfuse/outfuse/conformance/matrix/faults/simulation"
)

const usualSchedules = 400

// TestMain uses one processor, which is the quickest for virtual time, and on which the race detector
// doesn't crash: see "Virtual time" in docs/testing.md.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

// TestSchedules plays OUTFUSE_SCHEDULES seeds from OUTFUSE_SEED on, and stops at the first that fails.
func TestSchedules(t *testing.T) {
	t.Setenv("GODEBUG", "tracebacklabels=1") // so that a panic names its seed
	first, count := setting(t, "OUTFUSE_SEED", 1), setting(t, "OUTFUSE_SCHEDULES", usualSchedules)
	fired := make(map[simulation.Kind]int)
	var committed, duplicates, deadLetters, handled int
	for seed := first; seed < first+count; seed++ {
		r := play(t, seed)
		if r.Err != nil {
			t.Fatalf("seed %d: %v\nReplay seed %[1]d with: make soak SEED=%[1]d SCHEDULES=1 TESTFLAGS=-count=1000", seed, r.Err)
		}
		for kind := range r.Fired {
			fired[kind]++
		}
		committed, duplicates = committed+r.Published.Committed, duplicates+r.Published.Duplicates
		deadLetters, handled = deadLetters+r.Published.DeadLetters, handled+r.Handled.Arrived
	}
	if count < usualSchedules {
		return
	}
	t.Logf("%d schedules: %d messages committed, %d duplicates, %d dead letters, %d handled", count, committed, duplicates, deadLetters, handled)
	for _, kind := range simulation.Kinds() {
		t.Logf("%7d with %s", fired[kind], kind)
		if fired[kind] == 0 {
			t.Errorf("%q never took effect", kind)
		}
	}
}

func play(t *testing.T, seed uint64) (r simulation.Result) {
	pprof.Do(t.Context(), pprof.Labels("seed", fmt.Sprint(seed)), func(context.Context) {
		synctest.Test(t, func(*testing.T) { r = simulation.Run(seed) })
	})
	return r
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n == 0 {
		t.Fatalf("%s is %q, but must be a positive number", name, text)
	}
	return n
}
