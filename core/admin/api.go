package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// An action on many messages takes only so many in one request, so as to end within its time.
const (
	usualBulk = 10_000
	maxBulk   = 100_000
)

type statusReply struct {
	// Now lets a browser whose clock is wrong count down all the same.
	Now time.Time `json:"now"`
	Status
}

func (h *handler) readStatus(r *http.Request) (statusReply, error) {
	status, err := h.status.get(r.Context())
	return statusReply{Now: time.Now(), Status: status}, err
}

func (h *handler) readTraffic(r *http.Request) (traffic, error) { return h.traffic.get(r.Context()) }

type transitionsReply struct {
	Transitions []Transition `json:"transitions"`
}

func (h *handler) readTransitions(r *http.Request) (transitionsReply, error) {
	transitions, err := h.transitions.get(r.Context())
	return transitionsReply{Transitions: transitions}, err
}

type breakerRequest struct {
	Kind breaker.Kind `json:"kind"`
	Name string       `json:"name"`
	// IfBreaker and IfSince are the "breaker" and "since" that the operator saw in the status.
	IfBreaker breaker.State `json:"if_breaker"`
	IfSince   time.Time     `json:"if_since"`
}

type stopRequest struct {
	breakerRequest
	Reason string `json:"reason"`
}

func (h *handler) trip(ctx context.Context, r stopRequest) (ordered, error) {
	return h.order(ctx, ActionTrip, r.breakerRequest, r.Reason)
}

func (h *handler) hold(ctx context.Context, r stopRequest) (ordered, error) {
	return h.order(ctx, ActionHold, r.breakerRequest, r.Reason)
}

func (h *handler) reset(ctx context.Context, r breakerRequest) (ordered, error) {
	return h.order(ctx, ActionReset, r, "")
}

func (h *handler) order(ctx context.Context, action Action, r breakerRequest, reason string) (ordered, error) {
	var seen *breaker.Status
	switch r.IfBreaker {
	case breaker.Closed, breaker.Open, breaker.HalfOpen, breaker.Held:
		seen = &breaker.Status{State: r.IfBreaker, Since: r.IfSince}
	case "":
		if !r.IfSince.IsZero() {
			return ordered{}, misuse("if_since needs if_breaker")
		}
	default:
		return ordered{}, misuse("if_breaker is %.64q, but must be closed, open, half-open or held", r.IfBreaker)
	}
	return h.admin.order(ctx, action, breaker.Name{Kind: cmp.Or(r.Kind, breaker.KindTopic), Name: r.Name}, reason, seen)
}

type skipRequest struct {
	Topic        string `json:"topic"`
	Key          string `json:"key"`
	ID           string `json:"id"`
	Subscription string `json:"subscription"`
	// IfSince is the "since" of the blocked key, or of the letter that blocks it, as the operator saw it.
	IfSince time.Time `json:"if_since"`
}

type skipReply struct {
	ID string `json:"id"`
}

func (h *handler) skip(ctx context.Context, r skipRequest) (skipReply, error) {
	ref := outbox.Ref{Topic: r.Topic, Key: r.Key, ID: r.ID}
	switch {
	case r.Subscription != "" && (r.Topic != "" || r.Key != ""):
		return skipReply{}, misuse("a subscription goes with an id, and neither a topic nor a key")
	case r.Subscription != "":
		return skipReply{ID: r.ID}, h.admin.skipDelivery(ctx, r.Subscription, r.ID, r.IfSince)
	case !r.IfSince.IsZero():
		return skipReply{ID: r.ID}, h.admin.skipBlocked(ctx, ref, r.IfSince)
	default:
		skipped, err := h.admin.Skip(ctx, ref)
		return skipReply{ID: skipped.ID}, err
	}
}

type purgeRequest struct {
	Topic string `json:"topic"`
	// Through is a string, because a position can be too large for JavaScript's numbers.
	Through *int64 `json:"through,string"`
	// IfCount is the count of the dry run that gave Through.
	IfCount int  `json:"if_count"`
	Limit   int  `json:"limit"`
	DryRun  bool `json:"dry_run"`
}

type purgeReply struct {
	Count   int   `json:"count"`
	Through int64 `json:"through,string"`
	More    bool  `json:"more"`
}

func (h *handler) purge(ctx context.Context, r purgeRequest) (purgeReply, error) {
	limit, err := limitOf(r.Limit, usualBulk, maxBulk)
	if err := cmp.Or(checkNames(outbox.Ref{Topic: r.Topic}), err); err != nil {
		return purgeReply{}, err
	}
	backlog := outbox.Backlog{Topic: r.Topic, Count: limit}
	switch {
	case r.IfCount < 0, r.IfCount > 0 && r.Through == nil:
		return purgeReply{}, misuse("if_count is a dry run's count, and goes with its through")
	case r.Through == nil:
		if backlog, err = h.admin.Backlog(ctx, r.Topic); err != nil || r.DryRun {
			return purgeReply{Count: backlog.Count, Through: backlog.Highest}, err
		}
	case r.DryRun:
		return purgeReply{}, misuse("a dry run finds a through, and takes none")
	default:
		backlog.Highest = *r.Through
		if err := h.admin.CheckBacklog(ctx, outbox.Backlog{Topic: r.Topic, Count: r.IfCount, Highest: *r.Through}); err != nil {
			return purgeReply{}, err
		}
	}

	reply := purgeReply{Through: backlog.Highest}
	backlog.Count = min(backlog.Count, limit)
	reply.Count, err = h.admin.Purge(ctx, backlog, PurgeOptions{Progress: func(done, _ int) { reply.More = done >= limit }})
	return reply, partly(reply.Count, err)
}

func limitOf(given, usual, most int) (int, error) {
	if given < 0 || given > most {
		return 0, misuse("the limit is %d, but must be from 1 to %d", given, most)
	}
	return cmp.Or(given, usual), nil
}

// partly says how far an action had got when it failed.
func partly(done int, err error) error {
	if err != nil && done > 0 {
		return fmt.Errorf("after %d messages: %w", done, err)
	}
	return err
}
