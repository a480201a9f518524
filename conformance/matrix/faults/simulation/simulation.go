// Package simulation runs the real sweeper, breakers, guard and consumer on the memory store and
// broker, in virtual time and under faults, and has package history judge the result.
//
// A seed fixes the settings, the workload and the faults. It doesn't fix the order in which
// goroutines run, so a failing seed may have to be repeated.
package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/outbox"
)

// Result is how one schedule went.
type Result struct {
	// Fired has the kinds of fault that took effect.
	Fired map[Kind]bool
	// Published is the way from the store to the broker, and Handled from either to the consumer's inbox.
	Published, Handled history.Report
	// Err has the promises that were broken, with the schedule and the history.
	Err error
}

// Run plays the seed's schedule. Call it within a testing/synctest bubble.
func Run(seed uint64) Result { return run(newSchedule(seed)) }

func run(s schedule) Result {
	w := newWorld(s)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	if slices.ContainsFunc(w.roles[:w.sweepers], func(r role) bool { return r.skew != w.roles[0].skew }) {
		// A sweeper reads the end of another's pause by its own clock.
		w.published.Fault(history.Fault{Name: string(skewedClock), EndsPauses: true})
	}
	var script sync.WaitGroup
	for _, p := range w.processes {
		script.Go(func() { p.supervise(ctx) })
	}
	for _, tx := range w.transactions {
		script.Go(func() { w.write(tx) })
	}
	for _, f := range w.faults {
		script.Go(func() { w.stage(f) })
	}
	script.Wait()
	w.complain(w.drain())
	stop()
	w.awaitExit()
	return w.result()
}

// world is everything in one run.
type world struct {
	schedule
	began time.Time
	dice  *dice
	// published and handled are the histories of the two stages.
	published, handled *history.History

	database    *database
	destination *destination
	group       *group
	ledger      *ledger
	processes   []*process
	running     atomic.Int32 // lives that have not exited

	mu         sync.Mutex
	fired      map[Kind]bool
	complaints []error
	cured      bool
}

func newWorld(s schedule) *world {
	w := &world{
		schedule: s, began: time.Now(), dice: newDice(s.seed, 1),
		published: history.New(), handled: history.New(), fired: make(map[Kind]bool),
	}
	w.database, w.destination = newDatabase(w), newDestination(w)
	w.group, w.ledger = newGroup(w), newLedger()
	if s.fromStore {
		w.reserve()
	}
	for _, r := range s.roles {
		w.processes = append(w.processes, &process{world: w, role: r})
	}
	return w
}

// readsFromStore reports whether a topic's messages go to the consumers with no sweeper or broker between.
func (w *world) readsFromStore(topic string) bool { return w.fromStore && topic == orders }

// historyOf returns the history that a topic's messages enter when they are committed.
func (w *world) historyOf(topic string) *history.History {
	if w.readsFromStore(topic) {
		return w.handled
	}
	return w.published
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) sleepUntil(at time.Duration) { time.Sleep(at - w.now()) }

func (w *world) fire(kind Kind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fired[kind] = true
}

// complain fails the run, unless err is nil.
func (w *world) complain(err error) {
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.complaints = append(w.complaints, err)
	}
}

// cure makes every poison message good, as a fix to its receiver would.
func (w *world) cure() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cured = true
}

func (w *world) poisonOf(ref outbox.Ref) poison {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cured {
		return wholesome
	}
	return w.poisons[ref]
}

func (w *world) result() Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := Result{Fired: w.fired, Published: w.published.Check(), Handled: w.handled.Check()}
	err := errors.Join(r.Published.Err(), r.Handled.Err(), errors.Join(w.complaints...))
	for _, report := range []history.Report{r.Published, r.Handled} {
		if err == nil && report.Arrived+report.Purged != report.Committed {
			err = errors.New("lost: a dead letter was not there to be replayed")
		}
	}
	if err != nil {
		r.Err = fmt.Errorf("%w\n\nSchedule:\n%s\nPublished:\n%s\nHandled:\n%s", err, w.schedule, w.published, w.handled)
	}
	return r
}
