package sweeper

import (
	"context"
	"sync"
)

// largeCost is how many times its size a large message costs: a driver buffers it whole before it
// copies it out, and both copies then lie as garbage for a while.
const largeCost = 4

// maxStarting keeps a burst over thousands of customers' topics from opening all their connections at once.
const maxStarting = 64

// usage is a part of what a sweeper's topics share.
type usage struct {
	// store is how many topics are using the store, sending how many have sends under way, and
	// slowTopics how many of those are slow or on trial.
	store, sending, slowTopics int
	// starting is how many topics have had few confirmations yet, and are opening or have sends that aren't slow yet.
	starting int
	// slowed is how many topics are sending with far more latency than they once had. It has no bound.
	slowed int
	// These are bytes of bodies and headers: of ordinary messages, of those that are over the size of a
	// read, and of sends that have turned slow. Each kind has its own bound, so that none starves another.
	small, large, slow int
}

// kinds says what u has any of.
func (u usage) kinds() usage {
	return usage{starting: min(u.starting, 1), small: min(u.small, 1), large: min(u.large, 1), slow: min(u.slow, 1)}
}

func (u usage) plus(v usage) usage {
	return usage{u.store + v.store, u.sending + v.sending, u.slowTopics + v.slowTopics, u.starting + v.starting, u.slowed + v.slowed, u.small + v.small, u.large + v.large, u.slow + v.slow}
}

func (u usage) minus(v usage) usage {
	return usage{u.store - v.store, u.sending - v.sending, u.slowTopics - v.slowTopics, u.starting - v.starting, u.slowed - v.slowed, u.small - v.small, u.large - v.large, u.slow - v.slow}
}

// capacity shares the store, and the memory, among a sweeper's topics. A step that has to wait has no
// goroutine, so thousands of topics in line cost little.
type capacity struct {
	most usage

	mu   sync.Mutex
	used usage
	// Requests that need different things wait apart, so that a write never waits for memory, nor a
	// healthy topic for a slow one.
	lines   map[usage][]*request
	tickets int
}

type request struct {
	ticket int
	usage  usage
	start  func(release func())
	// unwatch is nil until the request has had to wait. ended is set if its context has ended meanwhile.
	unwatch func() bool
	ended   bool
}

func newCapacity(cfg Config) *capacity {
	half := cfg.MaxMemory / 2
	return &capacity{lines: make(map[usage][]*request), most: usage{
		starting: max(cfg.Concurrency, maxStarting),
		store:    cfg.Concurrency, sending: cfg.Concurrency + cfg.SlowConcurrency, slowTopics: cfg.SlowConcurrency,
		small: half, large: half / largeCost, slow: half,
	}}
}

// readSize is how much one read may return, unless its first message is larger.
func (c *capacity) readSize() int { return min(c.most.small/16, 4<<20) }

// topicSize is how much one topic may hold before it stops reading.
func (c *capacity) topicSize() int { return c.most.small / 4 }

// slowIsScarce reports whether half of the memory for slow sends is in use, or would be if all sends turned slow.
func (c *capacity) slowIsScarce() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used.slow+c.used.small > c.most.slow/2
}

// isBusy reports whether many topics have sends under way, or are about to.
func (c *capacity) isBusy() bool {
	const many = 32
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(c.used.sending, c.used.starting) >= many
}

func (c *capacity) slowedTopics() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used.slowed
}

// usageOf is what so many bytes of one message, or of one read, are charged as.
func (c *capacity) usageOf(bytes int) usage {
	if bytes > c.readSize() {
		return usage{large: bytes}
	}
	return usage{small: bytes}
}

// run calls start in a goroutine once the need is met, or once ctx has ended. That must call release.
func (c *capacity) run(ctx context.Context, need usage, start func(release func())) {
	if need == (usage{}) {
		go start(func() {})
		return
	}
	r, line := &request{usage: need, start: start}, need.kinds()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tickets++
	r.ticket, c.lines[line] = c.tickets, append(c.lines[line], r)
	c.admit()
	if !r.ended {
		r.unwatch = context.AfterFunc(ctx, func() { c.giveUp(r) })
	}
}

func (c *capacity) giveUp(r *request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !r.ended {
		r.ended = true
		go r.start(func() {})
		c.admit()
	}
}

// admit starts the requests that fit, oldest first.
func (c *capacity) admit() {
	for len(c.lines) > 0 && c.used.store < c.most.store {
		var next *request
		for kinds, line := range c.lines {
			for len(line) > 0 && line[0].ended {
				line[0], line = nil, line[1:]
			}
			if len(line) == 0 {
				delete(c.lines, kinds)
				continue
			}
			c.lines[kinds] = line
			if c.fits(line[0].usage) && (next == nil || line[0].ticket < next.ticket) {
				next = line[0]
			}
		}
		if next == nil {
			return
		}
		next.ended = true
		if next.unwatch != nil {
			next.unwatch()
		}
		c.used = c.used.plus(next.usage)
		go next.start(func() { c.change(next.usage, usage{}) })
	}
}

// fits lets a message that is over its bound go on its own. It lets no read start while too many topics are sending.
func (c *capacity) fits(u usage) bool {
	fits := func(more, used, most int) bool { return more == 0 || used == 0 || used+more <= most }
	return fits(u.small, c.used.small, c.most.small) && fits(u.large, c.used.large, c.most.large) &&
		fits(u.slow, c.used.slow, c.most.slow) && fits(u.slowTopics, c.used.slowTopics, c.most.slowTopics) &&
		fits(u.starting, c.used.starting, c.most.starting) && (u.store == 0 || u.small+u.large+u.slow == 0 || c.used.sending < c.most.sending)
}

// tryAdd takes more if there is room for it now.
func (c *capacity) tryAdd(u usage) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.fits(u) {
		return false
	}
	c.used = c.used.plus(u)
	return true
}

// change replaces what one holder has, whether or not that fits.
func (c *capacity) change(from, to usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used = c.used.plus(to).minus(from)
	c.admit()
}
