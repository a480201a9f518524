package breaker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/patience"
	"github.com/outfuse/outfuse/core/outbox"
)

// Set is the breakers of one process. Ask it with [Set.Allow] before a call, and tell it the result
// with [Set.Report]. It is safe for concurrent use, and touches its store only on a transition, in
// [Set.Tick], and where a method says so. While the store can't be reached it goes on locally.
type Set struct {
	cfg   Config
	only  Name // if set, the one breaker that is read from the store
	timer *patience.Timer

	mu       sync.Mutex
	circuits map[Name]*circuit // absent means closed, with no failures
	sweep    Sweep
	withheld map[string]bool // the topics that cfg.Custom lists as tripped
	// clock orders local changes against reads of the store, which may arrive late.
	clock       uint64
	refreshed   uint64
	unreachable bool
	// retrying is set while a read of an unreachable or slow store goes on in the background.
	retrying bool
}

type circuit struct {
	Status
	failures tally
	failedAt time.Time
	// opening is what it will become once its store has answered. Calls stop before that.
	opening *Status
	byClock bool   // its break is one that the destination asked for, which sweeps don't count down
	version int64  // of the record that Status was last read from or written to
	unsaved bool   // Status is newer than that record, and it is up to a refresh to save it
	inDoubt Status // what the last write held: if that failed, it may have landed all the same
	saving  bool   // a write is on its way to the store
	touched uint64 // the set's clock when version last changed
}

func (c *circuit) enter(to Status) { c.Status, c.failures, c.byClock = to, tally{}, false }

// failing reports whether its failures still count toward a trip. A topic's lapse, because topics
// come and go, and the success that ends them may be another sweeper's.
func (c *circuit) failing(interval time.Duration) bool {
	return c.failures.count() > 0 && (c.Name.Kind != KindTopic || time.Since(c.failedAt) < time.Hour+interval)
}

// New returns a set in which every breaker is closed, until a [Set.Tick] reads the store.
func New(cfg Config) (*Set, error) { return NewSingle(Name{}, cfg) }

// NewSingle is [New] for a set that is asked about one breaker alone, and so reads only that one from the store.
func NewSingle(name Name, cfg Config) (*Set, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Set{cfg: cfg, only: name, circuits: make(map[Name]*circuit), sweep: Sweep{Interval: time.Second}}
	s.timer = patience.NewTimer(storeTimeout, s.noteStore)
	return s, nil
}

// Store returns where the set shares its state, or nil.
func (s *Set) Store() Store { return s.cfg.Store }

// Permit is a breaker's answer to a request for one call.
type Permit struct {
	Name    Name
	Allowed bool
	// Trial is set if the call decides whether the breaker closes. Risk little on it.
	Trial bool
}

// Allow asks whether a call may go ahead. Once a break is over it allows one trial, in one process.
// If that is never reported, it allows another after one more cooldown.
func (s *Set) Allow(ctx context.Context, name Name) Permit { return s.allow(ctx, name, false) }

// TryNow is [Set.Allow] for a caller who knows that the cause of a trip has gone. It cuts the break
// of an open breaker short.
func (s *Set) TryNow(ctx context.Context, name Name) Permit { return s.allow(ctx, name, true) }

func (s *Set) allow(ctx context.Context, name Name, early bool) Permit {
	if s.Status(name).State == Closed {
		return Permit{Name: name, Allowed: true}
	}
	cooldown := s.policy(name).Cooldown
	s.mu.Lock()
	c := s.circuits[name]
	if c == nil || c.State == Closed { // it has closed meanwhile
		s.mu.Unlock()
		return Permit{Name: name, Allowed: true}
	}
	from, now, due := c.Status, s.now(name), s.due(c, cooldown) || early && c.State == Open
	s.mu.Unlock()

	granted := due && s.advance(ctx, from, event{signal: breakEnded, now: time.Now(), until: now.Add(cooldown)})
	return Permit{Name: name, Allowed: granted, Trial: granted}
}

// Report gives the result of a call that p allowed: nil for a success.
func (s *Set) Report(ctx context.Context, p Permit, err error) {
	if !p.Allowed {
		return
	}
	failed := err != nil && s.counts(err)
	var policy Policy
	if failed {
		policy = s.policy(p.Name)
	}

	s.mu.Lock()
	c := s.circuits[p.Name]
	if c == nil && !failed {
		s.mu.Unlock()
		return
	}
	c = s.circuit(p.Name)
	if !failed {
		c.failures.succeeded()
	} else if c.State == Closed && !p.Trial {
		c.failures.failed(policy)
		c.failedAt = time.Now()
	}
	from, tooOften := c.Status, failed && c.failures.count() >= policy.Threshold
	s.mu.Unlock()

	switch {
	case p.Trial && failed:
		s.open(ctx, from, trialFailed, err)
	case p.Trial:
		s.advance(ctx, from, event{signal: trialPassed})
	case tooOften:
		s.Open(ctx, p.Name, err)
	}
}

// Open opens a closed breaker as if it had reached its threshold. Unlike [Set.Trip], it obeys the
// breaker's policy, and works while the store is away.
func (s *Set) Open(ctx context.Context, name Name, err error) {
	now, cooldown := time.Now(), s.policy(name).Cooldown
	s.mu.Lock()
	c := s.circuit(name)
	from := c.Status
	if from.State != Closed || c.opening != nil {
		s.mu.Unlock()
		return
	}
	// A topic's dispatcher stops by itself, and takes an open breaker for one that has been stored.
	if name.Kind != KindTopic {
		c.opening = &Status{Name: name, State: Open, Since: now, Changed: now, NextTrial: now.Add(cooldown), Cause: failure.Text(err)}
	}
	s.mu.Unlock()

	s.open(ctx, from, failedTooOften, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	c.opening = nil
}

// Failures is how many failures now count toward opening a breaker.
func (s *Set) Failures(name Name) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.circuits[name]; c != nil {
		return c.failures.count()
	}
	return 0
}

// Tripped lists, by name, the breakers that this process knows not to be closed.
func (s *Set) Tripped() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	var tripped []Status
	for _, c := range s.circuits {
		if c.State != Closed {
			tripped = append(tripped, c.Status)
		}
	}
	slices.SortFunc(tripped, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Name.Kind, b.Name.Kind), cmp.Compare(a.Name.Name, b.Name.Name))
	})
	return tripped
}

// Status returns what this process knows of one breaker.
func (s *Set) Status(name Name) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.circuits[name]; {
	case c == nil:
		return closed(name)
	case c.State == Closed && c.opening != nil:
		return *c.opening
	default:
		return c.Status
	}
}

func (s *Set) circuit(name Name) *circuit {
	c := s.circuits[name]
	if c == nil {
		c = &circuit{Status: closed(name)}
		s.circuits[name] = c
	}
	return c
}

func (s *Set) counts(err error) bool {
	counts := s.cfg.Mode != Off
	if counts && s.cfg.Counts != nil {
		s.call("Counts", func() error { counts = s.cfg.Counts(err); return nil })
	}
	return counts
}

func (s *Set) open(ctx context.Context, from Status, why signal, err error) {
	if _, applies := from.next(event{signal: why}); applies && s.policy(from.Name).Manual {
		s.advance(ctx, from, event{signal: orderedHeld, now: time.Now(), cause: failure.Text(err)})
		return
	}
	until, requested := s.breakEnd(from, err)
	e := event{signal: why, now: time.Now(), until: until, cause: failure.Text(err), unrouted: errors.Is(err, outbox.ErrNoRoute)}
	if !s.advance(ctx, from, e) {
		return
	}
	s.mu.Lock()
	s.circuit(from.Name).byClock = requested
	s.mu.Unlock()
	if s.isCustom(from.Name) {
		s.call("Custom.Trip", func() error { return s.cfg.Custom.Trip(ctx, from.Name.Name) })
	}
}

// advance applies an event to a breaker that is still as the caller saw it, and reports whether it did.
func (s *Set) advance(ctx context.Context, from Status, e event) bool {
	to, ok := from.next(e)
	if !ok {
		return false
	}
	s.mu.Lock()
	c := s.circuit(from.Name)
	switch {
	case c.Status != from, c.saving && !c.unsaved:
		s.mu.Unlock()
		return false
	case c.unsaved: // a write now could wait on the store, or conflict with our own last one
		c.enter(to)
		s.mu.Unlock()
	default:
		claimed := c.claim()
		s.mu.Unlock()
		if errors.Is(s.commit(ctx, claimed, to, storeTimeout), outbox.ErrConflict) {
			return false
		}
	}
	s.announce(ctx, Transition{From: from.State, To: to})
	return true
}

func (s *Set) announce(ctx context.Context, t Transition) {
	level := slog.LevelInfo
	if t.To.State == Open || t.To.State == Held {
		level = slog.LevelWarn
	}
	// A sweeper also sees consumers' breakers, each of which logs for itself.
	if t.Observed && t.To.Name.Kind != KindTopic && s.only == (Name{}) {
		level = slog.LevelDebug
	}
	attrs := []slog.Attr{slog.String(string(t.To.Name.Kind), t.To.Name.Name), slog.String("from", string(t.From))}
	switch {
	case t.To.State != Closed:
		attrs = append(attrs, slog.String("cause", t.To.Cause))
	case t.From == HalfOpen:
		attrs = append(attrs, slog.String("cause", "the trial passed"))
	default:
		attrs = append(attrs, slog.String("cause", "reset, or closed elsewhere"))
	}
	if t.To.State == Open && !t.To.NextTrial.IsZero() {
		attrs = append(attrs, slog.Int("trips", t.To.Trips), slog.Time("next_trial", t.To.NextTrial))
	}
	if t.Observed {
		attrs = append(attrs, slog.Bool("observed", true))
	}
	s.cfg.Logger.LogAttrs(ctx, level, "breaker "+string(t.To.State), attrs...)

	if hook := s.cfg.Hooks.of(t.To.State); hook != nil {
		s.call("hook", func() error { hook(ctx, t); return nil })
	}
}

// call runs the application's code, logs its error or panic, and reports whether there was none.
func (s *Set) call(what string, f func() error) bool {
	err := failure.Catch(f)
	if err != nil {
		s.cfg.Logger.Error("breaker's "+what+" failed", "error", err)
	}
	return err == nil
}
