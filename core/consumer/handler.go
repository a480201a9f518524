package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/outbox"
)

// Handler handles the messages of one type.
type Handler struct {
	// Type is empty for the handler of every type that has none of its own.
	Type   string
	Handle HandlerFunc
	// Calls are the guards that Handle makes its calls through, with the context that it is given.
	// It isn't run while one of them is open.
	Calls []*guard.Guard
	// Timeout defaults to the consumer's.
	Timeout time.Duration
}

// HandlerFunc handles one message, which is its own to change. Delivery is at least once: see [Once].
// An error or a panic is a failure, which is retried unless it is [Permanent].
type HandlerFunc func(ctx context.Context, m outbox.Message) error

// Permanent marks err as the message's own fault, which no retry can mend, so that the message is
// quarantined at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &failure.PermanentError{Err: err}
}

// RetryAfter is a handler's way to say "not yet". The message is tried again after the delay, of at
// most an hour. That is no failure, but it does use up the message's TTL.
func RetryAfter(delay time.Duration) error {
	return &outbox.RetryAfterError{Err: errors.New("the handler put it off"), Delay: delay}
}

// JSON returns a handler that decodes each body into a T. A body that doesn't fit is [Permanent].
func JSON[T any](handle func(ctx context.Context, m outbox.Message, body T) error) HandlerFunc {
	return func(ctx context.Context, m outbox.Message) error {
		var body T
		if err := json.Unmarshal(m.Body, &body); err != nil {
			return Permanent(fmt.Errorf("decode the body as %T: %w", body, err))
		}
		return handle(ctx, m, body)
	}
}

func checkHandlers(handlers []Handler) error {
	if len(handlers) == 0 {
		return errors.New("there are no Handlers")
	}
	var errs []error
	seen := make(map[string]bool)
	for _, h := range handlers {
		complain := func(problem string) { errs = append(errs, fmt.Errorf("the handler of type %q %s", h.Type, problem)) }
		switch {
		case seen[h.Type]:
			complain("is there twice")
		case h.Handle == nil:
			complain("has no Handle")
		case slices.Contains(h.Calls, nil):
			complain("has a nil guard in Calls")
		case h.Timeout < 0:
			complain("has a negative Timeout")
		}
		seen[h.Type] = true
	}
	return errors.Join(errs...)
}
