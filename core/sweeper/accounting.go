package sweeper

// startedAfter is how many confirmed calls end a topic's start.
const startedAfter = 8

// startup is how far a dispatcher has got in finding out whether its destination answers.
type startup struct {
	// isOpening is set while a new dispatcher takes the lease and makes its first read.
	isOpening bool
	hasSent   bool
	// confirmations is how many of its calls were confirmed.
	confirmations int
}

// account tells the sweeper's capacity what this topic now holds.
func (d *dispatcher) account() {
	used := d.flights.usage
	switch _, bytes := d.window.Unsent(); {
	case d.hanging.isSlow:
		used.slow += bytes
	case d.finder.readLarge:
		used.large += bytes
	default:
		used.small += bytes
	}
	d.startup.isOpening = d.startup.isOpening && d.steps.underWay
	if d.startup.isOpening || d.startup.confirmations < startedAfter && d.flights.oldest(young) != nil {
		used.starting = 1
	}
	if d.flights.total() > 0 {
		used.sending = 1
		if d.limit.HasSlowed() {
			used.slowed = 1
		}
	}
	d.hanging.hasPlace = d.hanging.hasPlace && d.needsSlowPlace()
	if d.hanging.hasPlace {
		used.slowTopics = 1
	}
	if used != d.used {
		d.capacity.change(d.used, used)
		d.used = used
	}
}

// usageOf is what so many bytes of one message, or of one read, are charged as.
func (d *dispatcher) usageOf(bytes int) usage {
	if d.hanging.isSlow {
		return usage{slow: bytes}
	}
	return d.capacity.usageOf(bytes)
}

// needToRead makes a topic wait to start once more, if its first read has brought nothing to send.
func (d *dispatcher) needToRead(bytes int) usage {
	need := d.usageOf(bytes).plus(usage{store: 1})
	if !d.startup.hasSent && !d.startup.isOpening {
		need.starting = 1
	}
	return need
}

// mayHoldMore reports whether the window may take more bodies: if they could be sent now, or if
// confirmations keep coming.
func (d *dispatcher) mayHoldMore() bool {
	_, unsent := d.window.Unsent()
	most := d.capacity.topicSize()
	if d.startup.confirmations == 0 {
		most = d.capacity.readSize() / 2 // it may be slow, and what it holds must then fit among the slow topics
	}
	held := unsent + d.flights.usage.small
	// A few large messages that hang mustn't stop the other keys, so they count only when memory is scarce.
	if slow := d.flights.usage.slow; slow > 0 && d.capacity.slowIsScarce() {
		held += slow
	}
	if held > most || d.flights.usage.large > 0 || d.finder.readLarge && unsent > 0 {
		return false
	}
	ready := d.window.Ready(nil)
	return d.places() > ready || ready+d.flights.of(ordinaryFlight) == 0 || d.now.Sub(d.gate.lastConfirmed) < d.settings.staleAfter/2
}

// startSmallIfBusy keeps hundreds of topics that hang from holding many requests each.
func (d *dispatcher) startSmallIfBusy() {
	if d.capacity.isBusy() {
		d.limit.StartSmall()
	}
}
