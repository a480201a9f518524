package admin

import (
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// Status is the state of an outbox. It lists, by name, whatever has messages, a process at work,
// traffic in the last five minutes, a reservation, or a breaker that isn't closed.
type Status struct {
	Topics        []TopicStatus        `json:"topics"`
	Dependencies  []DependencyStatus   `json:"dependencies"`
	Subscriptions []SubscriptionStatus `json:"subscriptions"`
	Sweepers      []SweeperStatus      `json:"sweepers"`
	// ParkedKeys lists up to 1,000 keys that wait in a consumer: those behind a quarantined message first, and oldest first.
	ParkedKeys []ParkedKey `json:"parked_keys,omitempty"`
	// BreakersError is set if the breakers' shared state could not be read. Each breaker is then
	// shown as this process last knew it, which is closed unless it has seen otherwise.
	BreakersError string `json:"breakers_error,omitzero"`
}

// TopicStatus is the state of one topic.
type TopicStatus struct {
	Topic   string `json:"topic"`
	Pending int    `json:"pending"`
	// OldestSeconds is how long the first pending message has been in the queue.
	OldestSeconds float64 `json:"oldest_seconds"`
	Scheduled     int     `json:"scheduled"`
	Dead          int     `json:"dead"`
	// Each of these is set if counting stopped at the limit, so that there may be more.
	PendingCapped   bool `json:"pending_capped,omitzero"`
	ScheduledCapped bool `json:"scheduled_capped,omitzero"`
	DeadCapped      bool `json:"dead_capped,omitzero"`
	BreakerStatus
	// Owner is the name of the sweeper that has the topic's lease.
	Owner string `json:"owner,omitzero"`
	// ReservedFor is the subscription that reads the topic straight from the store. Sweepers then leave it alone.
	ReservedFor string `json:"reserved_for,omitzero"`
	// PausedUntil is set while the topic waits out its destination's Retry-After.
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Blocked is how many keys are blocked. BlockedKeys lists up to 1,000 of them, oldest first.
	Blocked     int          `json:"blocked,omitzero"`
	BlockedKeys []BlockedKey `json:"blocked_keys,omitempty"`
}

// DependencyStatus is the state of something that consumers call.
type DependencyStatus struct {
	Dependency string `json:"dependency"`
	BreakerStatus
}

// SubscriptionStatus is the state of a consumer's own breaker, and of its messages on the shelf.
type SubscriptionStatus struct {
	Subscription string `json:"subscription"`
	// Dead ones wait for a retry, and quarantined ones for an operator.
	Dead        int `json:"dead"`
	Quarantined int `json:"quarantined"`
	// Waiting ones are parked behind an earlier message of their key.
	Waiting int `json:"waiting"`
	// Blocked is how many keys a quarantined message blocks.
	Blocked int `json:"blocked,omitzero"`
	// Each of these is set if counting stopped at the limit, so that there may be more.
	DeadCapped        bool `json:"dead_capped,omitzero"`
	QuarantinedCapped bool `json:"quarantined_capped,omitzero"`
	WaitingCapped     bool `json:"waiting_capped,omitzero"`
	BlockedCapped     bool `json:"blocked_capped,omitzero"`
	BreakerStatus
}

// SweeperStatus is a sweeper whose heartbeat is recent.
type SweeperStatus struct {
	Sweeper string `json:"sweeper"`
	// Topics is how many leases it holds.
	Topics int `json:"topics"`
}

// BreakerStatus is the part of a status that a breaker gives. See [breaker.Status].
type BreakerStatus struct {
	Breaker   breaker.State `json:"breaker"`
	Since     time.Time     `json:"since,omitzero"`
	NextTrial time.Time     `json:"next_trial,omitzero"`
	Trips     int           `json:"trips,omitzero"`
	LastError string        `json:"last_error,omitzero"`
}

func breakerStatus(s breaker.Status) BreakerStatus {
	return BreakerStatus{Breaker: s.State, Since: s.Since, NextTrial: s.NextTrial, Trips: s.Trips, LastError: s.Cause}
}

// BlockedKey is a message that keeps failing while its topic is healthy, and so holds up its key.
type BlockedKey struct {
	// Key is empty if the message has none.
	Key      string `json:"key"`
	ID       string `json:"id"`
	Failures int    `json:"failures"`
	// Charged is how many of the failures count toward making it a dead letter.
	Charged   int       `json:"charged"`
	Since     time.Time `json:"since"`
	NextRetry time.Time `json:"next_retry,omitzero"`
	LastError string    `json:"last_error"`
}

// ParkedKey is a message that a consumer has parked, and for which the later ones of its key wait.
type ParkedKey struct {
	Subscription string `json:"subscription"`
	Topic        string `json:"topic"`
	Key          string `json:"key"`
	ID           string `json:"id"`
	// State is quarantined, or dead if it will be retried. A dead one is listed only if some are behind it.
	State     outbox.State `json:"state"`
	Since     time.Time    `json:"since"`
	NextRetry time.Time    `json:"next_retry,omitzero"`
	LastError string       `json:"last_error,omitzero"`
	// Behind is how many messages wait for it, on the shelf or in the queue of a reserved topic.
	// BehindCapped is set if counting stopped at a limit, so that there may be more.
	Behind       int  `json:"behind"`
	BehindCapped bool `json:"behind_capped,omitzero"`
}
