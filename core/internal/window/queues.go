package window

import (
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// queue is what the window has of one group.
type queue struct {
	group   outbox.Group
	sending outbox.Handle // zero unless a message is in flight
	unsent  []*outbox.Entry
	// room is where unsent begins. Most groups have one message in hand, and then need no more.
	room [1]*outbox.Entry

	// read numbers the read that unsent came from, which had so many of the group's messages.
	read, count int
	readAt      time.Time
	// hasMore is set if the store may have messages of this group beyond the unsent ones.
	hasMore bool

	line       *Line // nil unless its first unsent message could be sent now
	prev, next *queue
}

func (q *queue) isSending() bool { return q.sending.Position != 0 }

// queues is a map from groups to their queues. Every message of a fast drain passes through it, so it
// has the two kinds of map that Go is quickest with, and uses old queues again.
type queues struct {
	byKey      map[string]*queue
	byPosition map[int64]*queue
	spare      []*queue
}

// find returns nil if the group has no queue.
func (qs *queues) find(g outbox.Group) *queue {
	if g.Key != "" {
		return qs.byKey[g.Key]
	}
	return qs.byPosition[g.Position]
}

func (qs *queues) add(g outbox.Group) (q *queue) {
	if last := len(qs.spare) - 1; last >= 0 {
		q, qs.spare = qs.spare[last], qs.spare[:last]
	} else {
		q = new(queue)
	}
	q.group = g
	qs.put(q)
	return q
}

func (qs *queues) put(q *queue) {
	if qs.byKey == nil {
		qs.byKey, qs.byPosition = make(map[string]*queue), make(map[int64]*queue)
	}
	if q.group.Key != "" {
		qs.byKey[q.group.Key] = q
	} else {
		qs.byPosition[q.group.Position] = q
	}
}

// compact drops the spare queues, and the room that the maps have grown.
func (qs *queues) compact() {
	old := *qs
	*qs = queues{}
	for q := range old.all {
		qs.put(q)
	}
}

func (qs *queues) remove(q *queue) {
	if q.group.Key != "" {
		delete(qs.byKey, q.group.Key)
	} else {
		delete(qs.byPosition, q.group.Position)
	}
	*q = queue{}
	qs.spare = append(qs.spare, q)
}

func (qs *queues) len() int { return len(qs.byKey) + len(qs.byPosition) }

// all allows a queue to be removed while it is being visited.
func (qs *queues) all(yield func(*queue) bool) {
	for _, q := range qs.byKey {
		if !yield(q) {
			return
		}
	}
	for _, q := range qs.byPosition {
		if !yield(q) {
			return
		}
	}
}
