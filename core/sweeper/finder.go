package sweeper

import (
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/pace"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// few is how many messages cost so little to read again that they are never in the way.
	few = 32
	// firstReadSize is small, so that thousands of topics that hang don't each read a full batch.
	firstReadSize = 64
	minReadSize   = 8
	// maxKeysRead is the most groups in one read by key, or in one page of a walk over the keys.
	maxKeysRead = 250
	// minPerKey lets a read show that a key with a message or two has no more.
	minPerKey   = 4
	newestRead  = 128
	timedAtOnce = 250
	// walkShare keeps walks over the keys that find nothing, as with 50,000 blocked ones, to a twentieth of the time.
	walkShare = 20
)

// finder decides where a topic's next messages are to be found. It does no I/O.
//
// Reading by position is cheapest, and is the usual way. But if the page is crowded, that is, filled by
// a few keys, the finder goes by key until the largest of those, the hog, is out of the way. It then
// learns of keys from a walk over all of them, and from the newest messages, and reads each from its head.
type finder struct {
	byKey     bool // the store can do that
	batchSize int
	interval  time.Duration

	// size is how many messages to read. It grows while reads are used up, and shrinks when they go stale.
	size int
	// outpaced is set if messages have gone stale since the last read by position.
	outpaced bool
	// readLarge is set if the last read needed more than the usual room.
	readLarge bool
	lastRead  time.Time

	// look is set if the store may have messages that no read has seen.
	look   bool
	pace   pace.Pace
	pollAt time.Time
	// recheck is set if an operator may have removed failing messages.
	recheck bool

	crowded bool
	hog     outbox.Group
	// othersAreNext gives the other keys a read after each page of the hog's. A quick destination takes
	// that page at once, and they would otherwise wait for the hog's whole backlog.
	othersAreNext bool
	// timedAhead is set while scheduled messages are in the way, and timedIsDue once a sweep.
	timedAhead, timedIsDue bool
	wanted                 []outbox.Group
	isWanted               map[outbox.Group]bool
	// asked has the groups that were lately taken from wanted, in order.
	asked      []outbox.Group
	justListed bool
	// sampleCursor is where another walk has got to, which supplies random keys for samples.
	sampleCursor string
	walk         walk
}

// walk is the progress of [outbox.KeyReader.Keys].
type walk struct {
	// owed is set if a new walk must begin, at notBefore or later.
	owed      bool
	notBefore time.Time
	cursor    string // empty unless one is under way
	took      time.Duration
	pages     int
	fruitful  bool
	// isShort is set if the last whole walk took one page. It is then the cheapest way to find new keys.
	isShort bool
}

func newFinder(byKey bool, s settings) finder {
	size := firstReadSize
	if s.perCall > 1 {
		size = max(size, s.InFlight) // these start at their ceiling
	}
	return finder{byKey: byKey, batchSize: s.batchSize, interval: s.interval, size: min(size, s.batchSize)}
}

// startOver forgets where things were, so that the next read is by position.
func (f *finder) startOver() {
	f.look, f.crowded, f.timedAhead, f.justListed = true, false, false, false
	f.wanted, f.isWanted, f.asked, f.walk = nil, nil, nil, walk{}
}

// hasWork reports whether more reads could find something.
func (f *finder) hasWork() bool {
	if f.crowded && f.byKey {
		return f.look || f.timedAhead || f.timedIsDue || len(f.wanted) > 0 || f.walk.cursor != "" || f.walk.owed && f.walk.notBefore.IsZero()
	}
	return f.look
}

func (f *finder) hinted() {
	f.pace.Hinted()
	f.poll()
}

func (f *finder) poll() { f.look, f.pollAt = true, time.Time{} }

func (f *finder) swept() { f.look, f.walk.owed, f.timedIsDue = true, true, true }

// acknowledged looks at the newest messages again, since others may lie just behind those that have gone.
func (f *finder) acknowledged() { f.look = f.look || f.crowded && f.byKey && !f.walk.isShort }

// want says that a group may have messages that aren't in hand.
func (f *finder) want(g outbox.Group) {
	switch {
	case !f.crowded || !f.byKey:
		f.look = true
	case f.comesByPosition(g):
	case len(f.wanted) >= max(f.batchSize, maxKeysRead):
		f.walk.owed, f.walk.notBefore = true, time.Time{}
	default:
		f.add(g)
	}
}

// comesByPosition holds for the hog, which a read by position follows as soon as it is out of the
// way. There are no such reads while scheduled messages are ahead.
func (f *finder) comesByPosition(g outbox.Group) bool { return g == f.hog && !f.timedAhead }

func (f *finder) add(g outbox.Group) {
	if f.isWanted == nil {
		f.isWanted = make(map[outbox.Group]bool)
	}
	if !f.isWanted[g] {
		f.isWanted[g], f.wanted = true, append(f.wanted, g)
	}
}

// takeWanted returns the next groups to read, and forgets those that need no read.
func (f *finder) takeWanted(needsRead func(outbox.Group) bool) (groups []outbox.Group) {
	f.justListed = false
	for len(f.wanted) > 0 && len(groups) < min(max(f.size/minPerKey, 1), maxKeysRead) {
		g := f.wanted[0]
		f.wanted = f.wanted[1:]
		delete(f.isWanted, g)
		if needsRead(g) {
			groups = append(groups, g)
		}
	}
	f.asked = newest(f.asked, groups, f.batchSize)
	return groups
}

// wentStale takes the groups whose messages the window has dropped unsent. Those that had been read
// by key keep their turn, or on a slow topic the same ones could be passed over again and again.
func (f *finder) wentStale(unserved, served []outbox.Group) {
	if len(unserved)+len(served) == 0 {
		return
	}
	f.size, f.outpaced = min(max(f.size/2, minReadSize), f.batchSize), true
	waited := setOf(unserved)
	var first []outbox.Group
	for _, g := range f.asked {
		if waited[g] {
			first = append(first, g)
		}
	}
	rest := f.wanted
	f.wanted, f.isWanted, f.asked = nil, nil, nil
	for _, g := range slices.Concat(first, rest) {
		f.add(g)
	}
	f.othersAreNext = f.othersAreNext || len(first) > 0
	if f.crowded && f.byKey && waited[f.hog] {
		f.add(f.hog) // it waits for a turn like any other
	}
	for _, g := range slices.Concat(unserved, served) {
		f.want(g)
	}
}

func (f *finder) grow() { f.size = min(2*f.size, f.batchSize) }

func (f *finder) beginByPosition() {
	if !f.crowded { // otherwise the page may be full of the same keys again, and show nothing of the rest
		f.look = false
	}
}

func (f *finder) onByPosition(r readResult, starved bool, now time.Time) {
	wasCrowded, lastHog, groups := f.crowded, f.hog, len(r.Admitted)
	f.timedAhead = f.byKey && !r.toTheEnd && r.scheduled > r.rows
	cost := r.rows + r.Waste
	fewKeys := (4*groups < cost || groups == 1 && cost > 1) && (cost > few || !r.toTheEnd)
	nothingNew := starved && r.rows > 0 && r.Added == 0 && !r.toTheEnd
	// A slow topic reads so little that a page can't show whether a few keys have most of the backlog.
	tooSmallToTell := f.outpaced && f.byKey && r.rows > 0 && !r.toTheEnd
	f.crowded, f.outpaced = f.timedAhead || fewKeys || nothingNew || tooSmallToTell, false
	f.hog, f.lastRead, f.othersAreNext = r.Largest, now, true
	switch {
	case !f.crowded:
		f.look = f.look || !r.toTheEnd
		f.wanted, f.isWanted, f.asked, f.walk = nil, nil, nil, walk{}
	case r.toTheEnd:
	case !wasCrowded:
		f.swept()
	case lastHog.Key != "" && !slices.Contains(r.Admitted, lastHog):
		f.want(lastHog) // the rest of it may lie behind the new one
	}
	f.afterRead(r, now)
}

func (f *finder) onSteppedOver(r readResult, now time.Time) {
	f.othersAreNext = false
	f.look, f.lastRead = f.look || !r.toTheEnd && r.Added+r.setAside > 0, now
	f.afterRead(r, now)
}

func (f *finder) onByKey(asked []outbox.Group, r readResult, now time.Time) {
	f.othersAreNext = false
	if !r.toTheEnd || r.skipped {
		for _, g := range asked {
			if !slices.Contains(r.Admitted, g) {
				f.add(g)
			}
		}
	}
	if r.toTheEnd && len(f.wanted) > 0 && r.Added > 0 {
		f.grow()
	}
	f.afterRead(r, now)
}

func (f *finder) afterRead(r readResult, now time.Time) {
	switch {
	case r.cutBySize:
		f.size = min(max(2*(r.rows+r.setAside), minReadSize), f.batchSize)
	case !r.toTheEnd && r.Added+r.setAside > f.size/2:
		f.grow()
	}
	if r.Added > 0 {
		f.pace.Found(r.Added)
		f.pollAt = time.Time{}
	}
	f.schedulePoll(now)
}

// schedulePoll says when to look again, now that all that was known of has been read.
func (f *finder) schedulePoll(now time.Time) {
	if f.pollAt.IsZero() && !f.look {
		if wait := f.pace.Next(f.interval); wait > 0 {
			f.pollAt = now.Add(wait)
		}
	}
}

// listQuery says which of a [outbox.KeyReader]'s lists to read.
type listQuery struct {
	newest, timed, keys bool
	cursor              string
	// skipPages is how many pages of keys to pass over, if there are more.
	skipPages int
}

// listing is what they had.
type listing struct {
	newest []outbox.Group
	keys   outbox.KeysPage
	timed  []outbox.Timed
}

// nextList reports false if it is time to read what is wanted, or there is nothing to list.
func (f *finder) nextList(now time.Time, reached func(time.Time) bool) (q listQuery, ok bool) {
	if len(f.wanted) > 0 && f.justListed || len(f.wanted) > max(f.batchSize, maxKeysRead) {
		return q, false
	}
	w := &f.walk
	if f.look && w.isShort {
		w.owed, w.notBefore = true, time.Time{}
	}
	q = listQuery{newest: f.look && !w.isShort, timed: f.timedAhead || f.timedIsDue, cursor: w.cursor}
	q.keys = w.cursor != ""
	if !q.keys && w.owed && reached(w.notBefore) {
		*w = walk{isShort: w.isShort, notBefore: now}
		q.keys = true
	}
	f.look, f.timedIsDue = false, false
	f.justListed = q.newest || q.timed || q.keys
	return q, f.justListed
}

func (f *finder) onListed(q listQuery, found listing, began, now time.Time, isUnseen func(outbox.Group) bool) {
	for _, g := range found.newest {
		if !f.comesByPosition(g) && isUnseen(g) {
			f.add(g)
		}
	}
	if !q.keys {
		return
	}
	w := &f.walk
	for _, g := range found.keys.Groups {
		if !f.comesByPosition(g) && isUnseen(g) {
			f.add(g)
			w.fruitful = true
		}
	}
	w.cursor, w.took, w.pages = found.keys.Next, w.took+now.Sub(began), w.pages+1
	if w.cursor == "" {
		w.isShort = w.pages == 1
		if !w.fruitful && !w.notBefore.IsZero() {
			w.notBefore = now.Add(walkShare * w.took)
		}
	}
}
