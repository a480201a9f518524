package window

import (
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// rowSize is how many bytes cost about as much to read as one more row does.
const rowSize = 8 << 10

// Read is messages from the store. For each group they begin at its head, with none missing but
// those that are known to have been delivered.
type Read struct {
	// Entries belong to the window from now on.
	Entries []outbox.Entry
	At      time.Time
	// Cut is set if the store may have more of any of these groups.
	Cut bool
	// PerKey, if positive, is the most messages of one key that were asked for.
	PerKey int
	// Admit is asked about each group's first message. If it says no, the group's messages are dropped.
	Admit func(first *outbox.Entry) bool
}

// Filled says what a read has brought.
type Filled struct {
	// Admitted has the groups that were let in, in the order of their first messages.
	Admitted []outbox.Group
	// Added is how many more messages are unsent than before.
	Added int
	// Largest is the group that took up most of the read, whether or not it was let in.
	Largest outbox.Group
	// Waste is the size, in rows, of the messages that were read for nothing: those that are in
	// flight, or weren't let in.
	Waste int
}

// Fill replaces the unsent messages of each group in a read.
//
// It never appends. Positions are drawn before the commit, so a window that holds 11 can next read
// 10, 11 and 12, and 12 must not pass 10.
func (w *Window) Fill(r Read) (f Filled) {
	w.reads++
	before, most := w.unsent, 0
	admitted := make([]*queue, 0, len(r.Entries))
	refused := make(map[outbox.Group]int) // how much of the read each takes up
	for i := range r.Entries {
		e := &r.Entries[i]
		g := e.Handle().Group()
		q := w.queues.find(g)
		if isFirst := (q == nil || q.read != w.reads) && refused[g] == 0; isFirst && r.Admit(e) {
			q = w.startOver(g, r.At)
			admitted = append(admitted, q)
		}
		var share int
		if q != nil && q.read == w.reads {
			q.count++
			share = q.count
			if e.Handle() == q.sending {
				share += f.discard(e)
			} else {
				w.add(q, e)
			}
		} else {
			refused[g] += 1 + f.discard(e)
			share = refused[g]
		}
		if share > most {
			f.Largest, most = g, share
		}
	}

	f.Admitted = make([]outbox.Group, len(admitted))
	for i, q := range admitted {
		f.Admitted[i] = q.group
		q.hasMore = q.group.Key != "" && (r.Cut || q.count == r.PerKey)
		w.place(q, &w.starting)
	}
	if before == 0 {
		w.oldestRead = r.At
	}
	f.Added = max(w.unsent-before, 0)
	return f
}

// discard empties a message that was read for nothing, and returns its size in rows.
func (f *Filled) discard(e *outbox.Entry) int {
	rows := e.Size() / rowSize
	f.Waste += rows
	*e = outbox.Entry{}
	return rows
}

// startOver returns a group's queue, with no unsent messages, for the current read to fill.
func (w *Window) startOver(g outbox.Group, readAt time.Time) *queue {
	q := w.queues.find(g)
	if q == nil {
		q = w.queues.add(g)
	}
	w.release(q.unsent)
	q.unsent, q.read, q.count, q.readAt = q.room[:0], w.reads, 0, readAt
	return q
}

func (w *Window) add(q *queue, e *outbox.Entry) {
	q.unsent = append(q.unsent, e)
	w.unsent++
	w.unsentBytes += e.Size()
}
