package local

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/window"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// staleAfter is how long a message that was read may wait to be lent. So a purge or a skip takes
	// effect however slow the handlers are.
	staleAfter = time.Second
	// maxUndeleted bounds the messages that would be handled again after a crash, while the store takes no deletes.
	maxUndeleted = 1000
)

// stock is the messages that a subscription has read: those ready to lend, those lent, and those that
// are done with but that a read could still return. It does no I/O.
type stock struct {
	source Source

	mu     sync.Mutex
	window *window.Window
	loans  map[outbox.Receipt]*Loan
	last   outbox.Receipt
	// serves has the slots whose messages may be lent. stopped is set while the topic's breaker allows none.
	serves  slotSet
	stopped bool

	// undeleted are done with, and deleted have also left the queue since the last read began.
	undeleted, deleted map[outbox.Handle]bool
	// parked has the groups that have parked a message since then, which that read can't know of.
	parked map[outbox.Group]bool
	// drained has the keys that have run out of messages here, and may have more in the store.
	drained map[outbox.Group]bool
	// lentSinceRead is how many messages have been lent since the last read by position.
	lentSinceRead int
}

func newStock(source Source) *stock {
	return &stock{
		source: source, window: window.New(func(*outbox.Entry) *window.Line { return nil }), loans: make(map[outbox.Receipt]*Loan),
		undeleted: make(map[outbox.Handle]bool), deleted: make(map[outbox.Handle]bool),
		parked: make(map[outbox.Group]bool), drained: make(map[outbox.Group]bool),
	}
}

func (s *stock) lend(limit int) (deliveries []outbox.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropStale()
	for len(deliveries) < limit && s.window.Ready(nil) > 0 && !s.stopped && len(s.undeleted) < maxUndeleted {
		e, readMore := s.window.Take(nil)
		if readMore {
			s.drained[e.Handle().Group()] = true
		}
		loan := s.source.Lend(e)
		s.last++
		s.loans[s.last] = loan
		deliveries = append(deliveries, outbox.Delivery{Message: e.Message, Receipt: s.last, Lost: loan.lost})
	}
	s.lentSinceRead += len(deliveries)
	return deliveries
}

func (s *stock) dropStale() {
	by := time.Now().Add(-staleAfter)
	if unsent, _ := s.window.Unsent(); unsent == 0 || s.window.OldestRead().After(by) {
		return
	}
	unserved, served := s.window.DropReadBy(by)
	for _, g := range slices.Concat(unserved, served) {
		s.drained[g] = true
	}
}

func (s *stock) loan(r outbox.Receipt) *Loan {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loans[r]
}

// settle takes back messages that were handled or parked.
func (s *stock) settle(receipts []outbox.Receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range receipts {
		loan := s.loans[r]
		if loan == nil {
			continue
		}
		delete(s.loans, r)
		h := loan.pending.Handle
		if loan.deleted.Load() {
			s.deleted[h] = true
		} else {
			s.undeleted[h] = true
		}
		if g := h.Group(); loan.mayBeParked.Load() {
			s.window.Fail(g)
			s.parked[g], s.drained[g] = true, true
		} else if s.window.Confirm(g) {
			s.drained[g] = true
		}
	}
}

// recall tells the consumer that the loans that match are no longer its to handle.
func (s *stock) recall(match func(*Loan) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, loan := range s.loans {
		if match(loan) {
			close(loan.lost)
			delete(s.loans, r)
			g := loan.pending.Handle.Group()
			s.window.Fail(g)
			s.parked[g], s.drained[g] = true, true // it may be being parked at this moment
		}
	}
}

// lentBefore returns the messages that have been out since a time.
func (s *stock) lentBefore(t time.Time) (handles []outbox.Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, loan := range s.loans {
		if loan.lentAt.Before(t) {
			handles = append(handles, loan.pending.Handle)
		}
	}
	return handles
}

func (s *stock) toDelete() []outbox.Handle {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.undeleted))
}

func (s *stock) markDeleted(handles []outbox.Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range handles {
		delete(s.undeleted, h)
	}
}

// serve changes the slots whose messages are lent, and returns those that still have work in hand.
func (s *stock) serve(slots slotSet) (busy slotSet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slots != s.serves {
		s.serves = slots
		for _, g := range s.window.AllGroups() {
			if !slots[slotOf(g)] {
				s.window.Drop(g)
			}
		}
	}
	for _, loan := range s.loans {
		busy[slotOf(loan.pending.Handle.Group())] = true
	}
	for h := range s.undeleted {
		busy[slotOf(h.Group())] = true
	}
	return busy
}

// stop ends or resumes all lending, and reports whether that is a change.
func (s *stock) stop(stopped bool) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, s.stopped = s.stopped != stopped, stopped
	return changed
}

func (s *stock) isStopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped
}

// levels is how much there is in stock.
type levels struct {
	ready, lent, groups, drained, undeleted, lentSinceRead int
	// bytes is the size of the messages that are yet to be lent.
	bytes int
	// slots is how many slots it serves, or 0 while it lends nothing.
	slots int
}

func (s *stock) levels() levels {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := levels{
		ready: s.window.Ready(nil), lent: len(s.loans), groups: s.window.Groups(),
		drained: len(s.drained), undeleted: len(s.undeleted), lentSinceRead: s.lentSinceRead,
	}
	if _, l.bytes = s.window.Unsent(); !s.stopped {
		l.slots = s.serves.count()
	}
	return l
}

// takeDrained returns the groups that have run out of messages since it was last called.
func (s *stock) takeDrained() (drained []outbox.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	drained = slices.Collect(maps.Keys(s.drained))
	clear(s.drained)
	return drained
}

func (s *stock) markDrained(groups []outbox.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range groups {
		s.drained[g] = true
	}
}

func (s *stock) beginSearch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lentSinceRead = 0
}

// beginRead forgets what a read that begins now will see for itself.
func (s *stock) beginRead() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.deleted)
	clear(s.parked)
}

// wanted returns those of the groups that are ours, and have no message here that is yet to be lent.
func (s *stock) wanted(groups []outbox.Group) []outbox.Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(groups, func(g outbox.Group) bool {
		return !s.serves[slotOf(g)] || s.window.HasUnsent(g) || g.Key == "" && s.window.Has(g)
	})
}

// ours drops from a page what is another process's, or is done with.
func (s *stock) ours(entries []outbox.Entry) []outbox.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.oursLocked(entries)
}

func (s *stock) oursLocked(entries []outbox.Entry) []outbox.Entry {
	return slices.DeleteFunc(entries, func(e outbox.Entry) bool {
		h := e.Handle()
		return !s.serves[slotOf(h.Group())] || s.undeleted[h] || s.deleted[h]
	})
}

// fill takes a read, less the groups that are blocked, and returns how many more messages and groups there are.
// isCopy picks out a message that was parked just before a crash kept it from being deleted.
func (s *stock) fill(r window.Read, blocked func(outbox.Group) bool, isCopy func(*outbox.Entry) bool) (added, newGroups int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Entries = s.oursLocked(r.Entries) // some may have been settled since the first look
	r.Admit = func(first *outbox.Entry) bool {
		g := first.Handle().Group()
		if blocked(g) && !s.window.Has(g) && isCopy(first) {
			s.undeleted[first.Handle()] = true
		}
		return !blocked(g) && !s.parked[g]
	}
	before := s.window.Groups()
	added = s.window.Fill(r).Added
	return added, s.window.Groups() - before
}
