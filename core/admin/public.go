package admin

import (
	"errors"
	"net/http"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// This file is all that an anonymous reader can see: names, counts, states and their times.
//
// Each reply is copied field by field into a type of its own. So a field that is added to a status
// or a summary stays private until someone adds it here too. Never add a key, an id, a shelf id,
// an operator's name, or text that a producer, a store, a destination or an operator wrote.

// publicRoute serves a part of what read returns. Of an error it tells only that there was one,
// unless the request is at fault, since a store's error can quote an address, a query or a row.
func publicRoute[Whole, Public any](read func(*http.Request) (Whole, error), part func(Whole) Public) http.Handler {
	return respond(func(r *http.Request) (public Public, _ error) {
		whole, err := read(r)
		if err == nil {
			return part(whole), nil
		}
		if refused, ok := errors.AsType[refusalError](err); ok {
			return public, refused
		}
		if misused, ok := errors.AsType[misuseError](err); ok {
			return public, misused
		}
		return public, errors.New("the store failed or took too long, and the cause is shown only with the token")
	})
}

// mapped never returns nil, so that JSON always has a list.
func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func publicHealthOf(c checkup) Health {
	return Health{
		Status: c.Status, TrippedTopics: c.TrippedTopics, OpenDependencies: c.OpenDependencies,
		PausedSubscriptions: c.PausedSubscriptions, BlockedTopics: c.BlockedTopics, PausedTopics: c.PausedTopics,
		BlockedSubscriptions: c.BlockedSubscriptions, Problems: c.publicProblems,
	}
}

type publicStatus struct {
	Now           time.Time            `json:"now"`
	Topics        []publicTopic        `json:"topics"`
	Dependencies  []publicDependency   `json:"dependencies"`
	Subscriptions []publicSubscription `json:"subscriptions"`
	Sweepers      []SweeperStatus      `json:"sweepers"`
	ParkedKeys    []publicParkedKey    `json:"parked_keys,omitempty"`
	BreakersError string               `json:"breakers_error,omitzero"`
}

func publicStatusOf(s statusReply) publicStatus {
	public := publicStatus{
		Now: s.Now, Topics: mapped(s.Topics, publicTopicOf),
		Dependencies: mapped(s.Dependencies, publicDependencyOf), Subscriptions: mapped(s.Subscriptions, publicSubscriptionOf),
		Sweepers:   mapped(s.Sweepers, func(s SweeperStatus) SweeperStatus { return SweeperStatus{Sweeper: s.Sweeper, Topics: s.Topics} }),
		ParkedKeys: mapped(s.ParkedKeys, publicParkedKeyOf),
	}
	if s.BreakersError != "" {
		public.BreakersError = breakersUnreadable
	}
	return public
}

type publicBreaker struct {
	Breaker   breaker.State `json:"breaker"`
	Since     time.Time     `json:"since,omitzero"`
	NextTrial time.Time     `json:"next_trial,omitzero"`
	Trips     int           `json:"trips,omitzero"`
}

func publicBreakerOf(b BreakerStatus) publicBreaker {
	return publicBreaker{Breaker: b.Breaker, Since: b.Since, NextTrial: b.NextTrial, Trips: b.Trips}
}

type publicTopic struct {
	Topic           string  `json:"topic"`
	Pending         int     `json:"pending"`
	OldestSeconds   float64 `json:"oldest_seconds"`
	Scheduled       int     `json:"scheduled"`
	Dead            int     `json:"dead"`
	PendingCapped   bool    `json:"pending_capped,omitzero"`
	ScheduledCapped bool    `json:"scheduled_capped,omitzero"`
	DeadCapped      bool    `json:"dead_capped,omitzero"`
	publicBreaker
	Owner       string             `json:"owner,omitzero"`
	ReservedFor string             `json:"reserved_for,omitzero"`
	PausedUntil time.Time          `json:"paused_until,omitzero"`
	Blocked     int                `json:"blocked,omitzero"`
	BlockedKeys []publicBlockedKey `json:"blocked_keys,omitempty"`
}

func publicTopicOf(t TopicStatus) publicTopic {
	return publicTopic{
		Topic: t.Topic, Pending: t.Pending, OldestSeconds: t.OldestSeconds, Scheduled: t.Scheduled, Dead: t.Dead,
		PendingCapped: t.PendingCapped, ScheduledCapped: t.ScheduledCapped, DeadCapped: t.DeadCapped,
		publicBreaker: publicBreakerOf(t.BreakerStatus), Owner: t.Owner, ReservedFor: t.ReservedFor,
		PausedUntil: t.PausedUntil, Blocked: t.Blocked, BlockedKeys: mapped(t.BlockedKeys, publicBlockedKeyOf),
	}
}

type publicBlockedKey struct {
	Failures  int       `json:"failures"`
	Charged   int       `json:"charged"`
	Since     time.Time `json:"since"`
	NextRetry time.Time `json:"next_retry,omitzero"`
}

func publicBlockedKeyOf(k BlockedKey) publicBlockedKey {
	return publicBlockedKey{Failures: k.Failures, Charged: k.Charged, Since: k.Since, NextRetry: k.NextRetry}
}

// publicParkedKey has no topic, since a consumer's is a routing key or a subject that a producer wrote.
type publicParkedKey struct {
	Subscription string       `json:"subscription"`
	State        outbox.State `json:"state"`
	Since        time.Time    `json:"since"`
	NextRetry    time.Time    `json:"next_retry,omitzero"`
	Behind       int          `json:"behind"`
	BehindCapped bool         `json:"behind_capped,omitzero"`
}

func publicParkedKeyOf(k ParkedKey) publicParkedKey {
	return publicParkedKey{
		Subscription: k.Subscription, State: k.State, Since: k.Since, NextRetry: k.NextRetry, Behind: k.Behind, BehindCapped: k.BehindCapped,
	}
}

type publicDependency struct {
	Dependency string `json:"dependency"`
	publicBreaker
}

func publicDependencyOf(d DependencyStatus) publicDependency {
	return publicDependency{Dependency: d.Dependency, publicBreaker: publicBreakerOf(d.BreakerStatus)}
}

type publicSubscription struct {
	Subscription      string `json:"subscription"`
	Dead              int    `json:"dead"`
	Quarantined       int    `json:"quarantined"`
	Waiting           int    `json:"waiting"`
	Blocked           int    `json:"blocked,omitzero"`
	DeadCapped        bool   `json:"dead_capped,omitzero"`
	QuarantinedCapped bool   `json:"quarantined_capped,omitzero"`
	WaitingCapped     bool   `json:"waiting_capped,omitzero"`
	BlockedCapped     bool   `json:"blocked_capped,omitzero"`
	publicBreaker
}

func publicSubscriptionOf(s SubscriptionStatus) publicSubscription {
	return publicSubscription{
		Subscription: s.Subscription, Dead: s.Dead, Quarantined: s.Quarantined, Waiting: s.Waiting, Blocked: s.Blocked,
		DeadCapped: s.DeadCapped, QuarantinedCapped: s.QuarantinedCapped, WaitingCapped: s.WaitingCapped, BlockedCapped: s.BlockedCapped,
		publicBreaker: publicBreakerOf(s.BreakerStatus),
	}
}

// publicTrafficOf needs no type of its own, since JSON leaves out the private field when it is empty.
// The same goes for the transitions.
func publicTrafficOf(t traffic) traffic {
	return traffic{StepSeconds: t.StepSeconds, Until: t.Until, Lines: mapped(t.Lines, func(l trafficLine) trafficLine {
		return trafficLine{Kind: l.Kind, Name: l.Name, Succeeded: l.Succeeded, Failed: l.Failed, FailedAt: l.FailedAt}
	})}
}

func publicTransitionsOf(r transitionsReply) transitionsReply {
	return transitionsReply{Transitions: mapped(r.Transitions, func(t Transition) Transition {
		return Transition{At: t.At, Kind: t.Kind, Name: t.Name, From: t.From, To: t.To}
	})}
}

// publicList has no cursor, since that is a shelf id. So an anonymous reader gets only the first page.
type publicList struct {
	Messages []publicSummary `json:"messages"`
	More     bool            `json:"more"`
}

type publicSummary struct {
	Topic        string        `json:"topic"`
	Reason       outbox.Reason `json:"reason"`
	State        outbox.State  `json:"state"`
	Subscription string        `json:"subscription,omitzero"`
	Attempts     int           `json:"attempts"`
	CreatedAt    time.Time     `json:"created_at"`
	Since        time.Time     `json:"since"`
	Due          time.Time     `json:"due,omitzero"`
	BlocksKey    bool          `json:"blocks_key,omitzero"`
}

func publicListOf(r listReply) publicList {
	return publicList{More: r.More, Messages: mapped(r.Messages, func(m Summary) publicSummary {
		if m.Subscription != "" {
			m.Topic = "" // it is a routing key or a subject, in which a producer can put a customer's name
		}
		return publicSummary{
			Topic: m.Topic, Reason: m.Reason, State: m.State, Subscription: m.Subscription,
			Attempts: m.Attempts, CreatedAt: m.CreatedAt, Since: m.Since, Due: m.Due, BlocksKey: m.BlocksKey,
		}
	})}
}

// listByPublicFilters refuses any other filter, with which a reader could test for an id by
// whether anything matches.
func (h *handler) listByPublicFilters(r *http.Request) (listReply, error) {
	for name, values := range r.URL.Query() {
		switch name {
		case "topic", "subscription", "state", "reason", "since", "limit":
		default:
			if _, err := selectionOf(r.URL.RawQuery); err != nil {
				return listReply{}, err // a misspelt filter is named as such
			}
			if values[0] != "" {
				return listReply{}, h.needsToken()
			}
		}
	}
	return h.listMatching(r, func(f *Filter) { f.sweepersOnly = f.Topic != "" }) // a consumer's topics are private
}
