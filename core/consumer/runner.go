package consumer

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/internal/skips"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// skipLookup bounds what a store that hangs can add to a retry.
const skipLookup = time.Second

// runner gives messages their tries: it waits for their breakers and for a free handler, runs that,
// and asks the judge. It neither knows nor cares where a message is kept.
type runner struct {
	cfg      *Config
	log      *slog.Logger
	own      *circuit.Circuit // the subscription's breaker
	gate     *gate
	judge    judge
	orders   outbox.Records // where operators' skips are, or nil
	notifier *notify.Notifier
	expiries *expiries
	counts   *counts

	seats    *semaphore.Weighted // one for each handler that may run
	running  atomic.Int64
	handlers goroutines
}

// result is what a try came to.
type result int

const (
	handled result = iota
	// setBack means that the job's label now says when to retry it, or that it is to be quarantined.
	setBack
	// untried means that nothing is known of it that wasn't before. It was interrupted, or has been lost.
	untried
)

// terms are the conditions of one try.
type terms struct {
	// stop ends any wait, and grace ends the handler.
	stop, grace context.Context
	// interrupt, unless nil, ends a wait for the breakers.
	interrupt <-chan struct{}
	// seated is set if the caller has taken the handler's seat already.
	seated bool
	// alone keeps every other handler from running meanwhile.
	alone bool
	// uncounted keeps a failure from counting toward any breaker.
	uncounted bool
	// claim, unless nil, is called just before the handler, and can call the try off.
	claim func() bool
}

// try gives a message whose time has come one try.
func (r *runner) try(j *job, t terms) result {
	if r.judge.charge(j); j.unknown != nil {
		j.label.LastError = failure.Text(j.unknown)
		j.quarantine(outbox.ReasonUnknownType)
	}
	if j.isQuarantined() {
		r.releaseSeat(t)
		return setBack
	}
	for isTrial := false; ; {
		if !t.seated && r.seats.Acquire(t.stop, r.seatsFor(t)) != nil {
			return untried
		}
		t.seated = true
		// The look comes after the wait for a seat, in which a breaker may have opened.
		entry, refusal := r.gate.look(j.route)
		if entry == enter || entry == enterAsTrial && isTrial {
			defer r.releaseSeat(t)
			return r.attempt(j, t)
		}
		r.releaseSeat(t)
		t.seated = false
		if entry == divert {
			if j.label.LastError == "" {
				j.label.LastError = failure.Text(refusal)
			}
			j.retryAt(earlier(refusal.RetryAt, time.Now().Add(r.cfg.MaxRetryDelay)), outbox.ReasonCircuitOpen)
			return setBack
		}
		if isTrial {
			return untried // another process has made the trial
		}
		var ok bool
		if isTrial, ok = r.gate.wait(t.stop, j, t.interrupt); !ok {
			return untried
		}
		if isTrial {
			defer r.gate.endTrial()
		}
	}
}

func (r *runner) seatsFor(t terms) int64 {
	if t.alone {
		return int64(r.cfg.Concurrency)
	}
	return 1
}

// releaseSeat gives back the seats of a try, if it has any.
func (r *runner) releaseSeat(t terms) {
	if t.seated {
		r.seats.Release(r.seatsFor(t))
	}
}

// hasIdleHandlers reports whether more messages could be handled, if there were any.
func (r *runner) hasIdleHandlers() bool { return r.running.Load() < int64(r.cfg.Concurrency) }

// attempt runs the handler, and tells the judge and the observers.
func (r *runner) attempt(j *job, t terms) result {
	r.running.Add(1)
	defer r.running.Add(-1)
	if r.toBeSkipped(t.stop, j) {
		j.quarantine(outbox.ReasonSkipped)
		return setBack
	}
	if t.stop.Err() != nil || j.isLost() || t.claim != nil && !t.claim() {
		return untried
	}
	own, ok := r.own.Admit()
	if !ok {
		return untried
	}
	a := &circuit.Attempt{ID: j.ID, Type: j.Type, Repeat: j.hasFailed() || t.uncounted}
	e := observe.Handling{Subscription: r.cfg.Name, Message: j.Message, Retry: j.hasFailed() || j.label.Reason == outbox.ReasonPutOff}
	ctx, began := r.notifier.StartHandle(t.grace, e), time.Now()
	e.Err = r.call(ctx, t.stop, j, a)
	e.Took = time.Since(began)
	defer func() { r.notifier.Handled(ctx, e) }()

	switch {
	case e.Err == nil:
		own.Succeeded()
		r.counts.succeeded()
		e.Outcome = observe.Succeeded
		return handled
	case t.stop.Err() != nil || j.isLost():
		e.Outcome = observe.Interrupted
		return untried
	}
	if e.Outcome = r.judge.note(j, e.Err, a, own); e.Outcome == observe.Failed {
		r.counts.failed.Add(1)
		r.log.Warn("handler failed", "id", j.ID, "type", j.Type, "error", j.label.LastError)
	}
	return setBack
}

// toBeSkipped asks for an operator's order, unless this is the message's first try.
func (r *runner) toBeSkipped(ctx context.Context, j *job) (ordered bool) {
	if r.orders == nil || j.label.Reason == "" && !j.redelivered {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, skipLookup)
	defer cancel()
	return bounded(ctx, func(ctx context.Context) (err error) {
		ordered, err = skips.Has(ctx, r.orders, r.cfg.Name, j.ID)
		return err
	}) == nil && ordered
}
