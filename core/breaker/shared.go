package breaker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/internal/patience"
	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	recordPrefix = "breaker/"
	// storeTimeout bounds how long a store that hangs can hold up a sweep or a transition.
	storeTimeout = 2 * time.Second
)

// stored is a breaker's record. A closed breaker has none.
type stored struct {
	State     State     `json:"state"`
	Since     time.Time `json:"since"`
	Changed   time.Time `json:"changed"`
	NextTrial time.Time `json:"next_trial,omitzero"`
	Trips     int       `json:"trips,omitzero"`
	Cause     string    `json:"cause,omitzero"`
	Unrouted  bool      `json:"unrouted,omitzero"`
}

func (r stored) status(name Name) Status {
	if r.State != Open && r.State != HalfOpen && r.State != Held {
		return closed(name)
	}
	return Status{Name: name, State: r.State, Since: r.Since, Changed: r.Changed, NextTrial: r.NextTrial, Trips: r.Trips, Cause: r.Cause, Unrouted: r.Unrouted}
}

func (r stored) holds(want Status) bool {
	got := r.status(want.Name)
	return got.State == want.State && got.Changed.Equal(want.Changed)
}

// Refresh reads every breaker from the store, and writes the transitions that it has missed.
func (s *Set) Refresh(ctx context.Context) error { return s.refreshWithin(ctx, patience.Longest) }

// refreshInSweep reads a store that has been failing or slow in the background, and waits for that
// only briefly, so that such a store doesn't slow every sweep.
func (s *Set) refreshInSweep(ctx context.Context, briefly time.Duration) {
	slow := s.timer.Recent() >= storeTimeout/2
	s.mu.Lock()
	inBackground, retrying := s.unreachable || slow, s.retrying
	s.retrying = retrying || inBackground
	s.mu.Unlock()
	if retrying {
		return
	}
	if !inBackground {
		s.noteStore(ctx, s.refreshWithin(ctx, storeTimeout))
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.noteStore(ctx, s.refresh(ctx, func(ctx context.Context) (map[string]record.Of[stored], error) {
			return patience.Call(ctx, s.timer, s.list)
		}))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retrying = false
	}()
	select {
	case <-done:
	case <-time.After(briefly):
	}
}

func (s *Set) refreshWithin(ctx context.Context, timeout time.Duration) error {
	return s.refresh(ctx, func(ctx context.Context) (map[string]record.Of[stored], error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return s.list(ctx)
	})
}

func (s *Set) refresh(ctx context.Context, list func(context.Context) (map[string]record.Of[stored], error)) error {
	started := s.stamp()
	var records map[string]record.Of[stored]
	if s.cfg.Store != nil {
		var err error
		if records, err = list(ctx); err != nil {
			return fmt.Errorf("read breakers: %w", err)
		}
	}
	transitions, unsaved := s.merge(records, started)
	for _, t := range transitions {
		s.announce(ctx, t)
	}
	return s.saveLate(ctx, unsaved)
}

// saveLate writes transitions that the store has missed. When that takes long it leaves the rest to
// the next refresh, which may have an operator's hold to read.
func (s *Set) saveLate(ctx context.Context, unsaved []claim) error {
	var errs []error
	began, timeout := time.Now(), s.timer.Timeout()
	for _, c := range unsaved {
		if time.Since(began) >= timeout {
			s.mu.Lock()
			c.circuit.saving = false
			s.mu.Unlock()
		} else if err := s.commit(ctx, c, c.status, timeout); !errors.Is(err, outbox.ErrConflict) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *Set) list(ctx context.Context) (map[string]record.Of[stored], error) {
	if s.only == (Name{}) {
		return record.List[stored](ctx, s.cfg.Store, recordPrefix)
	}
	r, err := record.Get[stored](ctx, s.cfg.Store, recordPrefix+s.only.String())
	return map[string]record.Of[stored]{s.only.String(): r}, err
}

// merge adopts what others have written, and claims the circuits that still need saving.
func (s *Set) merge(records map[string]record.Of[stored], started uint64) (transitions []Transition, unsaved []claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if started < s.refreshed {
		return nil, nil
	}
	s.refreshed = started
	for path := range records {
		kind, name, _ := strings.Cut(path, "/")
		s.circuit(Name{Kind: Kind(kind), Name: name})
	}

	for name, c := range s.circuits {
		switch r := records[name.String()]; {
		case c.saving || c.touched > started: // what we read is older than what we know
		case r.Version != c.version && c.unsaved && r.Value.holds(c.inDoubt):
			c.version = r.Version
			if c.unsaved = c.Status != c.inDoubt; c.unsaved {
				unsaved = append(unsaved, c.claim())
			}
		case r.Version != c.version:
			if t, changed := s.adopt(c, r.Value.status(name), r.Version); changed {
				transitions = append(transitions, t)
			}
		case c.unsaved:
			unsaved = append(unsaved, c.claim())
		case c.State == Closed && c.version == 0 && c.opening == nil && !c.failing(s.sweep.Interval):
			delete(s.circuits, name)
		}
	}
	return transitions, unsaved
}

// adopt replaces what a circuit knows with what is stored.
func (s *Set) adopt(c *circuit, to Status, version int64) (Transition, bool) {
	from := c.Status
	// A writer whose clock is ahead must not lengthen the break.
	if ahead := time.Until(to.Changed); ahead > 0 {
		to.Changed = to.Changed.Add(-ahead)
		if !to.NextTrial.IsZero() {
			to.NextTrial = to.NextTrial.Add(-ahead)
		}
	}
	s.clock++
	*c = circuit{Status: to, version: version, touched: s.clock, saving: c.saving}
	return Transition{From: from.State, To: to, Observed: true}, from.State != to.State || from.Trips != to.Trips
}

// claim is the right to make a circuit's next transition, from what it was when claimed.
type claim struct {
	circuit *circuit
	status  Status
	version int64
	touched uint64
}

func (c *circuit) claim() claim {
	c.saving = true
	return claim{circuit: c, status: c.Status, version: c.version, touched: c.touched}
}

// commit gives a claimed circuit its new status, even if the store fails. The exception is
// ErrConflict: someone else was first, and the circuit follows them.
func (s *Set) commit(ctx context.Context, held claim, to Status, timeout time.Duration) error {
	c, version := held.circuit, held.version
	var err error
	// In the other modes only an operator's trip has a record, which is kept up until it closes.
	if s.cfg.Store != nil && (s.cfg.Mode == Shared || version != 0) {
		writeCtx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		var written int64
		if written, err = write(writeCtx, s.cfg.Store, version, to); err == nil {
			version = written
		}
	}
	if errors.Is(err, outbox.ErrConflict) {
		s.follow(ctx, c, to.Name)
		return err
	}
	if err != nil {
		s.noteStore(ctx, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.saving = false; c.touched != held.touched {
		return outbox.ErrConflict // an operator's order came in meanwhile
	}
	s.clock++
	if to != held.status { // otherwise this is a late save, and the circuit may have moved on
		c.enter(to)
	}
	c.version, c.touched, c.inDoubt = version, s.clock, to
	c.unsaved = err != nil || c.Status != to
	return err
}

func (s *Set) follow(ctx context.Context, c *circuit, name Name) {
	r, err := s.read(ctx, name)
	s.mu.Lock()
	c.saving = false
	t, changed := Transition{}, false
	if err == nil { // otherwise the next refresh catches up
		t, changed = s.adopt(c, r.Value.status(name), r.Version)
	}
	s.mu.Unlock()
	if changed {
		s.announce(ctx, t)
	}
}

func (s *Set) read(ctx context.Context, name Name) (record.Of[stored], error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return record.Get[stored](ctx, s.cfg.Store, recordPrefix+name.String())
}

func write(ctx context.Context, store Store, old int64, to Status) (int64, error) {
	name := recordPrefix + to.Name.String()
	if to.State == Closed {
		return 0, record.Delete(ctx, store, name, old)
	}
	return record.Swap(ctx, store, name, old, stored{
		State: to.State, Since: to.Since, Changed: to.Changed, NextTrial: to.NextTrial, Trips: to.Trips, Cause: to.Cause, Unrouted: to.Unrouted,
	})
}

func (s *Set) stamp() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock++
	return s.clock
}

// noteStore logs when the store stops or starts answering.
func (s *Set) noteStore(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	was := s.unreachable
	s.unreachable = err != nil
	s.mu.Unlock()
	if err != nil && !was {
		s.cfg.Logger.WarnContext(ctx, "can't reach the shared breaker state; going on locally", "error", err)
	} else if err == nil && was {
		s.cfg.Logger.InfoContext(ctx, "the shared breaker state is back")
	}
}
