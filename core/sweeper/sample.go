package sweeper

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
)

// sample is the three messages that go first when nothing is being confirmed: one of the oldest, one
// of the newest, and one of a random key. So a long run of bad keys can't pass for an outage.
type sample struct {
	stage sampleStage
	// most, if set, is a smaller size.
	most int
	// behindScheduled is set if the head of the topic had scheduled messages.
	behindScheduled bool
	// These are the groups to choose from.
	oldest, newest, random []outbox.Group
	// unread has those of the lists from which no message is in hand yet.
	unread [][]outbox.Group
}

type sampleStage int

const (
	noSample sampleStage = iota
	wantOldest
	// These two follow if the head of the topic wasn't all of it.
	wantLists
	wantOthers
	sending
)

const (
	// candidates is how many groups of each kind are listed for a sample, since some may have gone.
	candidates = 8
	// maxSkippedPages is how far in a walk for random keys can begin. Each page is a query, so most begin near the start.
	maxSkippedPages = 100
)

func (d *dispatcher) sampleStep() *step {
	switch s := &d.gate.sample; {
	case s.stage == wantOldest:
		return d.readStep(d.sweep, read{query: outbox.HeadQuery{Limit: d.finder.size}, admit: d.admitToSample, then: d.onOldest})
	case s.stage == wantLists && d.reader.keys != nil:
		return d.sampleListStep()
	case s.stage == wantLists: // this store can only be asked for what lies behind the oldest
		q := outbox.HeadQuery{Without: outbox.Select(s.oldest[:min(len(s.oldest), outbox.MaxSelection)]), Limit: firstReadSize}
		return d.readStep(d.sweep, read{query: q, admit: d.admitToSample, then: func(r readResult) {
			if s.stage == wantLists {
				s.newest, s.random = newestAndRandom(r.Admitted)
				d.chooseSample()
			}
		}})
	case s.stage == wantOthers:
		return d.candidateStep()
	default:
		return nil
	}
}

func (d *dispatcher) sampleListStep() *step {
	s, q := &d.gate.sample, listQuery{newest: true, keys: true, cursor: d.finder.sampleCursor}
	if q.cursor == "" {
		// If every walk began at the first page, short-lived processes would all try the same keys.
		q.skipPages = maxSkippedPages / (1 + rand.IntN(2*maxSkippedPages))
	}
	return askStep(d, d.sweep, d.reader.list, q, func(found listing) {
		if s.stage != wantLists {
			return
		}
		d.finder.sampleCursor = found.keys.Next
		_, random := newestAndRandom(found.keys.Groups)
		// Among thousands of blocked keys, an outage's few victims could take hours to come up by chance.
		s.newest = d.firstFew(slices.Concat(found.newest, d.judge.Victims(candidates)), d.byPromise)
		random = slices.DeleteFunc(random, func(g outbox.Group) bool { return len(s.newest) > 0 && g == s.newest[0] })
		s.random = d.firstFew(random, d.byFailures)
		s.stage, s.unread = wantOthers, [][]outbox.Group{s.newest, s.random}
		d.chooseSampleIfRead()
	})
}

// candidateStep reads the first group of a list. One read of them all would be by position, and a few
// large messages that are older could fill it.
func (d *dispatcher) candidateStep() *step {
	s := &d.gate.sample
	list := s.unread[0]
	q := outbox.HeadQuery{Only: outbox.Select(list[:1]), PerKey: 1, Limit: 1}
	return d.readStep(d.sweep, read{query: q, admit: d.admitToSample, then: func(r readResult) {
		if s.stage != wantOthers {
			return
		}
		switch {
		case len(r.Admitted) == 0:
			s.unread[0] = list[1:]
		case d.finder.readLarge:
			s.unread = nil // there may be no room for another until this one has gone stale
		default:
			s.unread[0] = nil
		}
		d.chooseSampleIfRead()
	}})
}

func (d *dispatcher) chooseSampleIfRead() {
	s := &d.gate.sample
	s.unread = slices.DeleteFunc(s.unread, func(list []outbox.Group) bool { return len(list) == 0 })
	if len(s.unread) == 0 {
		d.chooseSample()
	}
}

// firstFew returns the groups that come first in an order, and that could be sent now.
func (d *dispatcher) firstFew(groups []outbox.Group, order func(a, b outbox.Group) int) (few []outbox.Group) {
	slices.SortStableFunc(groups, order)
	for _, g := range groups {
		if len(few) < candidates && !slices.Contains(few, g) && d.window.Sending(g).Position == 0 && d.maySample(g) {
			few = append(few, g)
		}
	}
	return few
}

func (d *dispatcher) admitToSample(first *outbox.Entry) bool {
	return d.maySample(first.Handle().Group())
}

// maySample ignores backoffs in a trial, which must send something, but not a message's own Retry-After.
func (d *dispatcher) maySample(g outbox.Group) bool {
	switch failing := d.judge.Failing(g); {
	case failing == nil:
		return true
	case failing.Unsendable:
		return false
	default:
		return !failing.RetryAt.After(d.now) || d.gate.trial.permit.Trial && !failing.Throttled
	}
}

func (d *dispatcher) onOldest(r readResult) {
	// Shelving a million scheduled messages takes minutes, and the lists lead past them at once.
	canGoPast := r.setAside == r.scheduled && d.reader.keys != nil && !r.toTheEnd
	switch s, t := &d.gate.sample, &d.gate.trial; {
	case s.stage != wantOldest:
	case r.setAside > 0 && !canGoPast:
		d.finder.grow() // and read again, since there may be thousands more that have expired
	case t.permit.Trial && !t.probed && d.sender.hasProbe():
		t.probeIsDue = true
	case r.toTheEnd:
		s.oldest = r.Admitted
		s.newest, s.random = newestAndRandom(r.Admitted)
		d.chooseSample()
	default:
		s.stage, s.oldest, s.behindScheduled = wantLists, r.Admitted, r.scheduled > 0
		if len(s.oldest) == 0 {
			s.oldest = []outbox.Group{r.Largest}
		}
	}
}

func newestAndRandom(oldest []outbox.Group) (newest, random []outbox.Group) {
	newest, random = slices.Clone(oldest), slices.Clone(oldest)
	slices.Reverse(newest)
	rand.Shuffle(len(random), func(i, j int) { random[i], random[j] = random[j], random[i] })
	return newest, random
}

// chooseSample takes from each list the first message that has failed least. If any of those has never
// failed, it takes only such, since a known bad one would say nothing new.
func (d *dispatcher) chooseSample() {
	s := d.gate.sample
	var chosen, untried []outbox.Group
	// One that fails alone is the least likely to get through. But it must have its chance, for it may
	// be the only one that can, and nothing but samples is sent until something does.
	for _, list := range [...]struct {
		groups []outbox.Group
		order  func(a, b outbox.Group) int
	}{{s.newest, d.byPromise}, {s.random, d.byFailures}, {s.oldest, d.byFailures}} {
		free := slices.DeleteFunc(slices.Clone(list.groups), func(g outbox.Group) bool {
			next := d.window.Next(g)
			return next == nil || d.clearOf(next) != nil || slices.Contains(chosen, g)
		})
		if len(free) == 0 {
			continue
		}
		best := slices.MinFunc(free, list.order)
		chosen = append(chosen, best)
		if d.judge.Failing(best) == nil {
			untried = append(untried, best)
		}
	}
	if len(untried) > 0 {
		chosen = untried
	}
	if s.most > 0 {
		chosen = chosen[:min(len(chosen), s.most)]
	}
	if d.placesUnderCeiling() < len(chosen) {
		// If the first hangs, the others go stale unsent. So it mustn't always be the same one.
		rand.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	}
	for _, g := range chosen {
		d.window.Move(g, &d.gate.sampleLine)
	}
	d.gate.sample = sample{stage: sending}

	switch {
	case len(chosen) > 0 || !d.gate.trial.permit.Trial:
	case s.behindScheduled: // the lists leave out what has a delivery time, and some of that may be due
		d.finder.grow()
		d.gate.sample.stage = wantOldest
	case d.flights.total() == 0 && d.ledger.isSettled():
		d.endTrial(nil) // there is nothing left to guard
	default:
		d.gate.sample.stage, d.gate.untilSweep = wantOldest, true
	}
}

// byFailures puts first the groups that have failed least.
func (d *dispatcher) byFailures(a, b outbox.Group) int {
	failures := func(g outbox.Group) int {
		if failing := d.judge.Failing(g); failing != nil {
			return failing.Failures
		}
		return 0
	}
	return cmp.Compare(failures(a), failures(b))
}

// byPromise is the same, but puts last those that fail alone.
func (d *dispatcher) byPromise(a, b outbox.Group) int {
	alone := func(g outbox.Group) int {
		if failing := d.judge.Failing(g); failing != nil && failing.Alone {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(alone(a), alone(b)), d.byFailures(a, b))
}

// sendSample may go beyond the limit, whose places may all be hanging.
func (d *dispatcher) sendSample() {
	kind := ordinaryFlight
	if d.gate.trial.permit.Trial {
		kind = trialFlight
	}
	d.sendFrom(&d.gate.sampleLine, d.sweep, kind, d.placesUnderCeiling())
}

// endSample lets what is left of a sample go with the ordinary messages.
func (d *dispatcher) endSample() {
	d.gate.sample = sample{}
	d.window.Merge(&d.gate.sampleLine)
}
