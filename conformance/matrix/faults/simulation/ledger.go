package simulation

import (
	"sync"

	"github.com/outfuse/outfuse/core/outbox"
)

// ledger follows the messages that are involved in the deaths of consumers.
type ledger struct {
	mu sync.Mutex
	// alone has the process that runs each message whose label says that no other runs there.
	alone map[outbox.Ref]*link
	// killers have killed a process, and quarantined have been quarantined at some time.
	killers, quarantined map[outbox.Ref]bool
}

func newLedger() *ledger {
	return &ledger{alone: make(map[outbox.Ref]*link), killers: make(map[outbox.Ref]bool), quarantined: make(map[outbox.Ref]bool)}
}

func (l *ledger) labelled(ref outbox.Ref, label outbox.Label, by *link) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.alone, ref); label.Reason == outbox.ReasonRunningAlone {
		l.alone[ref] = by
	}
	if label.State == outbox.Quarantined {
		l.quarantined[ref] = true
	}
}

// runningAlone returns the messages that a process's death may fairly be charged to.
func (l *ledger) runningAlone(process *link) (refs []outbox.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref, by := range l.alone {
		if by == process {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (l *ledger) killed(ref outbox.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.killers[ref] = true
}

// removed is told of a message that an operator takes away, and that no consumer then needs to quarantine.
func (l *ledger) removed(ref outbox.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quarantined[ref] = true
}

// killersAtLarge returns the messages that have killed a process, and have never been quarantined.
func (l *ledger) killersAtLarge() (refs []outbox.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref := range l.killers {
		if !l.quarantined[ref] {
			refs = append(refs, ref)
		}
	}
	return refs
}
