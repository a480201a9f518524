package judge

// Moment orders the starts and the results of calls to one destination. Several can share one instant of a clock.
type Moment uint64

// Evidence is the rule by which sweepers and consumers tell a bad message from an outage: a failure
// speaks against its message only once a call that began after it has succeeded.
//
// Its zero value is ready for use.
type Evidence struct {
	now Moment
	// lastGood is when the latest of the calls that have succeeded began.
	lastGood Moment
}

// Now returns a moment that is after all earlier ones. Take one as each call begins, and as each fails.
func (e *Evidence) Now() Moment {
	e.now++
	return e.now
}

// Succeeded notes the success of a call that began at that moment.
func (e *Evidence) Succeeded(began Moment) { e.lastGood = max(e.lastGood, began) }

// Passed reports whether a call that began after a failure has succeeded.
func (e *Evidence) Passed(failed Moment) bool { return failed < e.lastGood }
