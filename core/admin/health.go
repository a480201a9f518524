package admin

import (
	"context"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

const (
	// healthTimeout is how long a store may take before it counts as down.
	healthTimeout = 5 * time.Second
	glance        = 300 * time.Millisecond
)

// Condition sums up an outbox's health.
type Condition string

// The conditions.
const (
	OK Condition = "ok"
	// Degraded means that some messages wait, for a cause that restarting this process would not mend.
	Degraded Condition = "degraded"
	// Down means that the store doesn't answer, or that this process's sweeper or a consumer isn't running.
	Down Condition = "down"
)

// Health is a condition, and its causes.
type Health struct {
	Status Condition `json:"status"`
	// These have a breaker that isn't closed.
	TrippedTopics       []string `json:"tripped_topics,omitempty"`
	OpenDependencies    []string `json:"open_dependencies,omitempty"`
	PausedSubscriptions []string `json:"paused_subscriptions,omitempty"`
	// BlockedTopics have a key that waits behind a failing message.
	BlockedTopics []string `json:"blocked_topics,omitempty"`
	// BlockedSubscriptions have a key that a quarantined message blocks.
	BlockedSubscriptions []string `json:"blocked_subscriptions,omitempty"`
	// PausedTopics wait out their destination's Retry-After.
	PausedTopics []string `json:"paused_topics,omitempty"`
	// Problems are the other causes, for people to read.
	Problems []string `json:"problems,omitempty"`
}

// breakersUnreadable stands for the error of the breakers' store, where that may not be shown.
const breakersUnreadable = "the breakers can't be read"

// checkup is a [Health], with a wording of each of its problems that anyone may read.
type checkup struct {
	Health
	publicProblems []string
}

// note adds a problem. Its public wording must not quote an error of a store, a broker or a handler.
func (c *checkup) note(public, whole string) {
	c.publicProblems, c.Problems = append(c.publicProblems, public), append(c.Problems, whole)
}

// Health counts no backlog and reads only a page or two of the shelf, so it is cheap enough for a
// liveness check. No breaker makes it [Down].
func (a *Admin) Health(ctx context.Context) Health { return a.checkup(ctx).Health }

func (a *Admin) checkup(ctx context.Context) checkup {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	var waiting bool
	var unsafe error
	noteWaiting := func(_ context.Context, r *report) error {
		waiting, unsafe = len(r.forSweepers()) > 0, r.unsafe
		return nil
	}
	status, err := a.report(ctx, a.readTopics, a.readReserved, noteWaiting, a.glanceAtParked, a.readLeases, a.readTrouble, a.glanceAtBreakers)

	c := checkup{Health: Health{Status: Down}}
	a.noteStopped(&c)
	if err != nil {
		c.note("the store is down", "the store is down: "+err.Error())
	}
	down := len(c.Problems) > 0
	if c.add(status); down {
		return c
	}
	if waiting && len(status.Sweepers) == 0 {
		const noSweeper = "messages are waiting, and no sweeper is running"
		c.note(noSweeper, noSweeper)
	}
	if unsafe != nil {
		c.note("the database is unsafe", unsafe.Error())
	}
	a.noteFaults(&c)
	c.Status = OK
	if len(slices.Concat(c.TrippedTopics, c.OpenDependencies, c.PausedSubscriptions, c.BlockedTopics, c.BlockedSubscriptions, c.PausedTopics, c.Problems)) > 0 {
		c.Status = Degraded
	}
	return c
}

// glanceAtBreakers settles for what was last known if the breakers are slow to read. A store of
// their own that hangs would otherwise time a probe out, and get every process restarted.
func (a *Admin) glanceAtBreakers(ctx context.Context, r *report) error {
	done := make(chan struct{})
	if a.glancing.CompareAndSwap(false, true) {
		go func() {
			defer close(done)
			defer a.glancing.Store(false)
			a.glanced.Store(new(a.refreshBreakers(context.WithoutCancel(ctx))))
		}()
	}
	select {
	case <-done:
	case <-time.After(glance):
	}
	if problem := a.glanced.Load(); problem != nil {
		r.breakersError = *problem
	}
	r.addBreakers(a.cfg.Breakers)
	return nil
}

// noteFaults says what this process's sweeper and consumers are retrying.
func (a *Admin) noteFaults(c *checkup) {
	if a.cfg.Sweeper != nil {
		if fault := a.cfg.Sweeper.Stats().Fault; fault != nil {
			c.note("sweeping fails", "sweeping fails: "+fault.Error())
		}
	}
	for _, consumer := range a.cfg.Consumers {
		if fault := consumer.Stats().Fault; fault != nil {
			c.note(consumer.Name()+": consuming fails", consumer.Name()+": "+fault.Error())
		}
	}
}

// noteStopped says what should be running in this process, and is not.
func (a *Admin) noteStopped(c *checkup) {
	if a.cfg.Sweeper != nil {
		if err := a.cfg.Sweeper.Alive(); err != nil {
			c.note("the sweeper is stopped or stuck", err.Error())
		}
	}
	for _, consumer := range a.cfg.Consumers {
		if err := consumer.Alive(); err != nil {
			c.note(consumer.Name()+": the consumer is not running", err.Error())
		}
	}
}

func (c *checkup) add(status Status) {
	for _, t := range status.Topics {
		if t.Breaker != breaker.Closed {
			c.TrippedTopics = append(c.TrippedTopics, t.Topic)
		}
		if len(t.BlockedKeys) > 0 {
			c.BlockedTopics = append(c.BlockedTopics, t.Topic)
		}
		if !t.PausedUntil.IsZero() {
			c.PausedTopics = append(c.PausedTopics, t.Topic)
		}
	}
	for _, d := range status.Dependencies {
		c.OpenDependencies = append(c.OpenDependencies, d.Dependency)
	}
	for _, s := range status.Subscriptions {
		if s.Breaker != breaker.Closed {
			c.PausedSubscriptions = append(c.PausedSubscriptions, s.Subscription)
		}
		if s.Blocked > 0 {
			c.BlockedSubscriptions = append(c.BlockedSubscriptions, s.Subscription)
		}
	}
	if status.BreakersError != "" {
		c.note(breakersUnreadable, status.BreakersError)
	}
}
