package simulation

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// fault is a stretch of time in which something is wrong. Most take effect where a call asks for them.
type fault struct {
	kind Kind
	// target is a process or a topic, or empty for all.
	target    string
	at, lasts time.Duration
}

func (f fault) end() time.Duration { return f.at + f.lasts }

func (f fault) String() string { return strings.TrimSuffix(string(f.kind)+" of "+f.target, " of ") }

// active finds a fault that the target is under now.
func (w *world) active(kind Kind, target string) (fault, bool) {
	for _, f := range w.faults {
		if f.kind != kind || f.target != "" && f.target != target {
			continue
		}
		if now := w.now(); f.at <= now && now < f.end() {
			return f, true
		}
	}
	return fault{}, false
}

// strikes reports whether a fault hits this call, as it does one in so many while it lasts.
func (w *world) strikes(kind Kind, target string, oneIn int) bool {
	if _, ok := w.active(kind, target); !ok || !w.dice.oneIn(oneIn) {
		return false
	}
	w.fire(kind)
	return true
}

// hangs waits out a fault, if there is one, or else the context.
func (w *world) hangs(ctx context.Context, kind Kind, target string) error {
	f, ok := w.active(kind, target)
	if !ok {
		return nil
	}
	w.fire(kind)
	return sleep(ctx, f.end()-w.now())
}

func sleep(ctx context.Context, d time.Duration) error {
	// A timer that has run out already can crash Go 1.26's race detector.
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// stage enters a fault in the histories, and carries out those that need no call to take effect.
func (w *world) stage(f fault) {
	if f.kind == crash || f.kind == restart {
		return // their process knows when they really happen
	}
	w.sleepUntil(f.at)
	defer w.record(f)()
	switch f.kind {
	case hold:
		w.hold(f)
	case purge, skip:
		w.remove(f)
	case replayParked, skipParked, dropParked:
		for ; w.now() < f.end(); time.Sleep(w.dice.between(50*time.Millisecond, time.Second)) {
			w.tendParked(f.kind)
		}
	case freeze:
		if f.lasts > claimTime { // a broker gives up on a silent member too
			w.sleepUntil(f.at + claimTime/2)
			w.group.evict(f.target)
		}
		w.sleepUntil(f.end())
	case movedKeys:
		w.group.moveKeys()
		w.sleepUntil(f.end())
		w.group.moveKeys()
	case lostLeases:
		for ; w.now() < f.end(); time.Sleep(leaseTTL / 5) {
			w.dropLeases("lease/")
			w.dropLeases("readers/")
		}
	default:
		w.sleepUntil(f.end())
	}
}

func (w *world) record(f fault) (end func()) {
	// The inbox leaves no fault an excuse.
	endPublished, endHandled := w.published.Fault(w.costOf(f)), w.handled.Fault(history.Fault{Name: f.String()})
	return func() { endPublished(); endHandled() }
}

// costOf is the harm that docs/guarantees.md allows a fault. The destination itself accounts for
// each confirmation that it loses.
func (w *world) costOf(f fault) history.Fault {
	const refusals = 3
	cost := history.Fault{Name: f.String(), Linger: 2*leaseTTL + sendTimeout}
	// A lone sweeper remembers what it has sent, and what was refused.
	losesLease := (f.kind == freeze || slices.Contains(storeKinds(), f.kind)) && (w.sweepers > 1 || w.has(restart, crash))
	if losesLease && w.has(refusal) {
		cost.DeadLetters = refusals * w.sweepers
	}
	// A pause reaches other sweepers through the store, a moment after it has begun.
	cost.HidesPauses, cost.DelaysReads = losesLease || f.kind == crash, f.kind == freeze
	switch {
	case strings.HasPrefix(f.target, "consumer"):
	case f.kind == refusal:
		cost.Name, cost.Topic, cost.DeadLetters = string(f.kind), f.target, refusals
	case f.kind == crash:
		cost.Duplicates, cost.Linger = w.batchSize, 0
	case f.kind == freeze:
		cost.Duplicates = w.batchSize
	case losesLease:
		cost.Duplicates = math.MaxInt // topics can change hands any number of times
	case f.kind == lateWrite:
		cost.Duplicates = math.MaxInt // it can shelve, as scheduled, a message that has been sent since
	}
	return cost
}

func (w *world) hold(f fault) {
	ctx, name := context.Background(), breaker.Topic(f.target)
	operator, err := breaker.New(breaker.Config{Store: w.database.lasting, Logger: slog.New(slog.DiscardHandler)})
	w.complain(err)
	w.complain(operator.Hold(ctx, name, "maintenance"))
	w.fire(hold)
	w.sleepUntil(f.end())
	w.complain(operator.Reset(ctx, name))
}

// dropLeases frees sweepers' topics or consumers' slots behind their holders' backs, as a process whose clock races would.
func (w *world) dropLeases(prefix string) {
	ctx, store := context.Background(), w.database.lasting
	leases, err := store.ListRecords(ctx, outbox.RecordsQuery{Prefix: prefix})
	w.complain(err)
	for _, r := range leases {
		if store.DeleteRecord(ctx, outbox.DeleteRequest{Name: r.Name, Version: r.Version}) == nil {
			w.fire(lostLeases)
		}
	}
}
