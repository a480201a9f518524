package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/waits"
)

const (
	firstFaultDelay = 100 * time.Millisecond
	maxFaultDelay   = 5 * time.Second
)

// faults are the things that a consumer is failing to do.
type faults struct {
	log *slog.Logger

	mu     sync.Mutex
	causes map[*task]error
}

// task is something that is tried until it works.
type task struct {
	faults *faults
	what   string
	delay  time.Duration // under the faults' lock
}

func (f *faults) newTask(what string) *task { return &task{faults: f, what: what} }

// failed makes the fault visible, and returns how long to back off. It logs once for a run of
// failures, and of many tasks that fail alike, only the first.
func (t *task) failed(err error) time.Duration {
	f := t.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.has(t.what) {
		f.log.Error("can't "+t.what+"; trying again", "error", err)
	}
	if f.causes == nil {
		f.causes = make(map[*task]error)
	}
	f.causes[t] = fmt.Errorf("can't %s: %w", t.what, err)
	t.delay = min(max(2*t.delay, firstFaultDelay), maxFaultDelay)
	return t.delay - rand.N(t.delay/4)
}

func (t *task) worked() { t.end(true) }

func (t *task) abandon() { t.end(false) }

func (t *task) end(worked bool) {
	f := t.faults
	f.mu.Lock()
	defer f.mu.Unlock()
	failing := f.causes[t] != nil
	delete(f.causes, t)
	if t.delay = 0; worked && failing && !f.has(t.what) {
		f.log.Info("can " + t.what + " again")
	}
}

func (f *faults) has(what string) bool {
	for t := range f.causes {
		if t.what == what {
			return true
		}
	}
	return false
}

// joined has one cause for each kind of task.
func (f *faults) joined() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	byKind := make(map[string]error)
	for t, cause := range f.causes {
		byKind[t.what] = cause
	}
	var causes []error
	for _, what := range slices.Sorted(maps.Keys(byKind)) {
		causes = append(causes, byKind[what])
	}
	return errors.Join(causes...)
}

// persist calls try, at least once, until it works or ctx ends. It reports whether it worked.
func (f *faults) persist(ctx context.Context, what string, try func(context.Context) error) bool {
	t := f.newTask(what)
	for {
		err := bounded(ctx, try)
		if err == nil {
			t.worked()
			return true
		}
		if ctx.Err() != nil || !waits.Sleep(ctx, t.failed(err)) {
			t.abandon()
			return false
		}
	}
}
