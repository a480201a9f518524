package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

// selection is the messages that a dead command acts on: those that match all of its flags and,
// if there are ids, one of them.
type selection struct {
	filter admin.Filter
	reason string
	all    bool
	limit  int
	ids    []string
}

func newSelection(cmd *cobra.Command) *selection {
	s := new(selection)
	cmd.Args = cobra.ArbitraryArgs
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(name(&s.filter.Topic), "topic", "select this topic's messages")
	flags.Var(name(&s.filter.Subscription), "subscription", "select this consumer's messages")
	flags.Var(name(&s.reason), "reason", "select those set aside for this `REASON`, such as refused")
	flags.Var(since(&s.filter.Since), "since", "select those set aside since a time (RFC 3339) or within a duration")
	flags.BoolVar(&s.all, "all", false, "select every message that no other flag rules out")
	flags.Var(states(&s.filter.States), "state", "look among "+anyOf(shelfStates())+" messages")
	flags.Var(count(&s.limit), "limit", "select only the first so many")
	settings.Scope(cmd, "topic", "subscription", "reason", "since", "all", "state", "limit")
	complete(cmd, "state", shelfStates()...)
	complete(cmd, "reason", reasons()...)
	return s
}

func reasons() []outbox.Reason {
	return []outbox.Reason{
		outbox.ReasonRefused, outbox.ReasonUnsendable, outbox.ReasonExhausted, outbox.ReasonExpired, outbox.ReasonSkipped,
		outbox.ReasonFailed, outbox.ReasonCircuitOpen, outbox.ReasonRedelivered, outbox.ReasonPermanent, outbox.ReasonUnknownType,
		outbox.ReasonPutOff, outbox.ReasonBehind, outbox.ReasonRunning, outbox.ReasonRunningAlone, outbox.ReasonCrashed,
	}
}

// take adds the ids on the command line, and refuses a selection that would be everything by default.
func (s *selection) take(ids []string) error {
	for _, id := range ids {
		if err := checkName(id); err != nil {
			return usageError{fmt.Errorf("an ID %w", err)}
		}
		if !slices.Contains(s.ids, id) {
			s.ids = append(s.ids, id)
		}
	}
	s.filter.Reason, s.filter.Limit = outbox.Reason(s.reason), s.limit
	if s.reason != "" && !slices.Contains(reasons(), s.filter.Reason) {
		return misuse("--reason must be " + anyOf(reasons()))
	}
	if f := s.filter; !s.all && len(ids) == 0 && f.Topic+f.Subscription+s.reason == "" && f.Since.IsZero() {
		return misuse("say which messages: give their ids, --topic, --subscription, --reason, --since or --all")
	}
	return nil
}

// pin counts the matches, and returns filters that are limited to them, so that an action leaves
// alone whatever dies after the operator has agreed to it.
func (s *selection) pin(ctx context.Context, operator *admin.Admin) (filters []admin.Filter, total int, err error) {
	if len(s.ids) == 0 {
		f, total, err := operator.Pin(ctx, s.filter)
		return []admin.Filter{f}, total, err
	}
	for _, id := range s.ids {
		f, err := s.find(ctx, operator, id)
		if err != nil {
			return nil, 0, err
		}
		if s.limit > 0 {
			f.Limit = min(f.Limit, s.limit-total)
		}
		if f.Limit > 0 {
			filters, total = append(filters, f), total+f.Limit
		}
	}
	return filters, total, nil
}

// find takes id for a message's own, and failing that for a shelf id, which tells apart messages
// that have the same.
func (s *selection) find(ctx context.Context, operator *admin.Admin, id string) (admin.Filter, error) {
	byID, byShelfID := s.filter, s.filter
	byID.ID, byShelfID.ShelfID = id, id
	for _, f := range []admin.Filter{byID, byShelfID} {
		if pinned, n, err := operator.Pin(ctx, f); n > 0 || err != nil {
			return pinned, err
		}
	}
	return admin.Filter{}, fmt.Errorf("no selected message has the id %q: see `outfuse dead list`, and --state", id)
}

// messages yields the matches without their bodies and headers. An error is the last thing it yields.
func (s *selection) messages(ctx context.Context, operator *admin.Admin) iter.Seq2[outbox.Shelved, error] {
	if len(s.ids) == 0 {
		return operator.List(ctx, s.filter)
	}
	return func(yield func(outbox.Shelved, error) bool) {
		filters, _, err := s.pin(ctx, operator)
		if err != nil {
			yield(outbox.Shelved{}, err)
		}
		for _, f := range filters {
			for m, err := range operator.List(ctx, f) {
				if !yield(m, err) || err != nil {
					return
				}
			}
		}
	}
}
