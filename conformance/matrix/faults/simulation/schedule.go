package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// The topics. The consumer reads the first, and the last has no faults but those of one key.
const (
	orders = "orders"
	mail   = "mail"
	calm   = "calm"
)

// Times are far shorter than the defaults, since polling through idle seconds is what a run spends its CPU on.
const (
	workTime    = 4 * time.Second
	leaseTTL    = 1500 * time.Millisecond
	sendTimeout = 2 * time.Second
	interval    = 400 * time.Millisecond
)

// schedule is all that a seed fixes.
type schedule struct {
	seed uint64
	settings
	roles        []role
	transactions []transaction
	// crowds are those of the transactions that add many messages to a topic with faults.
	crowds []transaction
	// neighbour is the first message of the calm topic's troubled key, if it has one.
	neighbour outbox.Ref
	refs      map[string]outbox.Ref // by id
	poisons   map[outbox.Ref]poison
	faults    []fault
}

// settings differ from run to run, so that no rare path is always crowded out by a common one.
type settings struct {
	sweepers, consumers int
	// steady leaves out whatever could excuse a delay of the calm topic, and gives that a troubled key.
	steady bool
	// These go to the sweepers.
	batchSize, concurrency, maxAttempts int
	breakerMode                         breaker.Mode
	passDead, retains, clears           bool
	consumerSettings
	// These describe the store and the broker.
	snapshots, hints, keyReader bool
	inFlight, perCall, refusals int
	sendTime                    time.Duration
	uneven                      bool
	// These describe the broker while it is full.
	capacity   int
	retryAfter time.Duration
}

// passesDead reports whether a message with a key may become a dead letter.
func (s settings) passesDead() bool { return s.passDead || s.maxAttempts > 0 }

func (s settings) mostInFlight() int { return min(cmp.Or(s.inFlight, s.batchSize), s.batchSize) }

// role is the part of one process.
type role struct {
	name string
	job  job
	// skew is how far its clock is ahead.
	skew time.Duration
}

type job string

const (
	running   job = "Run"
	draining  job = "Drain in a loop"
	consuming job = "consume"
	operating job = "operate"
)

func newSchedule(seed uint64) schedule {
	d := newDice(seed, 0)
	s := schedule{seed: seed, refs: make(map[string]outbox.Ref), poisons: make(map[outbox.Ref]poison), settings: settings{
		sweepers: pick(d, 1, 2, 2, 3), consumers: pick(d, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3),
		batchSize: pick(d, 2, 5, 10, 1000, 1000), concurrency: pick(d, 1, 64, 64), maxAttempts: pick(d, 0, 0, 0, 0, 0, 0, 2, 4), passDead: d.oneIn(8),
		inFlight: pick(d, 0, 0, 1, 3, 16, 16), perCall: pick(d, 0, 0, 0, 1, 1, 1, 2), refusals: pick(d, 0, 0, 3), keyReader: !d.oneIn(4),
		uneven: d.oneIn(3), capacity: pick(d, 0, 1, 2, 6), retryAfter: pick(d, 200*time.Millisecond, time.Second, 3*time.Second),
		breakerMode: pick(d, breaker.Shared, breaker.Shared, breaker.Shared, breaker.Local, breaker.Off),
		retains:     d.oneIn(6), clears: d.oneIn(4),
		snapshots: !d.oneIn(4), hints: !d.oneIn(3), sendTime: pick(d, 5*time.Millisecond, 60*time.Millisecond),
	}}
	if s.steady = d.oneIn(6); s.steady {
		s.concurrency, s.clears = 64, false
	}
	s.drawRoles(d)
	s.drawWorkload(d)
	s.drawFaults(d)
	if s.consumers > 0 {
		s.drawConsumers(d)
	}
	slices.SortFunc(s.faults, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	return s
}

func (s *schedule) drawRoles(d *dice) {
	mostSkew := pick(d, 0, 0, 0, 0, 3*time.Second, time.Hour)
	for i := range s.sweepers {
		r := role{name: fmt.Sprint("sweeper", i+1), job: running, skew: d.between(-mostSkew, mostSkew)}
		if d.oneIn(10) && !s.steady {
			r.job = draining
		}
		s.roles = append(s.roles, r)
	}
	// Consumers' clocks time retries and claims. One that is 6 s ahead of another takes its claims for crashes.
	mostSkew = min(mostSkew, 2*time.Second)
	for i := range s.consumers {
		s.roles = append(s.roles, role{name: fmt.Sprint("consumer", i+1), job: consuming, skew: d.between(-mostSkew, mostSkew)})
	}
}

func (s *schedule) drawFaults(d *dice) {
	families := [][]Kind{processKinds(), storeKinds(), topicKinds(), topicKinds(), paceKinds()}
	if s.steady {
		families = [][]Kind{topicKinds(), paceKinds()}
	}
	if s.consumers > 0 {
		families = append(families, consumerKinds(), consumerKinds())
	}
	for range pick(d, 0, 1, 2, 3, 4, 5, 6, 8) {
		// Just after a commit there is work in flight to be hit.
		tx := pick(d, s.transactions...)
		crowd := len(s.crowds) > 0 && d.oneIn(2)
		if crowd {
			tx = pick(d, s.crowds...)
		}
		f := fault{
			kind:  pick(d, pick(d, families...)...),
			at:    tx.at + tx.lasts + d.between(0, 2*s.sendTime),
			lasts: d.between(20*time.Millisecond, pick(d, 400*time.Millisecond, 3*leaseTTL)),
		}
		switch {
		case slices.Contains(topicKinds(), f.kind), slices.Contains(paceKinds(), f.kind):
			if f.target = pick(d, orders, orders, mail); crowd {
				f.target = tx.messages[0].Topic
			}
		case slices.Contains(consumerKinds(), f.kind), f.kind == databaseCrash, f.kind == lostLeases:
		case slices.Contains(processKinds(), f.kind), d.oneIn(2):
			f.target = pick(d, s.roles...).name
		}
		s.faults = append(s.faults, f)
	}
}

func (s schedule) has(kinds ...Kind) bool {
	return slices.ContainsFunc(s.faults, func(f fault) bool { return slices.Contains(kinds, f.kind) })
}

// patience is how long a message of the calm topic may take, or 0 if more than other topics and keys could delay it.
func (s schedule) patience() time.Duration {
	drains := slices.ContainsFunc(s.roles, func(r role) bool { return r.job == draining })
	if drains || s.clears || s.concurrency == 1 || s.has(processKinds()...) || s.has(storeKinds()...) {
		return 0
	}
	// A message that hangs takes a place, and holds up the answers for the others in its call.
	if s.poisons[s.neighbour] == hanging && (s.perCall != 1 || s.mostInFlight() < 3) || s.neighbour.Key == sluggishKey && s.mostInFlight() < 3 {
		return 0
	}
	return sendTimeout * 9 / 10
}

func (s schedule) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%+v\n", s.settings)
	for _, tx := range s.transactions {
		for _, m := range tx.messages {
			if p := s.poisons[m.Ref]; p != wholesome {
				fmt.Fprintf(&text, "%s/%s/%s is %s\n", m.Topic, m.Key, m.ID, p)
			}
		}
	}
	for _, r := range s.roles {
		fmt.Fprintf(&text, "%s: %s, clock off by %s\n", r.name, r.job, r.skew)
	}
	for _, f := range s.faults {
		fmt.Fprintf(&text, "%s from %s to %s\n", f, f.at, f.end())
	}
	return text.String()
}
