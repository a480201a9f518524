// Package panics lets outboxtest tell a publisher's panic from its failure.
package panics

import "errors"

// ErrPublisher is wrapped by the result of a message whose publisher panicked.
var ErrPublisher = errors.New("publisher panicked")
