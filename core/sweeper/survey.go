package sweeper

import (
	"context"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/outbox"
)

// survey sorts the topics that need attention by whether this sweeper can route them.
// A reserved topic is in neither list.
func (s *Sweeper) survey(ctx context.Context) (mine, unroutable []string, err error) {
	listCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	topics, err := s.store.Topics(listCtx, outbox.TopicsQuery{})
	if err != nil {
		return nil, nil, fmt.Errorf("list topics: %w", err)
	}
	// This comes second, so that a topic which was reserved before its first message is never taken for ours.
	// An idle sweeper saves the query, since a dispatcher asks for itself before it takes a lease.
	if len(topics) > 0 || s.topics.anyInUse() || len(s.breakers.Tripped()) > 0 {
		if err := s.reservations.refresh(ctx); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range topics {
		switch {
		case s.reservations.has(name):
		case s.routes(name):
			mine = append(mine, name)
		default:
			unroutable = append(unroutable, name)
		}
	}
	s.quota.share(len(mine))
	s.tripStrays(ctx, unroutable)

	// An open breaker needs its trial even when nothing is left to send, or it would never close.
	listed := setOf(topics)
	for _, status := range s.breakers.Tripped() {
		switch name := status.Name; {
		case name.Kind != breaker.KindTopic || status.State == breaker.Held:
		case s.reservations.has(name.Name):
			if status.Unrouted { // its messages came before its consumer first ran
				s.breakers.Report(ctx, s.breakers.TryNow(ctx, name), nil)
			}
		case listed[name.Name]:
		case s.routes(name.Name):
			mine = append(mine, name.Name)
		case status.Unrouted:
			s.breakers.Report(ctx, s.breakers.Allow(ctx, name), nil)
		}
	}
	return mine, unroutable, nil
}

var errStray = fmt.Errorf("%w on any running sweeper", outbox.ErrNoRoute)

// tripStrays counts a failure against each topic that we can't route and that, for a lease's
// length, no other sweeper has taken either.
func (s *Sweeper) tripStrays(ctx context.Context, unroutable []string) {
	strays := make(map[string]time.Time)
	for _, name := range unroutable {
		if s.leases.Foreign(name) {
			continue
		}
		since, ok := s.strays[name]
		if !ok {
			since = time.Now()
		}
		strays[name] = since
		// Its trial is for a sweeper that has the route.
		if topic := breaker.Topic(name); time.Since(since) >= s.cfg.LeaseTTL && s.breakers.Status(topic).State == breaker.Closed {
			s.breakers.Report(ctx, s.breakers.Allow(ctx, topic), errStray)
		}
	}
	s.strays = strays
}

func (s *Sweeper) routes(name string) bool {
	_, ok := s.route(name)
	return ok
}

func (s *Sweeper) route(name string) (route outbox.Route, ok bool) {
	if err := failure.Catch(func() error { route, ok = s.publisher.Route(name); return nil }); err != nil {
		s.faults.report(fmt.Errorf("route topic %q: %w", name, err))
	}
	return route, ok
}
