package sqs

import (
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// ledger has the messages that a subscription has taken from its queue, and not yet deleted.
type ledger struct {
	maxReceiveCount int

	mu    sync.Mutex
	loans map[outbox.Receipt]*loan
	byID  map[string]*loan
	// waiting are those that Receive has yet to return, in order.
	waiting []outbox.Delivery
	last    outbox.Receipt
}

type loan struct {
	receipt         outbox.Receipt
	id, key, handle string
	// received is when the handle was given, and renewed when the visibility timeout last began.
	received, renewed time.Time
	acked             bool
	lost              chan struct{}
}

// ticket is a loan with the handle that it had when a request was made. A verdict on it says nothing
// of a later handle.
type ticket struct {
	receipt outbox.Receipt
	handle  string
}

func newLedger(maxReceiveCount int) *ledger {
	return &ledger{maxReceiveCount: maxReceiveCount, loans: make(map[outbox.Receipt]*loan), byID: make(map[string]*loan)}
}

// add takes only the handle from a message that is still held, since only the latest one deletes it.
func (l *ledger) add(arrivals []arrival, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range arrivals {
		held := l.byID[a.id]
		if held == nil {
			l.last++
			held = &loan{receipt: l.last, id: a.id, key: a.message.Key, lost: make(chan struct{})}
			l.loans[held.receipt], l.byID[a.id] = held, held
			l.waiting = append(l.waiting, outbox.Delivery{
				Message: a.message, Receipt: held.receipt, Redeliveries: a.redeliveries, DeliveryLimit: l.maxReceiveCount, Lost: held.lost,
			})
		}
		held.handle, held.received, held.renewed = a.handle, now, now
	}
}

func (l *ledger) lend(limit int) []outbox.Delivery {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(d outbox.Delivery) bool { return l.loans[d.Receipt] == nil })
	deliveries := slices.Clone(l.waiting[:min(limit, len(l.waiting))])
	l.waiting = slices.Delete(l.waiting, 0, len(deliveries))
	return deliveries
}

func (l *ledger) ack(receipts []outbox.Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, receipt := range receipts {
		if held := l.loans[receipt]; held != nil {
			held.acked = true
		}
	}
}

func (l *ledger) tickets(match func(*loan) bool) (tickets []ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, held := range l.loans {
		if match(held) {
			tickets = append(tickets, ticket{held.receipt, held.handle})
		}
	}
	return tickets
}

func (l *ledger) renew(tickets []ticket, at time.Time) {
	l.each(tickets, func(held *loan) { held.renewed = at })
}

func (l *ledger) settle(tickets []ticket) { l.each(tickets, l.forget) }

// lose gives up on loans, and on the later ones of their keys, which must not overtake them.
func (l *ledger) lose(tickets []ticket) {
	l.each(tickets, func(first *loan) {
		if first.acked {
			return // its deletion may be why SQS doesn't know it
		}
		for _, held := range l.loans {
			if held == first || first.key != "" && held.key == first.key && held.receipt > first.receipt && !held.acked {
				close(held.lost)
				l.forget(held)
			}
		}
	})
}

// each calls f, under the lock, with the loans whose tickets are still good.
func (l *ledger) each(tickets []ticket, f func(*loan)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range tickets {
		if held := l.loans[t.receipt]; held != nil && held.handle == t.handle {
			f(held)
		}
	}
}

func (l *ledger) forget(held *loan) {
	delete(l.loans, held.receipt)
	delete(l.byID, held.id)
}
