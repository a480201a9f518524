package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// blame is what one attempt came to.
type blame int

const (
	handled blame = iota
	// interrupted by a stop, or by the loss of the message.
	interrupted
	// unconfirmed is a dead letter that may no longer be ours.
	unconfirmed
	// skipped by an operator.
	skipped
	// unidentified came with no id, and its handler needs one.
	unidentified
	// refused by a breaker.
	refused
	// putOff by the handler, or by a dependency that asked for time.
	putOff
	// ownFault is charged, unless the subscription's breaker opens first.
	ownFault
	// doubtful is charged only if another call succeeds first.
	doubtful
)

type result struct {
	blame           blame
	err             error
	doubt, ownDoubt *circuit.Doubt
	// trial is set if it was the trial of the subscription's breaker.
	trial bool
	// retryAt is when a refusal ends, or what the handler asked for.
	retryAt time.Time
}

func (r result) outcome() observe.Outcome {
	switch {
	case r.blame == handled:
		return observe.Succeeded
	case r.blame == interrupted:
		return observe.Interrupted
	case r.blame == refused, r.blame == putOff && r.doubt == nil:
		return observe.Deferred
	default:
		return observe.Failed
	}
}

// attempt runs the handler, frees the slot, and tells the subscription's breaker.
func (j *job) attempt() result {
	defer j.freeSlot()
	if !j.confirm() {
		return result{blame: unconfirmed}
	}
	if j.toBeSkipped() {
		return result{blame: skipped}
	}
	call, ok := j.own.Admit()
	if !ok {
		return result{blame: refused}
	}
	a := &circuit.Attempt{ID: j.delivery.ID, Type: j.delivery.Type, Excused: j.history.excuses > 0}
	e := observe.Handling{Subscription: j.cfg.Name, Message: j.delivery.Message, Retry: !j.history.failedAt.IsZero()}
	ctx, began := j.notifier.StartHandle(j.handlerCtx, e), time.Now()
	e.Err = j.call(ctx, a)
	e.Took = time.Since(began)
	r := j.assess(call, a, e.Err)
	e.Outcome = r.outcome()
	j.notifier.Handled(ctx, e)
	return r
}

// assess finds who is to blame for what the handler returned.
func (j *job) assess(call circuit.Call, a *circuit.Attempt, err error) result {
	miss, missed := a.LastMiss()
	j.history.noteMiss(miss)
	asked, askedForTime := errors.AsType[*outbox.RetryAfterError](err)
	switch {
	case err == nil:
		call.Succeeded()
		return result{blame: handled}
	case j.gone():
		return result{blame: interrupted}
	case errors.Is(err, errNoID):
		return result{blame: unidentified, err: err}
	case missed && miss.Doubt == nil:
		return result{blame: refused, err: err, retryAt: miss.RetryAt}
	case askedForTime && !failure.IsPermanent(err):
		delay := max(failure.RetryAfter(asked), time.Millisecond)
		return result{blame: putOff, err: err, doubt: miss.Doubt, retryAt: time.Now().Add(delay)}
	case missed && !failure.IsPermanent(err):
		return result{blame: doubtful, err: err, doubt: miss.Doubt, ownDoubt: call.Failed(a.Cause(err), true)}
	}

	r := result{blame: ownFault, err: err, doubt: call.Failed(a.Cause(err), j.history.counted), trial: call.Trial()}
	j.history.counted = true
	if _, ok := errors.AsType[*inboxError](err); ok {
		r.blame = doubtful
	}
	return r
}

// call gives up on a handler that ignores the end of its context, which nothing can stop.
func (j *job) call(ctx context.Context, a *circuit.Attempt) error {
	ctx, cancel := context.WithTimeout(circuit.WithAttempt(ctx, a), j.route.Timeout)
	defer cancel()
	m := j.delivery.Message
	m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers) // a dead letter keeps the originals

	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
				j.log.Error("handler panicked", "id", m.ID, "type", m.Type, "error", err, "stack", string(debug.Stack()))
			}
			done <- failure.Vet(err)
		}()
		err = j.route.Handle(ctx, m)
	}()

	for lost := j.delivery.Lost; ctx.Err() == nil; lost = nil {
		select {
		case err := <-done:
			return err
		case <-lost:
			time.AfterFunc(j.cfg.Grace, cancel)
		case <-ctx.Done():
		}
	}
	select {
	case err := <-done:
		return err
	case <-time.After(j.cfg.Grace):
		j.log.Error("handler ignores the end of its context; going on without it", "id", m.ID, "type", m.Type)
		a.Abandon(fmt.Errorf("the call did not return: %w", ctx.Err()))
		return fmt.Errorf("the handler did not return: %w", ctx.Err())
	}
}
