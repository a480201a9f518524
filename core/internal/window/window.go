// Package window holds the messages of one topic that have been read and are not yet confirmed.
//
// It alone enforces order, by two rules: a key has at most one message in flight, and what is sent
// next always comes from a read that began at that key's head. It does no I/O and has no clock, and
// is not safe for concurrent use.
package window

import (
	"cmp"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Window is a queue of messages for each group, and the lines in which groups wait for a free place.
type Window struct {
	queues queues
	reads  int

	// Groups that have just had a confirmation wait apart from the others, and the two lines take
	// turns. So a hot key doesn't wait behind a thousand others for each of its messages, and a new
	// key doesn't wait behind a hundred hot ones.
	starting, continuing Line
	continuingIsNext     bool
	lineFor              func(*outbox.Entry) *Line

	unsent, unsentBytes int
	oldestRead          time.Time // no unsent message was read before this
}

// New returns an empty window. lineFor is asked about each message that becomes ready to send. It
// can name a line of the caller's own, as for retries, or return nil for the ordinary lines.
func New(lineFor func(*outbox.Entry) *Line) *Window {
	return &Window{lineFor: lineFor}
}

// Take removes the next message from a line, or from the ordinary lines if that is nil, and marks it
// as in flight. The caller must end that with [Window.Confirm] or [Window.Fail].
//
// readMore is set if this was the last of its group in hand, and the store may have more.
func (w *Window) Take(line *Line) (e outbox.Entry, readMore bool) {
	if line == nil {
		line = &w.starting
		w.continuingIsNext = !w.continuingIsNext
		if w.continuing.len > 0 && (w.continuingIsNext || w.starting.len == 0) {
			line = &w.continuing
		}
	}
	q := line.first
	q.join(nil)
	e = *q.unsent[0]
	w.release(q.unsent[:1])
	q.unsent, q.sending = q.unsent[1:], e.Handle()
	readMore = q.hasMore && len(q.unsent) == 0
	if readMore {
		q.hasMore = false
	}
	return e, readMore
}

// Confirm ends a send that the destination has confirmed, so that the group's next message can go.
// It reports whether that one must first be read from the store.
func (w *Window) Confirm(g outbox.Group) (readMore bool) {
	q := w.queues.find(g)
	q.sending, readMore = outbox.Handle{}, q.hasMore && len(q.unsent) == 0
	w.place(q, &w.continuing)
	return readMore
}

// Fail ends a send that was not confirmed. The message is still first of its group in the store, so
// those behind it are dropped, and can come back only with a read that shows what has become of it.
func (w *Window) Fail(g outbox.Group) {
	w.queues.find(g).sending = outbox.Handle{}
	w.Drop(g)
}

// Drop forgets a group's unsent messages.
func (w *Window) Drop(g outbox.Group) {
	if q := w.queues.find(g); q != nil {
		w.release(q.unsent)
		q.unsent, q.room[0], q.hasMore = nil, nil, true
		w.place(q, &w.starting)
	}
}

// DropReadBy forgets the unsent messages that were read at or before a time, and returns their groups:
// those that have sent nothing since they entered the window, and the others.
func (w *Window) DropReadBy(t time.Time) (unserved, served []outbox.Group) {
	w.oldestRead = time.Time{}
	for q := range w.queues.all {
		switch {
		case len(q.unsent) == 0:
		case q.readAt.After(t):
			if w.oldestRead.IsZero() || q.readAt.Before(w.oldestRead) {
				w.oldestRead = q.readAt
			}
		case q.line == &w.starting:
			unserved = append(unserved, q.group)
			w.Drop(q.group)
		default:
			served = append(served, q.group)
			w.Drop(q.group)
		}
	}
	w.Shrink()
	return unserved, served
}

// Reorder puts those of the groups that wait in a line at its end, in this order. With nil, that is
// the ordinary line of those that are waiting to start.
func (w *Window) Reorder(line *Line, groups []outbox.Group) {
	line = cmp.Or(line, &w.starting)
	for _, g := range groups {
		if q := w.queues.find(g); q != nil && q.line == line {
			q.join(nil)
			q.join(line)
		}
	}
}

// Shrink gives back the memory of a window that has nothing left to send. Thousands of topics can be
// idle, or hang, at once.
func (w *Window) Shrink() {
	if w.unsent == 0 {
		w.queues.compact()
	}
}

// Move puts a group that has a [Window.Next] message in another line.
func (w *Window) Move(g outbox.Group, to *Line) { w.queues.find(g).join(to) }

// Merge empties a line, and puts each of its groups where it would otherwise be.
func (w *Window) Merge(line *Line) {
	for line.first != nil {
		q := line.first
		q.join(nil)
		w.place(q, &w.starting)
	}
}

// NoteMore records that the store may have more of a group than is in hand.
func (w *Window) NoteMore(g outbox.Group) {
	if q := w.queues.find(g); q != nil && g.Key != "" {
		q.hasMore = true
	}
}

// place puts a queue where it now belongs: in a line, in no line while it is sending, or out of the window.
func (w *Window) place(q *queue, ordinary *Line) {
	switch {
	case q.isSending():
	case len(q.unsent) == 0:
		q.join(nil)
		w.queues.remove(q)
	default:
		if own := w.lineFor(q.unsent[0]); own != nil {
			q.join(own)
		} else if q.line != &w.starting && q.line != &w.continuing {
			q.join(ordinary)
		}
	}
}

// release takes messages out of the totals. It also empties them, since a page stays in memory for
// as long as any of its messages is unsent, and would keep all their bodies there too.
func (w *Window) release(unsent []*outbox.Entry) {
	for _, e := range unsent {
		w.unsent--
		w.unsentBytes -= e.Size()
		*e = outbox.Entry{}
	}
	clear(unsent) // or a send that hangs would keep its whole page in memory
}

// Ready is how many groups wait in a line, or in the ordinary lines if that is nil.
func (w *Window) Ready(line *Line) int {
	if line == nil {
		return w.starting.len + w.continuing.len
	}
	return line.len
}

// Next returns a group's message that could be sent now, or nil.
func (w *Window) Next(g outbox.Group) *outbox.Entry {
	if q := w.queues.find(g); q != nil && q.line != nil {
		return q.unsent[0]
	}
	return nil
}

// Has reports whether any message of a group is unsent or in flight.
func (w *Window) Has(g outbox.Group) bool { return w.queues.find(g) != nil }

// HasUnsent reports whether any message of a group is unsent.
func (w *Window) HasUnsent(g outbox.Group) bool { return w.Has(g) && len(w.queues.find(g).unsent) > 0 }

// Holds reports whether a message is unsent or in flight.
func (w *Window) Holds(h outbox.Handle) bool {
	q := w.queues.find(h.Group())
	return q != nil && (q.sending == h || slices.ContainsFunc(q.unsent, func(e *outbox.Entry) bool { return e.Handle() == h }))
}

// Groups is how many groups have a message that is unsent or in flight.
func (w *Window) Groups() int { return w.queues.len() }

// AllGroups lists those.
func (w *Window) AllGroups() (groups []outbox.Group) {
	for q := range w.queues.all {
		groups = append(groups, q.group)
	}
	return groups
}

// Sending returns a group's message that is in flight, or the zero handle.
func (w *Window) Sending(g outbox.Group) outbox.Handle {
	if q := w.queues.find(g); q != nil {
		return q.sending
	}
	return outbox.Handle{}
}

// Unsent is how many messages wait to be sent, and the bytes of their bodies and headers.
func (w *Window) Unsent() (messages, bytes int) { return w.unsent, w.unsentBytes }

// OldestRead is a time before which no unsent message was read.
func (w *Window) OldestRead() time.Time { return w.oldestRead }
