package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/activity"
	"github.com/outfuse/outfuse/core/internal/lease"
	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

// leastShare is how far a topic is counted, however many others there are.
const leastShare = 20

// Status reads the state of the outbox. Its cost is bounded by [Config.CountLimit] and the number
// of topics, whatever the backlog.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	return a.report(ctx, a.readTopics, a.countQueue, a.readReserved, a.countShelf, a.readParked,
		a.readBreakers, a.readTraffic, a.readLeases, a.readTrouble)
}

func (a *Admin) report(ctx context.Context, reads ...func(context.Context, *report) error) (Status, error) {
	r := report{
		topics: make(map[string]*TopicStatus), dependencies: make(map[string]*DependencyStatus),
		subscriptions: make(map[string]*SubscriptionStatus), sweepers: []SweeperStatus{},
		counted: make(map[outbox.State]int), hasParked: make(map[source]bool),
	}
	for _, read := range reads {
		if err := read(ctx, &r); err != nil {
			return Status{}, err
		}
	}
	capped := func(state outbox.State) bool { return r.counted[state] == a.cfg.CountLimit }
	for _, s := range r.subscriptions {
		s.DeadCapped, s.QuarantinedCapped, s.WaitingCapped = capped(outbox.Dead), capped(outbox.Quarantined), capped(outbox.Waiting)
	}
	for _, t := range r.topics {
		t.ScheduledCapped, t.DeadCapped = capped(outbox.Scheduled), capped(outbox.Dead)
	}
	return Status{
		Topics: byName(r.topics), Dependencies: byName(r.dependencies), Subscriptions: byName(r.subscriptions),
		Sweepers: r.sweepers, ParkedKeys: r.parkedKeys, BreakersError: r.breakersError,
	}, nil
}

// byName never returns nil, so that JSON always has a list.
func byName[T any](items map[string]*T) []T {
	sorted := make([]T, 0, len(items))
	for _, name := range slices.Sorted(maps.Keys(items)) {
		sorted = append(sorted, *items[name])
	}
	return sorted
}

// report is a status in the making.
type report struct {
	// waiting is the topics that have messages.
	waiting       []string
	topics        map[string]*TopicStatus
	dependencies  map[string]*DependencyStatus
	subscriptions map[string]*SubscriptionStatus
	sweepers      []SweeperStatus
	parkedKeys    []ParkedKey
	// counted is the total of each state on the shelf, and hasParked says where consumers have messages there.
	counted       map[outbox.State]int
	hasParked     map[source]bool
	breakersError string
	unsafe        error
}

func (r *report) topic(name string) *TopicStatus {
	if r.topics[name] == nil {
		r.topics[name] = &TopicStatus{Topic: name, BreakerStatus: BreakerStatus{Breaker: breaker.Closed}}
	}
	return r.topics[name]
}

// forSweepers returns the topics that have messages, apart from the reserved ones.
func (r *report) forSweepers() []string {
	return slices.DeleteFunc(slices.Clone(r.waiting), func(name string) bool { return r.topics[name] != nil && r.topics[name].ReservedFor != "" })
}

func (r *report) subscription(name string) *SubscriptionStatus {
	if r.subscriptions[name] == nil {
		r.subscriptions[name] = &SubscriptionStatus{Subscription: name, BreakerStatus: BreakerStatus{Breaker: breaker.Closed}}
	}
	return r.subscriptions[name]
}

func (r *report) dependency(name string) *DependencyStatus {
	if r.dependencies[name] == nil {
		r.dependencies[name] = &DependencyStatus{Dependency: name, BreakerStatus: BreakerStatus{Breaker: breaker.Closed}}
	}
	return r.dependencies[name]
}

// breaker lists its owner, and returns the place for its status.
func (r *report) breaker(name breaker.Name) *BreakerStatus {
	switch name.Kind {
	case breaker.KindTopic:
		return &r.topic(name.Name).BreakerStatus
	case breaker.KindSubscription:
		return &r.subscription(name.Name).BreakerStatus
	case breaker.KindDependency:
		return &r.dependency(name.Name).BreakerStatus
	default:
		return new(BreakerStatus)
	}
}

func (a *Admin) readTopics(ctx context.Context, r *report) (err error) {
	r.waiting, err = a.store.Topics(ctx, outbox.TopicsQuery{})
	if outbox.RisksOnly(err, outbox.RiskOrder|outbox.RiskData) {
		r.unsafe = err // sweepers refuse such a database, but what it shows is true
	} else if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	return nil
}

// countQueue shares the limit among the topics. Those that fill their share are counted once more,
// with what the others left over.
func (a *Admin) countQueue(ctx context.Context, r *report) error {
	topics, budget, counted := r.waiting, a.cfg.CountLimit, 0
	for round := 0; round < 2 && len(topics) > 0; round++ {
		share := max(budget/len(topics), min(leastShare, a.cfg.CountLimit))
		if share <= counted {
			break
		}
		backlogs, err := a.store.Count(ctx, outbox.CountQuery{Topics: topics, Limit: share})
		if err != nil {
			return fmt.Errorf("count pending messages: %w", err)
		}
		topics, counted = nil, share
		for _, b := range backlogs {
			if b.Count == share {
				topics = append(topics, b.Topic)
			} else {
				budget -= b.Count
			}
			if b.Count == 0 {
				delete(r.topics, b.Topic)
				continue
			}
			t := r.topic(b.Topic)
			t.Pending, t.PendingCapped = b.Count, b.Count == share
			t.OldestSeconds = float64(max(time.Since(b.Oldest).Milliseconds(), 0)) / 1000
		}
	}
	return nil
}

func (a *Admin) countShelf(ctx context.Context, r *report) error {
	for _, state := range []outbox.State{outbox.Dead, outbox.Scheduled, outbox.Quarantined, outbox.Waiting} {
		tallies, err := a.store.CountShelved(ctx, outbox.TallyQuery{State: state, Limit: a.cfg.CountLimit})
		if err != nil {
			return fmt.Errorf("count %s messages: %w", state, err)
		}
		for _, t := range tallies {
			r.add(state, t)
		}
	}
	return nil
}

func (r *report) add(state outbox.State, t outbox.Tally) {
	r.counted[state] += t.Count
	if t.Subscription != "" {
		r.hasParked[source{t.Subscription, t.Topic}] = true
	}
	switch sweepers := t.Subscription == ""; {
	case sweepers && state == outbox.Dead:
		r.topic(t.Topic).Dead = t.Count
	case sweepers && state == outbox.Scheduled:
		r.topic(t.Topic).Scheduled = t.Count
	case !sweepers && state == outbox.Dead:
		r.subscription(t.Subscription).Dead += t.Count
	case !sweepers && state == outbox.Quarantined:
		r.subscription(t.Subscription).Quarantined += t.Count
	case !sweepers && state == outbox.Waiting:
		r.subscription(t.Subscription).Waiting += t.Count
	}
}

func (a *Admin) readBreakers(ctx context.Context, r *report) error {
	r.breakersError = a.refreshBreakers(ctx)
	r.addBreakers(a.cfg.Breakers)
	return nil
}

// refreshBreakers only describes a failure: they may be in another database, whose outage must not hide the backlog.
func (a *Admin) refreshBreakers(ctx context.Context) (problem string) {
	ctx, cancel := context.WithTimeout(ctx, breakersTimeout)
	defer cancel()
	if err := a.cfg.Breakers.Refresh(ctx); err != nil {
		return err.Error()
	}
	return ""
}

func (r *report) addBreakers(set *breaker.Set) {
	for _, s := range set.Tripped() {
		*r.breaker(s.Name) = breakerStatus(s)
	}
}

// readTraffic finds what is at work with a closed breaker and nothing waiting, and so has no other trace.
func (a *Admin) readTraffic(ctx context.Context, r *report) error {
	store := a.cfg.Breakers.Store()
	if store == nil || r.breakersError != "" {
		return nil
	}
	briefly, cancel := context.WithTimeout(ctx, breakersTimeout)
	defer cancel()
	totals, _, _ := activity.Traffic(briefly, store) // without it, only the healthy go unlisted
	for name := range totals {
		r.breaker(name)
	}
	return nil
}

func (a *Admin) readLeases(ctx context.Context, r *report) error {
	leases, err := lease.Read(ctx, a.store)
	if err != nil {
		return err
	}
	// A heartbeat outlasts a killed sweeper until another one comes to remove it.
	maps.DeleteFunc(leases.Holders, func(_ string, h record.Of[lease.Holder]) bool { return time.Since(h.Value.Beat) >= 2*h.Value.TTL })
	held := make(map[string]int)
	for topic, grant := range leases.Grants {
		if owner, ok := leases.Owner(topic); ok {
			r.topic(topic).Owner = owner.Name
			held[grant.Value.Holder]++
		}
	}
	for id, h := range leases.Holders {
		r.sweepers = append(r.sweepers, SweeperStatus{Sweeper: h.Value.Name, Topics: held[id]})
	}
	slices.SortFunc(r.sweepers, func(a, b SweeperStatus) int { return cmp.Compare(a.Sweeper, b.Sweeper) })
	return nil
}

func (a *Admin) readTrouble(ctx context.Context, r *report) error {
	troubles, err := trouble.List(ctx, a.store)
	if err != nil {
		return err
	}
	for _, name := range r.forSweepers() {
		known := troubles[name].Value
		if until := known.OwnTime(known.Pause.Until, time.Now()); until.After(time.Now()) {
			t := r.topic(name)
			t.PausedUntil, t.LastError = until, cmp.Or(t.LastError, known.Pause.Cause)
		}
		for _, s := range known.Listed {
			if s.Blocked {
				t := r.topic(name)
				t.LastError = cmp.Or(t.LastError, s.LastError)
				t.BlockedKeys = append(t.BlockedKeys, BlockedKey{
					Key: s.Key, ID: s.ID, Failures: s.Failures, Charged: s.Charged, Since: s.Since, NextRetry: s.RetryAt, LastError: s.LastError,
				})
				t.Blocked = max(known.Blocked, len(t.BlockedKeys))
			}
		}
	}
	return nil
}
