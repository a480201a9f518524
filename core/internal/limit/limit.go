// Package limit decides how many messages a topic may have in flight.
//
// A destination shows that it is full in one of two ways. One that turns requests away loses a place
// for each, and wins places back slowly (losses.go). One that queues them is found out by experiment
// (search.go). The package does no I/O and has no clock, and is not safe for concurrent use.
package limit

import "time"

const (
	// afterOutage is the limit for a destination that has just been down.
	afterOutage = 4
	// amongMany is the limit with which a topic starts if many others are waiting for answers.
	amongMany = 2
	// firstLimit is where the search begins, and the lowest that it goes.
	firstLimit = 8
)

// Limit is one topic's.
type Limit struct {
	search search
	// warming, unless 0, is a lower limit that grows by one with each confirmation.
	warming int
	losses  losses
}

// Ticket is what the limit needs to know of a send when its result comes.
type Ticket struct {
	measurement int
	// single is set if the limit was 1.
	single bool
}

// New returns a limit that never exceeds ceiling. If searching is set, it starts low and looks for
// the best value. Otherwise it starts at the ceiling, which suits a transport that sends in batches.
func New(ceiling int, searching bool, timeout time.Duration) *Limit {
	floor := ceiling
	if searching {
		floor = min(firstLimit, ceiling)
	}
	return &Limit{search: search{floor: floor, ceiling: ceiling, timeout: timeout, value: floor}}
}

// Value is how many messages may be in flight now. It is at least 1.
func (l *Limit) Value() int {
	value := l.search.value
	if l.warming > 0 {
		value = l.warming
	}
	return max(value-l.losses.whole(), 1)
}

// Start notes a send that brings the messages in flight to that many.
func (l *Limit) Start(inFlight int) Ticket {
	return Ticket{measurement: l.search.start(inFlight), single: l.Value() == 1}
}

// Confirmed notes that a send has had n messages confirmed, after so long.
func (l *Limit) Confirmed(t Ticket, n int, took time.Duration) {
	l.losses.confirmed(n, t.single)
	if l.warming == 0 {
		l.search.measure(t.measurement, took, l.losses.whole() <= l.search.value/4)
		return
	}
	l.warming += n
	if l.warming >= l.search.value {
		l.warming = 0
	}
}

// HasSlowed reports whether the limit is in use, and sends take far longer than they once did.
func (l *Limit) HasSlowed() bool { return l.search.slowed }

// ShareAmong says how many of the topics that are sending have slowed, this one included.
func (l *Limit) ShareAmong(slowedTopics int) { l.search.slowedTopics = slowedTopics }

// Lose takes a place away, for a message that the destination has turned away or left unanswered
// while so many were in flight.
func (l *Limit) Lose(t Ticket, inFlight int) {
	// A place less would change nothing if the limit is far above what is in use. So it first drops
	// to that, and confirmations soon raise it again.
	if inUse := max(inFlight, afterOutage); l.losses.whole() == 0 && inUse < l.Value() {
		l.warming = inUse
	}
	l.losses.failed(t.single, l.Value() > 1)
}

// Restore gives a place back, because the failure that cost it has proved to be the message's own.
func (l *Limit) Restore() { l.losses.restore() }

// StartSmall lowers the first sends of a limit that searches, until they are confirmed. It is for when
// hundreds of topics start together, since each of them may hang.
func (l *Limit) StartSmall() {
	if l.search.floor < l.search.ceiling {
		l.warming = amongMany
	}
}

// RestartNoHigher is [Limit.Restart] for when it isn't known whether the destination is down or only
// full. One that has brought the limit down to 1 must not get four for turning more away.
func (l *Limit) RestartNoHigher() {
	before := l.Value()
	l.Restart()
	if before < l.Value() {
		l.warming = before
	}
}

// Restart starts low again. Call it when the destination has been down.
func (l *Limit) Restart() {
	s := l.search
	l.search = search{floor: s.floor, ceiling: s.ceiling, timeout: s.timeout, value: s.floor, measurement: s.measurement + 1}
	l.losses.restart()
	l.warming = 0
	if s.floor > afterOutage {
		l.warming = afterOutage
	}
}
