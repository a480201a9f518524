package consumer

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// maxFailures bounds the failures that are remembered. Forgetting one can only spare a message a charge.
	maxFailures = 10_000
	// waitingAtOnce is a page of the walk over waiting messages, and walkEvery the rest between two walks.
	waitingAtOnce = 250
	walkEvery     = 5 * time.Second
)

// revisits brings parked messages back when their time has come, whichever process parked them.
// Each chain that is ready gets a visit, which handles its messages from the first on.
type revisits struct {
	cfg     *Config
	lot     parking.Lot
	gate    *gate
	faults  *faults
	visitor *visitor
	// poll makes it look for due messages now, and freed tells that a chain has run out.
	poll, freed chan struct{}

	// fromStore is set if the source is a topic in the store, and topic is then its latest subscription.
	fromStore bool
	topic     atomic.Pointer[local.Subscription]

	mu sync.Mutex
	// stop and grace are nil unless it is running.
	stop, grace context.Context
	visits      sync.WaitGroup
	// visiting has each chain, or shelf id of a message in none, that has a visit. It is true if that must look once more.
	visiting map[string]bool
	// backlog is set if more messages were due than could be visited at once.
	backlog bool
	// lastFailures keeps the last failures of parked messages until they come back to be judged.
	lastFailures map[failureKey]*failedTry
}

// failureKey has the time, so that a replay starts afresh.
type failureKey struct {
	ref     outbox.Ref
	shelved int64
}

func failureKeyOf(j *job) failureKey { return failureKey{j.Ref(), j.label.ShelvedAt.UnixMilli()} }

// expect is told of a message that this process has parked. Only here can its failure be judged, so
// it should be the first to look when the message is due.
func (r *revisits) expect(j *job, l outbox.Label) {
	if l.State == outbox.Waiting {
		r.visitChain(l.Chain) // the chain may have run out just as this was joining it
	}
	if l.State != outbox.Dead {
		return
	}
	if wait := time.Until(l.Due); wait <= 0 {
		waits.Signal(r.poll)
	} else if wait < time.Second || j.last != nil && !j.last.settled {
		time.AfterFunc(wait+time.Millisecond, func() { waits.Signal(r.poll) }) // a store may round the time up
	}
	if r.cfg.DeadLetters == nil {
		r.remember(j)
	}
}

// remember keeps a message's last failure until the message comes back.
func (r *revisits) remember(j *job) {
	if j.last == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lastFailures == nil || len(r.lastFailures) >= maxFailures {
		r.lastFailures = make(map[failureKey]*failedTry)
	}
	r.lastFailures[failureKeyOf(j)] = j.last
}

// lastFailure returns the failure with which this process parked a message, or nil.
func (r *revisits) lastFailure(j *job) *failedTry {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.lastFailures, failureKeyOf(j))
	return r.lastFailures[failureKeyOf(j)]
}

// isHeld reports whether an operator has stopped the topic that is read from the store, or may have.
func (r *revisits) isHeld() bool {
	topic := r.topic.Load()
	return r.fromStore && (topic == nil || topic.Stopped())
}

// isReady reports whether a visit has anything to do with the first message of a chain.
func (r *revisits) isReady(first *outbox.Shelved) bool {
	switch first.State {
	case outbox.Waiting:
		return true
	case outbox.Dead:
		return !first.Due.After(time.Now())
	default: // it was quarantined before the setting was made
		return r.cfg.PassQuarantined
	}
}

// offer visits a chain if its first message is ready.
func (r *revisits) offer(first *outbox.Shelved) {
	if r.isReady(first) {
		r.visitChain(first.Chain)
	}
}

func (r *revisits) visitChain(chain string) {
	r.start(outbox.Shelved{Label: outbox.Label{Chain: chain}})
}

// start begins a visit for a message that was found, unless a window of them is under way.
func (r *revisits) start(found outbox.Shelved) {
	name := cmp.Or(found.Chain, found.ShelfID)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch _, isVisiting := r.visiting[name]; {
	case r.stop == nil:
	case isVisiting:
		r.visiting[name] = found.Chain != ""
	case len(r.visiting) >= r.cfg.Window:
		r.backlog = true
	default:
		r.visiting[name] = false
		stop, grace := r.stop, r.grace
		r.visits.Go(func() {
			for again := true; again; again = r.end(name) {
				r.visitor.visit(stop, grace, found)
			}
		})
	}
}

// end reports whether the visit must go on after all.
func (r *revisits) end(name string) (again bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.visiting[name] && r.stop != nil {
		r.visiting[name] = false
		return true
	}
	if delete(r.visiting, name); r.backlog && len(r.visiting) <= r.cfg.Window/2 {
		r.backlog = false
		waits.Signal(r.poll)
	}
	return false
}

// run looks for parked messages until ctx ends, and then waits for its visits.
func (r *revisits) run(ctx context.Context) {
	grace, endGrace := waits.Outlive(ctx, r.cfg.Grace)
	defer endGrace()
	r.setContexts(ctx, grace)
	defer r.visits.Wait()
	defer r.setContexts(nil, nil) //nolint:staticcheck // nil says that it isn't running
	var walk waitingWalk
	for ctx.Err() == nil {
		if state := r.gate.state.Load(); !state.paused && !state.allDiverted && !r.isHeld() {
			r.faults.persist(ctx, "look for due messages", func(ctx context.Context) error {
				return cmp.Or(r.findDue(ctx), r.findWaiting(ctx, &walk))
			})
		}
		select {
		case <-time.After(min(r.cfg.RetryDelay, time.Second)):
		case <-r.poll:
		case <-ctx.Done():
		}
	}
}

func (r *revisits) setContexts(stop, grace context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stop, r.grace = stop, grace
}

func (r *revisits) findDue(ctx context.Context) error {
	due, err := r.lot.Shelf.ListShelved(ctx, outbox.ShelfQuery{
		States: []outbox.State{outbox.Dead}, Subscription: &r.cfg.Name, DueBy: time.Now(), Limit: r.cfg.Window + 1,
	})
	for _, m := range due {
		r.start(m)
	}
	return err
}

// waitingWalk is the progress of findWaiting.
type waitingWalk struct {
	after     string
	notBefore time.Time
}

// findWaiting looks through a page of the waiting messages for any that has nothing left to wait for.
// That is rare: a process died between two messages of a chain, or a released one removed the first.
func (r *revisits) findWaiting(ctx context.Context, w *waitingWalk) error {
	if time.Now().Before(w.notBefore) {
		return nil
	}
	waiting, err := r.lot.Shelf.ListShelved(ctx, outbox.ShelfQuery{
		States: []outbox.State{outbox.Waiting}, Subscription: &r.cfg.Name, After: w.after, Limit: waitingAtOnce,
	})
	if err != nil {
		return err
	}
	var chains []string
	for _, m := range waiting {
		if m.Chain == "" {
			r.start(m)
		} else {
			chains = append(chains, m.Chain)
		}
	}
	firsts, err := r.lot.Firsts(ctx, chains)
	if err != nil {
		return err
	}
	for _, first := range firsts {
		r.offer(&first)
	}
	if *w = (waitingWalk{notBefore: time.Now().Add(walkEvery)}); len(waiting) == waitingAtOnce {
		*w = waitingWalk{after: waiting[len(waiting)-1].ShelfID, notBefore: time.Now().Add(time.Second)}
	}
	return nil
}
