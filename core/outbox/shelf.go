package outbox

import (
	"context"
	"time"
)

// Shelf holds the messages that are out of the queue but not forgotten.
//
// A message moves atomically: at every moment, and whatever fails, it is in exactly one of queue
// and shelf, and of two callers that move it at once only one succeeds. A request with several
// messages need not be atomic as a whole.
type Shelf interface {
	// Shelve moves to the shelf, at version 1, each of the topic's messages that matches a move's
	// handle in both position and id. It ignores other moves, and returns how many it made.
	// If a shelf id is taken, that message stays in the queue, with or without an error.
	// No move's label has a Chain.
	Shelve(ctx context.Context, r ShelveRequest) (int, error)

	// PutShelved adds, at version 1, a message that does not come from the queue.
	// It returns [ErrConflict] if the shelf id is taken, or if a message on the shelf has its fingerprint.
	PutShelved(ctx context.Context, s Shelved) error

	// ListShelved returns the first q.Limit matches: in order of due time and then shelf id if
	// q.DueBy is set, otherwise in order of shelf id.
	ListShelved(ctx context.Context, q ShelfQuery) ([]Shelved, error)

	// CountShelved counts the messages in one state, by subscription and topic, in any order.
	CountShelved(ctx context.Context, q TallyQuery) ([]Tally, error)

	// Relabel replaces a message's label and adds one to its version.
	// It returns [ErrConflict] if the message is gone or has another version.
	Relabel(ctx context.Context, r RelabelRequest) error

	// Requeue moves messages to the tail of their topics, in the order given, with a new position
	// and QueuedAt and no DeliverAt. It ignores those that are gone or have another version, and
	// returns how many it moved.
	Requeue(ctx context.Context, r SlotsRequest) (int, error)

	// Discard deletes messages, ignoring the same ones as Requeue, and returns how many it deleted.
	Discard(ctx context.Context, r SlotsRequest) (int, error)
}

// State says what a message on the shelf waits for.
type State string

// The states on the shelf.
const (
	// Scheduled waits for its delivery time, which is its due time.
	Scheduled State = "scheduled"
	// Dead could not be delivered or handled.
	Dead State = "dead"
	// Quarantined is one that a consumer has given up on.
	Quarantined State = "quarantined"
	// Waiting is one that a consumer has parked behind an earlier message of its key. It has no due time.
	Waiting State = "waiting"
	// Dispatched was delivered, and is retained until its due time.
	Dispatched State = "dispatched"
)

// Reason says why a message is dead or quarantined.
type Reason string

// The reasons for which a message leaves the queue undelivered.
const (
	// ReasonRefused means that the destination blamed the message.
	ReasonRefused Reason = "refused"
	// ReasonUnsendable means that the transport cannot carry it.
	ReasonUnsendable Reason = "unsendable"
	// ReasonExhausted means that it kept failing while others got through.
	ReasonExhausted Reason = "exhausted"
	// ReasonExpired means that it waited for longer than the sweeper's MaxAge or a consumer's TTL.
	ReasonExpired Reason = "expired"
	// ReasonSkipped means that an operator set it aside.
	ReasonSkipped Reason = "skipped"
)

// The reasons for which a consumer sets a message aside, besides the last three above.
const (
	// ReasonFailed means that its handler failed, and will be tried again.
	ReasonFailed Reason = "failed"
	// ReasonCircuitOpen means that a breaker kept it from its handler, which will be tried again.
	ReasonCircuitOpen Reason = "circuit open"
	// ReasonRedelivered means that the broker had delivered it so often that it might have dropped
	// it. It will be tried again.
	ReasonRedelivered Reason = "redelivered"
	// ReasonPutOff means that its handler asked for it to be tried again later.
	ReasonPutOff Reason = "put off"
	// ReasonBehind means that an earlier message of its key was parked.
	ReasonBehind Reason = "behind its key"
	// ReasonRunning means that a handler has it now. If its due time passes, that process has died.
	ReasonRunning Reason = "running"
	// ReasonRunningAlone is ReasonRunning, in a process that runs no other handler meanwhile.
	ReasonRunningAlone Reason = "running alone"
	// ReasonCrashed means that each process that handled it died.
	ReasonCrashed Reason = "crashed"
	// ReasonPermanent means that its handler said that no retry would help.
	ReasonPermanent Reason = "permanent"
	// ReasonUnknownType means that no handler takes it, or that it could not be identified.
	ReasonUnknownType Reason = "unknown type"
)

// Label is what the shelf records about a message. Its strings are UTF-8 without NUL, and at most
// [MaxNameBytes] long unless they say otherwise.
type Label struct {
	// Subscription is the consumer that owns the message, or empty if the sweeper does.
	Subscription string
	State        State
	// ShelvedAt is always set.
	ShelvedAt time.Time
	// Due is when that one should act on it, or zero for never.
	Due      time.Time
	Attempts int
	Reason   Reason
	// LastError is at most 1 KiB.
	LastError string
	// Chain is the same for the messages that one consumer has parked for one key. They are handled in
	// the order of their shelf ids, and the key's later messages wait until none is left. It is 32
	// lower-case hex digits, or empty if the message holds up no other.
	Chain string
}

// Slot identifies one version of a message on the shelf.
type Slot struct {
	// ShelfID is chosen by whoever shelves the message, usually with [NewID]. It is at most 64 bytes.
	ShelfID string
	Version int64
}

// Shelved is a message on the shelf.
type Shelved struct {
	Slot
	Label
	Message
	// Fingerprint keeps a consumer from parking two copies of a message that was delivered twice. It is
	// empty, or 32 lower-case hex digits that no other message on the shelf has. It never changes.
	Fingerprint string
}

// Move takes one message from the queue to the shelf.
type Move struct {
	Handle  Handle
	ShelfID string
	Label   Label
}

// ShelveRequest says what [Shelf.Shelve] moves. No two moves have the same handle.
type ShelveRequest struct {
	Topic string
	Moves []Move
}

// Handles returns the handle of each move, in order.
func (r ShelveRequest) Handles() []Handle {
	handles := make([]Handle, len(r.Moves))
	for i, move := range r.Moves {
		handles[i] = move.Handle
	}
	return handles
}

// ShelfQuery selects messages on the shelf. A filter at its zero value matches everything.
type ShelfQuery struct {
	// States matches any of these.
	States []State
	// Subscription matches one consumer's messages, or with an empty string the sweeper's.
	Subscription *string
	Topic        string
	ShelfID      string
	// ID matches the message's id.
	ID     string
	Reason Reason
	// Since matches those shelved at or after it.
	Since time.Time
	// DueBy matches those that have a due time, at or before it.
	DueBy time.Time
	// Chain matches the messages of one chain. Backward then returns them last first.
	// The cost of such a query must not grow with the length of the chain, or the size of the shelf.
	Chain    string
	Backward bool
	// FirstOf matches, of each of these chains, the message with the lowest shelf id. They may come in any
	// order. It has at most [MaxChains], each once, and Limit is no less than their number.
	//
	// A consumer asks this of all that it receives, so it must be very cheap when none of them exists.
	// It and Chain always come with the Subscription that owns those chains, and with no other filter.
	FirstOf []string
	// After matches greater shelf ids. Pass the last one of a page to get the next.
	After string
	// Limit is the most messages to return. It is positive.
	Limit int
	// Content asks for bodies and headers, which are otherwise left out.
	Content bool
}

// MaxChains is the most chains in [ShelfQuery.FirstOf].
const MaxChains = 500

// TallyQuery says what [Shelf.CountShelved] counts.
type TallyQuery struct {
	State State
	// Limit is where counting stops, over all subscriptions and topics together. It is positive.
	Limit int
}

// Tally is how many messages a subscription, or the sweeper, has on a topic. It is never zero.
type Tally struct {
	Subscription string
	Topic        string
	Count        int
}

// RelabelRequest says what [Shelf.Relabel] changes.
type RelabelRequest struct {
	Slot  Slot
	Label Label
}

// SlotsRequest names messages on the shelf, each once.
type SlotsRequest struct {
	Slots []Slot
}
