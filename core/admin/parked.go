package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// These bound how many messages of a state are read to find the parked keys.
	statusScanLimit = 5000
	healthScanLimit = 1000

	maxParkedKeys = 1000
)

// chainName identifies the messages that one consumer has parked for one key.
type chainName struct{ subscription, chain string }

func chainNameOf(m outbox.Shelved) chainName { return chainName{m.Subscription, m.Chain} }

// source is a topic as one subscription reads it.
type source struct{ subscription, topic string }

// chainScan finds the messages that hold up their keys, and counts what is behind each.
type chainScan struct {
	store outbox.Store
	limit int

	firsts map[chainName]outbox.Shelved
	behind map[chainName]int
	// unknown has, by subscription, the chains that have messages behind a first that wasn't seen.
	unknown map[string][]string

	// These are set where reading stopped at a limit.
	quarantinedCapped, waitingCapped bool
	queueCapped                      map[source]bool
}

func (a *Admin) newChainScan(limit int) *chainScan {
	return &chainScan{
		store: a.store, limit: min(limit, a.cfg.CountLimit),
		firsts: make(map[chainName]outbox.Shelved), behind: make(map[chainName]int),
		unknown: make(map[string][]string), queueCapped: make(map[source]bool),
	}
}

// readShelf reads the oldest messages in a state, and reports whether there may be more.
func (s *chainScan) readShelf(ctx context.Context, state outbox.State) (capped bool, _ error) {
	list, err := s.store.ListShelved(ctx, outbox.ShelfQuery{States: []outbox.State{state}, Limit: s.limit})
	if err != nil {
		return false, fmt.Errorf("read the %s messages: %w", state, err)
	}
	for _, m := range list {
		switch _, hasFirst := s.firsts[chainNameOf(m)]; {
		case m.Chain == "":
		case state == outbox.Quarantined && !hasFirst:
			s.firsts[chainNameOf(m)] = m
		default:
			s.addBehind(chainNameOf(m))
		}
	}
	return len(list) == s.limit, nil
}

// readQueue reads the head of a reserved topic. That is where the messages of parked keys collect,
// since the consumer takes all the others.
func (s *chainScan) readQueue(ctx context.Context, topic, subscription string) error {
	q := outbox.HeadQuery{Topic: topic, Limit: min(s.limit, pageSize), MaxBytes: pageBytes}
	page, err := s.store.Head(ctx, q)
	if err != nil {
		return fmt.Errorf("read the head of topic %q: %w", topic, err)
	}
	for _, e := range page.Entries {
		if e.Key != "" && !e.DeliverAt.After(time.Now()) {
			s.addBehind(chainName{subscription, parking.ChainOf(subscription, topic, e.Key)})
		}
	}
	s.queueCapped[source{subscription, topic}] = len(page.Entries) == q.Limit || page.NextSize > 0
	return nil
}

func (s *chainScan) addBehind(c chainName) {
	if _, hasFirst := s.firsts[c]; !hasFirst && s.behind[c] == 0 {
		s.unknown[c.subscription] = append(s.unknown[c.subscription], c.chain)
	}
	s.behind[c]++
}

// findFirsts looks up what the messages that were counted are waiting for, in one call for each subscription.
func (s *chainScan) findFirsts(ctx context.Context) error {
	for subscription, chains := range s.unknown {
		lot := parking.Lot{Shelf: s.store, Subscription: subscription}
		firsts, err := lot.Firsts(ctx, chains[:min(len(chains), outbox.MaxChains)])
		if err != nil {
			return fmt.Errorf("read the parked messages: %w", err)
		}
		for _, m := range firsts {
			if blocksKey(m) {
				s.firsts[chainNameOf(m)] = m
			}
		}
	}
	return nil
}

// blocksKey reports whether the later messages of m's key wait for it.
func blocksKey(m outbox.Shelved) bool {
	return m.Chain != "" && (m.State == outbox.Quarantined || m.State == outbox.Dead)
}

// readParked is for a status. It goes by the counts, and so reads nothing if nothing is parked.
func (a *Admin) readParked(ctx context.Context, r *report) (err error) {
	scan := a.newChainScan(statusScanLimit)
	if r.counted[outbox.Quarantined] > 0 {
		scan.quarantinedCapped, err = scan.readShelf(ctx, outbox.Quarantined)
	}
	if err == nil && r.counted[outbox.Waiting] > 0 {
		scan.waitingCapped, err = scan.readShelf(ctx, outbox.Waiting)
	}
	for _, t := range r.topics {
		// Sweepers refuse a database that is unsafe, and so does Head.
		if err == nil && r.unsafe == nil && t.Pending > 0 && r.hasParked[source{t.ReservedFor, t.Topic}] {
			err = scan.readQueue(ctx, t.Topic, t.ReservedFor)
		}
	}
	if err == nil {
		err = scan.findFirsts(ctx)
	}
	r.addParked(scan)
	return err
}

// glanceAtParked is for health, which only asks whether a quarantined message blocks a key.
func (a *Admin) glanceAtParked(ctx context.Context, r *report) (err error) {
	scan := a.newChainScan(healthScanLimit)
	scan.quarantinedCapped, err = scan.readShelf(ctx, outbox.Quarantined)
	// Old messages that block nothing may hide a newer one that does. Those that wait lead to it.
	if err == nil && scan.quarantinedCapped {
		if _, err = scan.readShelf(ctx, outbox.Waiting); err == nil {
			err = scan.findFirsts(ctx)
		}
	}
	r.addParked(scan)
	return err
}

func (r *report) addParked(scan *chainScan) {
	for c, m := range scan.firsts {
		if m.State == outbox.Quarantined {
			r.subscription(m.Subscription).Blocked++
		}
		r.parkedKeys = append(r.parkedKeys, ParkedKey{
			Subscription: m.Subscription, Topic: m.Topic, Key: m.Key, ID: m.ID,
			State: m.State, Since: m.ShelvedAt.UTC(), NextRetry: m.Due.UTC(), LastError: m.LastError,
			Behind: scan.behind[c], BehindCapped: scan.waitingCapped || scan.queueCapped[source{m.Subscription, m.Topic}],
		})
	}
	for _, s := range r.subscriptions {
		s.BlockedCapped = scan.quarantinedCapped && s.Quarantined > s.Blocked
	}
	slices.SortFunc(r.parkedKeys, func(a, b ParkedKey) int {
		// "quarantined" sorts after "dead", and is listed first.
		return cmp.Or(cmp.Compare(b.State, a.State), a.Since.Compare(b.Since), cmp.Compare(a.Subscription, b.Subscription), cmp.Compare(a.ID, b.ID))
	})
	r.parkedKeys = r.parkedKeys[:min(len(r.parkedKeys), maxParkedKeys)]
}
