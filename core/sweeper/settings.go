package sweeper

import (
	"cmp"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/judge"
	"github.com/outfuse/outfuse/core/internal/limit"
	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

// defaultMaxAttempts applies to messages that may become dead letters, unless MaxAttempts is set.
const defaultMaxAttempts = 20

// settings are one topic's, from the sweeper's config, the topic's limits and the publisher's route.
type settings struct {
	Limits
	perCall, batchSize int
	policy             judge.Policy
	// staleAfter is how long after a read its messages may still be sent.
	interval, staleAfter, leaseTTL, maxAge time.Duration
}

func (s *settings) isTooOld(e *outbox.Entry, now time.Time) bool {
	return s.maxAge > 0 && now.Sub(e.QueuedAt) > s.maxAge && now.Sub(e.DeliverAt) > s.maxAge
}

func (s *Sweeper) settingsOf(topic string) settings {
	var limits Limits
	if s.cfg.Limits != nil {
		if err := failure.Catch(func() error { limits = s.cfg.Limits(topic); return nil }); err != nil {
			s.faults.report(fmt.Errorf("limits of topic %q: %w", topic, err))
		}
	}
	route, _ := s.route(topic)
	limits.InFlight = min(cmp.Or(max(limits.InFlight, 0), max(route.InFlight, 0), s.cfg.BatchSize), s.cfg.BatchSize)
	limits.Timeout = cmp.Or(max(limits.Timeout, 0), s.cfg.Timeout)
	return settings{
		Limits: limits, batchSize: s.cfg.BatchSize,
		perCall: min(cmp.Or(max(route.PerCall, 0), (limits.InFlight+3)/4), limits.InFlight),
		policy: judge.Policy{
			MaxAttempts: cmp.Or(s.cfg.MaxAttempts, defaultMaxAttempts), Refusals: max(route.Refusals, 1),
			PassDead: limits.PassDead || s.cfg.MaxAttempts > 0,
		},
		interval: s.cfg.Interval, staleAfter: min(s.cfg.Interval, time.Second), leaseTTL: s.cfg.LeaseTTL, maxAge: s.cfg.MaxAge,
	}
}

// enter returns a topic's dispatcher. The caller must leave the topic.
func (s *Sweeper) enter(topic string) *dispatcher {
	return s.topics.enter(topic, func() *dispatcher { return s.newDispatcher(topic) })
}

func (s *Sweeper) newDispatcher(topic string) *dispatcher {
	set, log := s.settingsOf(topic), s.cfg.Logger.With("topic", topic)
	keys, _ := s.store.(outbox.KeyReader)
	d := &dispatcher{
		topic: topic, settings: set, log: log, breakers: s.breakers, leases: s.leases, reservations: &s.reservations, capacity: s.capacity,
		reader: &reader{
			topic: topic, store: s.store, keys: keys, leases: s.leases, retain: s.cfg.Retain,
			log: log, faults: &s.faults, notifier: s.notifier, deadLetters: &s.dead,
		},
		sender: &sender{topic: topic, publisher: s.publisher, check: s.cfg.Probe, timeout: set.Timeout, notifier: s.notifier, sent: &s.sent},
		judge:  judge.New(set.policy), limit: limit.New(set.InFlight, set.perCall == 1, set.Timeout),
		finder: newFinder(keys != nil, set), ledger: ledger{keep: 2 * set.batchSize},
		rate: rate{perSecond: set.Rate}, credit: credit{quota: &s.quota}, state: breaker.Closed,
	}
	d.window = window.New(d.lineFor)
	return d
}
