package simulation

import (
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/outfuse/outfuse/core/outbox"
)

const partitions = 3

// group is the broker as the consumers see it. Each key is in one partition, and each partition has one
// owner at a time, so the broker itself keeps keys in order, also between processes.
//
// With a delivery limit it acts as a queue: it counts deliveries, and drops a message that has had
// them all. With none it acts as Kafka: it counts nothing, takes partitions away when a member joins,
// and then delivers again all that follows a partition's first unacknowledged message.
type group struct {
	world *world

	mu      sync.Mutex
	parts   [partitions]partition
	members []*member
	// moves is how often a fault has moved the partitions round.
	moves   int
	receipt outbox.Receipt
	changed chan struct{}
}

type partition struct {
	records []*record
	owner   *member
	// lost is closed when the owner loses it.
	lost chan struct{}
}

type record struct {
	outbox.Message
	deliveries int
	// receipt is 0 unless it is lent.
	receipt outbox.Receipt
	done    bool
}

// member is one subscription.
type member struct {
	process string
	// evicted is set if the broker has given up on it.
	evicted atomic.Bool
	// first is the partition that its next Receive starts with, so that each gets its turn.
	first int
}

func newGroup(w *world) *group { return &group{world: w, changed: make(chan struct{})} }

// nextChange returns a channel that is closed when there may be more to lend.
func (g *group) nextChange() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.changed
}

func (g *group) wake() {
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *group) add(m outbox.Message) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := &g.parts[crc32.ChecksumIEEE([]byte(m.Key))%partitions]
	p.records = append(p.records, &record{Message: m})
	g.wake()
}

func (g *group) join(process string) *member {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := &member{process: process}
	g.members = append(g.members, m)
	g.balance()
	return m
}

func (g *group) leave(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	for i := range g.parts {
		if p := &g.parts[i]; p.owner == m {
			g.takeBack(p) // with no word to the consumer, which may still be parking what it had
		}
	}
	g.balance()
}

// evict ends a process's subscriptions. It finds that out only with its next call.
func (g *group) evict(process string) {
	g.mu.Lock()
	members := slices.Clone(g.members)
	g.mu.Unlock()
	for _, m := range members {
		if m.process == process {
			m.evicted.Store(true)
			g.leave(m)
		}
	}
}

// moveKeys takes every partition from its owner, and gives it to the next. A lone member gets it back.
func (g *group) moveKeys() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.moves++
	for i := range g.parts {
		if g.parts[i].isBusy() {
			g.world.fire(movedKeys)
		}
		g.revoke(&g.parts[i])
	}
	g.balance()
}

func (g *group) balance() {
	if len(g.members) == 0 {
		return
	}
	for i := range g.parts {
		p, next := &g.parts[i], g.members[(i+g.moves)%len(g.members)]
		if p.owner != next && (g.world.deliveryLimit == 0 || !p.isBusy()) {
			g.revoke(p)
			p.owner, p.lost = next, make(chan struct{})
		}
	}
	g.wake()
}

func (p *partition) isBusy() bool {
	return slices.ContainsFunc(p.records, func(r *record) bool { return r.receipt != 0 })
}

// revoke takes a partition from an owner whose subscription goes on.
func (g *group) revoke(p *partition) {
	if p.owner != nil {
		close(p.lost)
		g.takeBack(p)
	}
}

func (g *group) takeBack(p *partition) {
	p.owner = nil
	rewinds := false
	for _, r := range p.records {
		rewinds = rewinds || !r.done && g.world.deliveryLimit == 0
		r.receipt, r.done = 0, r.done && !rewinds
	}
}

func (g *group) lend(m *member, limit int) (deliveries []outbox.Delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m.first++
	for i := range partitions {
		p := &g.parts[(m.first+i)%partitions]
		for _, r := range p.records {
			if p.owner != m || len(deliveries) == limit {
				break
			}
			most := g.world.deliveryLimit
			if r.done || r.receipt != 0 {
				continue
			}
			if most > 0 && r.deliveries == most {
				r.done = true // the history will find it lost, unless it was parked or handled
				continue
			}
			g.receipt++
			r.receipt = g.receipt
			deliveries = append(deliveries, outbox.Delivery{
				Message: r.Message, Receipt: r.receipt, Redeliveries: r.deliveries, DeliveryLimit: most, Lost: p.lost,
			})
			if most > 0 {
				if r.deliveries++; r.deliveries > most/2 {
					g.world.fire(nearLimit)
				}
			}
		}
	}
	return deliveries
}

func (g *group) ack(m *member, receipts []outbox.Receipt) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.parts {
		for _, r := range p.records {
			if p.owner == m && slices.Contains(receipts, r.receipt) {
				r.receipt, r.done = 0, true
			}
		}
	}
}
