// Package notify tells observers of events, and outlives their panics.
package notify

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/observe"
)

// Notifier is safe for concurrent use.
type Notifier struct {
	observers []observe.Observer
	logger    *slog.Logger
	// complained keeps an observer that panics on every message from flooding the log.
	complained sync.Once
}

// New returns a notifier of the application's observers, and of one of our own.
func New(observers []observe.Observer, own observe.Observer, logger *slog.Logger) *Notifier {
	return &Notifier{observers: append(slices.Clone(observers), own), logger: logger}
}

// StartSend returns the context for the send.
func (n *Notifier) StartSend(ctx context.Context, e observe.Send) context.Context {
	for i := range n.observers {
		ctx = start(ctx, n, n.observers[i].StartSend, e)
	}
	return ctx
}

// Sent takes the context that StartSend returned.
func (n *Notifier) Sent(ctx context.Context, e observe.Send) {
	for i := range n.observers {
		tell(ctx, n, n.observers[i].Sent, e)
	}
}

// StartHandle returns the context for the handler.
func (n *Notifier) StartHandle(ctx context.Context, e observe.Handling) context.Context {
	for i := range n.observers {
		ctx = start(ctx, n, n.observers[i].StartHandle, e)
	}
	return ctx
}

// Handled takes the context that StartHandle returned.
func (n *Notifier) Handled(ctx context.Context, e observe.Handling) {
	for i := range n.observers {
		tell(ctx, n, n.observers[i].Handled, e)
	}
}

// Called reports a guarded call.
func (n *Notifier) Called(ctx context.Context, e observe.Call) {
	for i := range n.observers {
		tell(ctx, n, n.observers[i].Called, e)
	}
}

// Probed reports a health check.
func (n *Notifier) Probed(ctx context.Context, e observe.Probe) {
	for i := range n.observers {
		tell(ctx, n, n.observers[i].Probed, e)
	}
}

// SetAside reports a dead or quarantined message.
func (n *Notifier) SetAside(ctx context.Context, e observe.SetAside) {
	for i := range n.observers {
		tell(ctx, n, n.observers[i].SetAside, e)
	}
}

// Hooks returns hooks that report each transition, and then call the application's.
func (n *Notifier) Hooks(h breaker.Hooks) breaker.Hooks {
	before := func(hook func(context.Context, breaker.Transition)) func(context.Context, breaker.Transition) {
		return func(ctx context.Context, t breaker.Transition) {
			for i := range n.observers {
				tell(ctx, n, n.observers[i].Transitioned, t)
			}
			if hook != nil {
				hook(ctx, t)
			}
		}
	}
	return breaker.Hooks{OnOpen: before(h.OnOpen), OnHalfOpen: before(h.OnHalfOpen), OnClose: before(h.OnClose), OnHold: before(h.OnHold)}
}

func start[E any](ctx context.Context, n *Notifier, f func(context.Context, E) context.Context, e E) context.Context {
	if f != nil {
		tell(ctx, n, func(parent context.Context, e E) {
			if derived := f(parent, e); derived != nil {
				ctx = derived
			}
		}, e)
	}
	return ctx
}

func tell[E any](ctx context.Context, n *Notifier, f func(context.Context, E), e E) {
	if f == nil {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			n.complained.Do(func() { n.logger.Error("an observer panicked; further panics are not logged", "panic", p) })
		}
	}()
	f(ctx, e)
}
