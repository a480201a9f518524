package simulation

import (
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

// claimTime is how long a consumer's claim on a parked message, and its share of a topic in the store, outlast it.
const claimTime = 6 * time.Second

// consumerSettings are the same for all the consumers of a run.
type consumerSettings struct {
	// fromStore has them read their topic from the queue, beside sweepers that take every other topic.
	fromStore bool
	// separateInbox keeps a handler's transaction from taking its message off the queue.
	separateInbox bool
	// deliveryLimit is the broker's, or 0 if it counts no deliveries.
	deliveryLimit   int
	window          int
	whileOpen       consumer.Mode
	passQuarantined bool
}

// drawConsumers adds what only a run with consumers has: their settings, and more ways for messages to get parked.
func (s *schedule) drawConsumers(d *dice) {
	s.consumerSettings = consumerSettings{
		fromStore: d.oneIn(3), window: pick(d, 4, 16, 16), whileOpen: pick(d, consumer.Pause, consumer.DeadLetter), passQuarantined: d.oneIn(8),
	}
	if s.fromStore {
		s.separateInbox = d.oneIn(3)
		// The queue and the inbox must be one store, and a crash is staged by replacing the queue's.
		s.faults = slices.DeleteFunc(s.faults, func(f fault) bool { return f.kind == databaseCrash })
	} else {
		s.deliveryLimit = pick(d, 0, 0, 10, 10, 20)
	}

	var theirs []outbox.Ref
	for _, tx := range s.transactions {
		for _, m := range tx.messages {
			if m.Topic == orders {
				theirs = append(theirs, m.Ref)
			}
		}
	}
	if len(theirs) == 0 {
		return
	}
	for range pick(d, 0, 1, 1, 3) {
		s.poisons[pick(d, theirs...)] = pick(d, permanent, permanent, panicking, failingItsCall)
	}
	for range pick(d, 0, 0, 0, 0, 0, 0, 1, 2) {
		s.poisons[pick(d, theirs...)] = killing
	}

	for range pick(d, 0, 1, 2, 4) {
		tx := pick(d, s.transactions...)
		f := fault{
			kind: pick(d, pick(d, parkedKinds()...), movedKeys, dependencyOutage),
			at:   tx.at + tx.lasts + d.between(0, pick(d, 2*s.sendTime, time.Second)), lasts: d.between(0, 3*time.Second),
		}
		s.faults = append(s.faults, f)
	}
	if !s.steady && d.oneIn(4) {
		// The others take over its claims and its keys, and then it goes on with what it was doing.
		tx := pick(d, s.transactions...)
		s.faults = append(s.faults, fault{
			kind: freeze, target: pick(d, s.roles[s.sweepers:]...).name,
			at: tx.at + tx.lasts + d.between(0, 4*s.sendTime), lasts: claimTime + d.between(time.Second, 3*time.Second),
		})
	}
	if s.deliveryLimit == 10 && !s.steady && d.oneIn(4) {
		s.drawRestarts(d)
	}
}

// drawRestarts has the dependency down while the consumers restart more often than the broker will deliver a message.
func (s *schedule) drawRestarts(d *dice) {
	const every = 1200 * time.Millisecond
	at, restarts := pick(d, s.transactions...).at, s.deliveryLimit+2
	s.faults = append(s.faults, fault{kind: dependencyOutage, at: at, lasts: time.Duration(restarts+1) * every})
	for range restarts {
		at += every
		for _, r := range s.roles[s.sweepers:] {
			s.faults = append(s.faults, fault{kind: restart, target: r.name, at: at + d.between(0, every/4), lasts: d.between(0, every/10)})
		}
	}
}
