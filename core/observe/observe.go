// Package observe lets metrics and traces follow what sweepers, consumers and guards do.
// The modules under telemetry/ supply observers for Prometheus and OpenTelemetry.
package observe

import (
	"context"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// Observer is a set of functions, any of which may be nil. They are called concurrently and in
// the path of the work, so they must be quick. They must neither change nor keep an event's
// messages. A panic in one is logged.
//
// A function that starts something returns the context in which that is then done and reported.
type Observer struct {
	// StartSend and Sent surround a sweeper's call of its publisher.
	StartSend func(context.Context, Send) context.Context
	Sent      func(context.Context, Send)
	// StartHandle and Handled surround a consumer's call of a handler.
	StartHandle func(context.Context, Handling) context.Context
	Handled     func(context.Context, Handling)

	Called       func(context.Context, Call)
	Probed       func(context.Context, Probe)
	SetAside     func(context.Context, SetAside)
	Transitioned func(context.Context, breaker.Transition)
}

// Send is one call of a publisher.
type Send struct {
	outbox.Batch
	// Retries is how many of the entries have failed before.
	Retries int

	// Results has one for each entry. It and Took are set once the send is over.
	Results []outbox.Result
	Took    time.Duration
}

// Handling is one run of a handler.
type Handling struct {
	Subscription string
	Message      outbox.Message
	// Retry is set if the message has failed before, or was put off.
	Retry bool

	// These are set once the run is over.
	Outcome Outcome
	Err     error
	Took    time.Duration
}

// Outcome is what a run of a handler came to.
type Outcome string

// The outcomes of running a handler.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	// Deferred means that the handler asked for time, or that a breaker refused one of its calls.
	Deferred Outcome = "deferred"
	// Interrupted means that the consumer stopped, or that the broker took the message back.
	Interrupted Outcome = "interrupted"
)

// Call is a guarded call that has told its breaker something.
type Call struct {
	Dependency string
	// Err is nil unless the call counted as the dependency's failure.
	Err error
}

// Probe is one health check of a topic's destination, or of a dependency.
type Probe struct {
	Name breaker.Name
	Err  error
}

// SetAside is a message that has become a dead letter, or has been quarantined.
type SetAside struct {
	Topic string
	// Subscription is empty if a sweeper did it.
	Subscription string
	State        outbox.State
	Reason       outbox.Reason
}
