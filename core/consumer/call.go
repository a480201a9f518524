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
)

// call runs a handler, and gives up on one that ignores the end of its context, which nothing can stop.
func (r *runner) call(ctx, stop context.Context, j *job, a *circuit.Attempt) error {
	ctx = context.WithValue(ctx, inboxKey{}, inboxTerms{cfg: r.cfg, expiries: r.expiries, loan: j.loan})
	ctx, cancel := context.WithTimeout(circuit.WithAttempt(ctx, a), j.route.Timeout)
	defer cancel()
	m := j.Message
	m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers) // a retry gets the originals

	done := make(chan error, 1)
	r.handlers.start(stop, func() {
		err := errors.New("the handler ended its goroutine")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
				r.log.Error("handler panicked", "id", m.ID, "type", m.Type, "error", err, "stack", string(debug.Stack()))
			}
			done <- failure.Vet(err)
		}()
		err = j.route.Handle(ctx, m)
	})

	for lost := j.lost; ctx.Err() == nil; lost = nil {
		select {
		case err := <-done:
			return err
		case <-lost:
			time.AfterFunc(r.cfg.Grace, cancel)
		case <-ctx.Done():
		}
	}
	select {
	case err := <-done:
		return err
	case <-time.After(r.cfg.Grace):
		r.log.Error("handler ignores the end of its context; going on without it", "id", m.ID, "type", m.Type)
		a.Abandon(fmt.Errorf("the call did not return: %w", ctx.Err()))
		return fmt.Errorf("the handler did not return: %w", ctx.Err())
	}
}
