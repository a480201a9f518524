package breaker

import "time"

// Policy is one breaker's own settings. A field at zero, or below, keeps that of the [Config].
type Policy struct {
	// Threshold is how many failures in a row open the breaker.
	Threshold int
	// Window, if it is above Threshold, counts the failures among so many of the last calls, and not
	// only those in a row.
	Window int
	// Cooldown is the length of a break, in the place of CooldownCount sweeps. A topic's break ends
	// with the first sweep after that.
	Cooldown time.Duration
	// Backoff can lengthen the breaks.
	Backoff Backoff
	// Manual holds the breaker when it would open, so that only an operator closes it.
	Manual bool
}

// policy returns a breaker's settings in full. The caller must not hold the lock.
func (s *Set) policy(name Name) (p Policy) {
	if s.cfg.Policy != nil {
		s.call("Policy", func() error { p = s.cfg.Policy(name); return nil })
	}
	if p.Threshold <= 0 {
		p.Threshold = s.cfg.Threshold
	}
	if p.Backoff == nil {
		p.Backoff = s.cfg.Backoff
	}
	if p.Cooldown <= 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.Cooldown = time.Duration(s.cfg.CooldownCount) * s.sweep.Interval
	}
	return p
}
