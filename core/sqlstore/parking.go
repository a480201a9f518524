package sqlstore

import "github.com/outfuse/outfuse/core/outbox"

// Parking has the reads of the shelf that consumers make all the time. Each is the SQL that follows
// the columns of a SELECT. Whatever the statistics say, each must go by an index and in that index's
// order, so that it steps over no other chain, subscription or state.
type Parking struct {
	// FirstOf takes a list of chains, and finds the message with the lowest shelf id in each.
	FirstOf string
	// List makes an argument of the chains. If it is nil, they are passed as a JSON array.
	List func(chains []string) any
	// Chain and ChainBackward take a chain and a limit, and go by shelf id.
	Chain, ChainBackward string
	// Due takes a subscription, a state, a time and a limit, and goes by due time and then shelf id.
	Due string
	// Undated takes a subscription, a state, a shelf id and a limit. It finds the messages after that
	// shelf id that have no due time, and goes by shelf id.
	Undated string
	// KeepPlans sets [Statement.InIndexOrder] on all of these.
	KeepPlans bool
}

// parkingRead returns the statement for q, if q is one of the reads in [Parking].
func (s *Store[T]) parkingRead(columns string, q outbox.ShelfQuery) (st Statement, ok bool) {
	p := &s.cfg.Dialect.Parking
	read := func(from string, args ...any) (Statement, bool) {
		return Statement{SQL: "SELECT " + columns + " " + from, Args: args, InIndexOrder: p.KeepPlans}, true
	}
	switch {
	case len(q.FirstOf) > 0 && p.List != nil:
		return read(p.FirstOf, p.List(q.FirstOf))
	case len(q.FirstOf) > 0:
		return read(p.FirstOf, listJSON(q.FirstOf, func(chain string) string { return chain }))
	case q.Chain != "" && q.Backward:
		return read(p.ChainBackward, q.Chain, q.Limit)
	case q.Chain != "":
		return read(p.Chain, q.Chain, q.Limit)
	case !asksForOneConsumersState(q):
		return Statement{}, false
	case !q.DueBy.IsZero() && q.After == "":
		return read(p.Due, *q.Subscription, string(q.States[0]), s.timeArg(q.DueBy), q.Limit)
	case q.DueBy.IsZero() && q.States[0] == outbox.Waiting:
		return read(p.Undated, *q.Subscription, string(outbox.Waiting), s.keyArg(q.After), q.Limit)
	default:
		return Statement{}, false
	}
}

// asksForOneConsumersState reports whether q names a consumer and one state, and has no other filter
// than DueBy or After.
func asksForOneConsumersState(q outbox.ShelfQuery) bool {
	return q.Subscription != nil && *q.Subscription != "" && len(q.States) == 1 &&
		q.Topic == "" && q.ShelfID == "" && q.ID == "" && q.Reason == "" && q.Since.IsZero()
}
