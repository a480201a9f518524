package limit

import (
	"cmp"
	"math"
	"time"
)

const (
	// queueing is by how much latency must grow, when the limit doubles, to show a queue. The rate of
	// confirmations is the limit over the latency, so beyond this it has risen by under a quarter.
	queueing = 1.6
	// minSamples is how many confirmations make a measurement of uneven latencies, at the least.
	minSamples = 16
	// longestRest is the most measurements that lie between two experiments.
	longestRest = 16
	// slowedBy is how many times its best measurement a topic's latency must be, for it to count as slowed.
	slowedBy = 3
	// sharedCeiling is what two or more slowed topics have between them.
	sharedCeiling = 128
)

// search looks for the limit beyond which more in flight brings no more confirmations.
//
// It doubles or halves the limit, and compares the latency just before with that just after. If the
// higher limit only made sends wait longer, it goes down, and otherwise up. No measurement is kept
// as a baseline for later steps, so a destination that has simply become slower doesn't mislead it.
//
// Topics that wait in one queue would mislead each other. Of ten that share a receiver, one that
// doubles its limit sees little more latency, and gains at the others' expense, so all would climb to
// their ceilings. That is why topics that have slowed down share one ceiling.
type search struct {
	floor, ceiling, value int
	timeout               time.Duration
	// measurement numbers the one under way. Only sends that began during it count, so each measurement
	// favours the quick ones alike, and two can be compared.
	measurement int
	// quickestEver is the least latency seen, which has no queue in it.
	quickestEver time.Duration
	// best is the lowest measurement so far. slowed is set if the last was far above that, with the
	// limit in use, and slowedTopics is how many topics can say so.
	best         float64
	slowed       bool
	slowedTopics int

	// The measurement under way: the most in flight, and the latency of its sends.
	peak, samples     int
	sumOfLogs         float64
	quickest, slowest time.Duration

	// previous is the value before the last change, until that has been judged. latency is the last
	// measurement, and settled the first one at this value.
	previous         int
	latency, settled float64
	// rest is how many measurements to let pass before the next experiment, and nextRest how many after that one.
	rest, nextRest int
}

func (s *search) start(inFlight int) (measurement int) {
	s.peak = max(s.peak, inFlight)
	return s.measurement
}

func (s *search) measure(measurement int, took time.Duration, mayGrow bool) {
	if measurement != s.measurement || s.floor == s.ceiling {
		return
	}
	took += time.Millisecond // below that, latency is only noise
	s.quickestEver = min(cmp.Or(s.quickestEver, took), took)
	if s.samples == 0 {
		s.quickest, s.slowest = took, took
	}
	s.quickest, s.slowest = min(s.quickest, took), max(s.slowest, took)
	s.samples++
	s.sumOfLogs += math.Log(float64(took)) // the geometric mean is steady in spite of a long tail
	if s.samples >= s.samplesNeeded() {
		s.decide(math.Exp(s.sumOfLogs/float64(s.samples)), mayGrow)
	}
}

// samplesNeeded lets a destination that is distant but even reach its ceiling in a few round trips.
func (s *search) samplesNeeded() int {
	if isEven := s.slowest-s.quickest <= s.quickest/4; isEven && s.nextRest == 0 {
		return max(s.value/2, firstLimit)
	}
	return max(2*s.value, minSamples)
}

func (s *search) decide(latency float64, mayGrow bool) {
	before, inUse := s.latency, s.peak >= s.value*3/4
	raised, lowered := s.previous != 0 && s.previous < s.value, s.previous > s.value
	s.latency, s.previous, s.peak, s.samples, s.sumOfLogs = latency, 0, 0, 0, 0
	s.measurement++
	s.settled, s.best = cmp.Or(s.settled, latency), min(cmp.Or(s.best, latency), latency)
	s.slowed = inUse && latency > slowedBy*s.best
	switch {
	case s.value > s.top():
		s.change(s.top())
	case raised && latency > queueing*before:
		// Go back, and stay there for longer each time, since experiments cost the destination too.
		s.change(s.value / 2)
		s.previous, s.rest, s.nextRest = 0, s.nextRest, min(2*s.nextRest+1, longestRest)
	case lowered && before > queueing*latency:
		s.change(s.value / 2)
	case !inUse:
	case s.rest > 0:
		// One unlucky measurement may have raised the limit too far, so a rest ends with a look below.
		s.rest--
		if s.rest == 0 {
			s.change(s.value / 2)
		}
	case s.value < s.top() && mayGrow && !s.couldTimeOut(latency):
		s.change(2 * s.value)
	case latency > 2*s.settled:
		s.change(s.value / 2)
	}
}

// top is the highest that the value may be now.
func (s *search) top() int {
	if !s.slowed || s.slowedTopics < 2 {
		return s.ceiling
	}
	return min(max(sharedCeiling/s.slowedTopics, s.floor), s.ceiling)
}

// couldTimeOut reports whether sends seem to be queueing, and for so long that an experiment could time them out.
func (s *search) couldTimeOut(latency float64) bool {
	return latency > queueing*float64(s.quickestEver) && 2*latency > 0.75*float64(s.timeout)
}

func (s *search) change(value int) {
	value = min(max(value, s.floor), s.top())
	if value != s.value {
		s.previous, s.value, s.settled = s.value, value, 0
	}
}
