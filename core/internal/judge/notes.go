package judge

import (
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

// notes is where the store's records lag behind what the judge knows.
type notes struct {
	topicChanged bool
	// pause is the one in the notes that were last saved.
	pause trouble.Pause
	// changed has, by position, the messages whose records are to be written or, if they have been removed, deleted.
	changed map[int64]*message
}

// noteChange ignores a message with no record. Most failures pass, and are never worth a write.
func (j *Judge) noteChange(m *message) {
	if !m.recorded {
		return
	}
	if j.notes.changed == nil {
		j.notes.changed = make(map[int64]*message)
	}
	j.notes.changed[m.Position], j.notes.topicChanged = m, true
}

// Notes is what to write to the store.
type Notes struct {
	// Topic is nil if only messages' records are to be written.
	Topic    *trouble.Topic
	Messages trouble.Changes
	taken    []*message
}

// Unsaved reports whether [Judge.TakeNotes] has anything, and for how many messages.
func (j *Judge) Unsaved() (something bool, messages int) {
	return j.notes.topicChanged || len(j.notes.changed) > 0, len(j.notes.changed)
}

// UnsavedRefusals is the count of refusals, unless the store has it.
func (j *Judge) UnsavedRefusals() int {
	if j.notes.topicChanged {
		return j.refusals
	}
	return 0
}

// RecordAll marks for saving every message that could be at fault itself, since the topic is about
// to be given up. Otherwise a run of short-lived processes would each start with the same bad messages.
func (j *Judge) RecordAll() {
	for _, m := range j.failing {
		if !m.recorded && (m.lastOutcome != outbox.Faulted || m.Passed || m.Alone) {
			m.recorded = true
			j.noteChange(m)
		}
	}
}

// TakeMessages returns the records of up to n messages. If they can't be saved, give them back.
func (j *Judge) TakeMessages(n int) (notes Notes) {
	for position, m := range j.notes.changed {
		if len(notes.taken) == n {
			break
		}
		if m.isRemoved() {
			notes.Messages.Gone = append(notes.Messages.Gone, position)
		} else {
			notes.Messages.Failing = append(notes.Messages.Failing, m.Message)
		}
		notes.taken = append(notes.taken, m)
		delete(j.notes.changed, position)
	}
	j.notes.topicChanged = true // its totals are still to be brought up to date
	return notes
}

// TakeNotes is [Judge.TakeMessages], with the topic's record too.
func (j *Judge) TakeNotes(n int) Notes {
	notes, t := j.TakeMessages(n), &trouble.Topic{Refusals: j.refusals, Pause: j.pause}
	for _, m := range j.notes.changed {
		if m.isRemoved() {
			t.Recorded++ // the topic's record must outlast those of its messages
		}
	}
	for e := j.byAge.Front(); e != nil; e = e.Next() {
		m := e.Value.(*message)
		if m.recorded {
			t.Recorded++
		}
		if m.Blocked {
			t.Blocked++
			if len(t.Listed) < trouble.MaxListed {
				t.Listed = append(t.Listed, m.Message)
			}
		}
	}
	notes.Topic, j.notes.topicChanged = t, false
	return notes
}

// Saved says that the notes are in the store.
func (j *Judge) Saved(notes Notes) {
	if notes.Topic != nil {
		j.notes.pause = notes.Topic.Pause
	}
}

// PauseWasLifted reports whether an operator has taken the pause out of the topic's record.
func (j *Judge) PauseWasLifted(stored trouble.Topic) bool {
	return !j.pause.Until.IsZero() && j.pause == j.notes.pause && stored.Pause.Until.IsZero()
}

// GiveBack undoes [Judge.TakeNotes].
func (j *Judge) GiveBack(notes Notes) {
	j.notes.topicChanged = true
	for _, m := range notes.taken {
		if j.notes.changed[m.Position] == nil {
			j.noteChange(m)
		}
	}
}

// Restore replaces what the judge knows with the records that another process has left. Only refusals
// that it could not save are kept, so that no loss of a lease can raise their limit.
func (j *Judge) Restore(t trouble.Topic, messages []trouble.Message, now time.Time) {
	own, ownPause, pauseIsUnsaved := j.UnsavedRefusals(), j.pause, j.pause != j.notes.pause
	*j = Judge{policy: j.policy, evidence: j.evidence, failing: make(map[outbox.Group]*message), refusals: max(t.Refusals, own)}
	j.notes.topicChanged = own > t.Refusals
	j.pause = trouble.Pause{Until: t.OwnTime(t.Pause.Until, now), Cause: t.Pause.Cause}
	j.notes.pause, j.restored = j.pause, now
	if pauseIsUnsaved && ownPause.Until.After(j.pause.Until) {
		j.pause, j.notes.topicChanged = ownPause, true
	}
	for _, known := range messages {
		m := j.add(known)
		m.recorded, m.RetryAt = true, t.OwnTime(m.RetryAt, now)
		latest := now.Add(longestBackoff)
		if m.Throttled {
			latest = now.Add(failure.MaxRetryAfter)
		}
		if m.RetryAt.After(latest) {
			m.RetryAt = latest
		}
		if m.Since.IsZero() || m.Since.After(now) {
			m.Since = now
		}
		if m.RetryAt.IsZero() { // as in a damaged record
			m.RetryAt = m.Since
		}
		j.schedule.set(m, m.RetryAt)
		j.setPassed(m, m.Passed)
	}
}
