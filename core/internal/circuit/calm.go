package circuit

import "github.com/outfuse/outfuse/core/breaker"

// A circuit is calm while it is closed, no failure counts toward opening it, and a success has
// followed the last one. Then
// every call is admitted alike and a success changes nothing, so neither needs the lock.
//
// Circuit.calm holds that one admission, or nil. It is written only under the lock: a failure or a
// transition clears it, and State works it out anew. Nil is always safe.

// Calm admits a call without a lock, if the circuit is calm and its store is not due to be read.
// Otherwise it is up to [Circuit.Admit].
func (c *Circuit) Calm() (Call, bool) {
	// The age comes first, since a read that has just ended may have ended the calm.
	if c.cfg.Store == nil || c.sync.age() < syncEvery {
		if call := c.calm.Load(); call != nil {
			return *call, true
		}
	}
	return Call{}, false
}

// reviewCalm needs the lock.
func (c *Circuit) reviewCalm(state breaker.State) {
	switch calm := state == breaker.Closed && c.reporting == 0 && c.set.Failures(c.cfg.Name) == 0 && (c.failed == 0 || c.evidence.Passed(c.failed)); {
	case !calm:
		c.calm.Store(nil)
	case c.calm.Load() == nil:
		c.calm.Store(new(c.newCall(false)))
	}
}

// withoutCalm keeps the circuit from being calm while the set hears of a failure.
func (c *Circuit) withoutCalm(tell func()) {
	add := func(n int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.reporting += n
		c.calm.Store(nil)
	}
	add(1)
	defer add(-1)
	tell()
}
