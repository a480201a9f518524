// Package pace says when to read a drained topic again.
package pace

import "time"

const (
	// firstPoll is how soon a topic is read again when a message may be about to commit.
	firstPoll = time.Millisecond
	// calmPoll is how soon it is when none is expected.
	calmPoll = 100 * time.Millisecond
	// hintLife is how long hints are added up. Without an end, one rollback would leave a message expected for good.
	hintLife = 50 * time.Millisecond
	// maxHaste is the most reads that follow a hint's own with no wait.
	maxHaste = 3
)

// Pace is one topic's. Its zero value is ready for use. The waits double, and start over with each hint or
// message. Short ones are spared while each message comes with a hint, and each hint with a message.
type Pace struct {
	wait time.Duration
	// expected is how many hints have had no message yet.
	expected          int
	hintedAt, foundAt time.Time

	// No real wait is under a millisecond. So where commits have proved quicker than that, a hint gets
	// haste more reads at once. hurried counts them, and is past haste once a wait has followed.
	haste, hurried int
}

// Hinted notes that a message is being added.
func (p *Pace) Hinted() {
	now := time.Now()
	if now.Sub(p.hintedAt) > hintLife {
		p.expected = 0
	}
	p.wait, p.expected, p.hintedAt, p.hurried = firstPoll, p.expected+1, now, 0
}

// Found notes that a read has brought new messages.
func (p *Pace) Found(messages int) {
	if p.expected > 0 && p.hurried <= p.haste {
		p.haste = min(p.haste+1, maxHaste)
	} else {
		p.haste = max(p.haste-1, 0)
	}
	switch {
	case p.expected > 1: // one hint can stand for several messages, so there is no telling what is left
		p.wait = firstPoll
	case p.expected == 1 && messages == 1:
		p.wait = calmPoll
	default: // they come unannounced, and the last gap is the best guess at the next
		p.wait = min(time.Since(p.foundAt), calmPoll) / 4
	}
	p.expected, p.foundAt = max(p.expected-messages, 0), time.Now()
}

// Next is the wait before the next read. It is zero once the regular reads, an interval apart, come as soon.
func (p *Pace) Next(interval time.Duration) time.Duration {
	if p.hurried++; p.expected > 0 && p.hurried <= p.haste {
		return time.Nanosecond
	}
	wait := max(p.wait, firstPoll)
	if wait >= interval {
		return 0
	}
	p.wait = 2 * wait
	return wait
}

// HintedAt is when the last hint came.
func (p *Pace) HintedAt() time.Time { return p.hintedAt }
