// Package failure makes what goes wrong in users' code safe to act on and to store.
package failure

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

const (
	maxTextBytes = 1 << 10
	// MaxRetryAfter keeps one absurd reply from stopping a topic for years.
	MaxRetryAfter = time.Hour
)

// Catch runs f, turns a panic into an error, and returns that through [Vet].
func Catch(f func() error) error { return Vet(recovering(f)) }

func recovering(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}

// Vet returns err, or a stand-in if reading it would panic, as when it holds a nil pointer.
func Vet(err error) error {
	if err == nil {
		return nil
	}
	if panicked := recovering(func() error { _, _ = err.Error(), IsPermanent(err); return nil }); panicked != nil {
		return fmt.Errorf("an error of type %T can't be read: %w", err, panicked)
	}
	return err
}

// Text is err's message as any store can keep it: at most 1 KiB of UTF-8 without NUL.
func Text(err error) string {
	text := strings.ReplaceAll(err.Error(), "\x00", "?")
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?")
}

// RetryAfter is how long err's source asked to be left alone, or 0.
func RetryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*outbox.RetryAfterError](err); ok {
		return min(max(e.Delay, 0), MaxRetryAfter)
	}
	return 0
}

// PermanentError is a failure that no retry can mend.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }

func (e *PermanentError) Unwrap() error { return e.Err }

// IsPermanent reports whether err wraps a [*PermanentError].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[*PermanentError](err)
	return ok
}
