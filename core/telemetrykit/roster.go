package telemetrykit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

// idleAfter outlasts the windows of the alerts, which must not lose a series that they still look at.
const idleAfter = time.Hour

// roster gives seats to names as they come, so that the series don't change from scrape to scrape.
type roster[Line any] struct {
	cfg Config[Line]

	mu     sync.RWMutex
	seats  map[breaker.Name]*seat[Line]
	taken  map[section]int
	others map[breaker.Kind]*seat[Line]
}

// section has MaxNames seats. Only failing names sit in a reserved one.
type section struct {
	kind     breaker.Kind
	reserved bool
}

type seat[Line any] struct {
	section section
	// line is opened by the first event, since a process that only shows gauges needs none.
	line func() Line
	// needed spares events a look at the clock: retireIdle turns it into lastNeeded.
	needed     atomic.Bool
	lastNeeded time.Time
}

func newRoster[Line any](cfg Config[Line]) *roster[Line] {
	r := &roster[Line]{
		cfg: cfg, seats: make(map[breaker.Name]*seat[Line]), taken: make(map[section]int), others: make(map[breaker.Kind]*seat[Line]),
	}
	for _, kind := range []breaker.Kind{breaker.KindTopic, breaker.KindSubscription, breaker.KindDependency} {
		r.others[kind] = r.newSeat(section{kind: kind}, otherLabel)
	}
	return r
}

func (r *roster[Line]) newSeat(in section, label string) *seat[Line] {
	return &seat[Line]{section: in, line: sync.OnceValue(func() Line { return r.cfg.Open(breaker.Name{Kind: in.kind, Name: label}) })}
}

func (r *roster[Line]) line(name breaker.Name, failing bool) Line {
	if s := r.seat(name, failing); s != nil {
		return s.line()
	}
	return r.others[name.Kind].line()
}

// seat returns nil if the name has none, and there is no room.
func (r *roster[Line]) seat(name breaker.Name, failing bool) *seat[Line] {
	r.mu.RLock()
	s := r.seats[name]
	room := false
	if s == nil {
		_, room = r.vacancy(name.Kind, failing)
	} else if (failing || !s.section.reserved) && !s.needed.Load() {
		s.needed.Store(true)
	}
	r.mu.RUnlock()
	if room {
		return r.take(name, failing)
	}
	return s
}

func (r *roster[Line]) take(name breaker.Name, failing bool) *seat[Line] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if in, room := r.vacancy(name.Kind, failing); room && r.seats[name] == nil {
		r.taken[in]++
		r.seats[name] = r.newSeat(in, Label(name.Name))
		r.seats[name].needed.Store(true)
	}
	return r.seats[name]
}

func (r *roster[Line]) vacancy(kind breaker.Kind, failing bool) (section, bool) {
	in := section{kind: kind}
	in.reserved = failing && r.taken[in] == r.cfg.MaxNames
	return in, r.taken[in] < r.cfg.MaxNames
}

func (r *roster[Line]) retireIdle() {
	if r.cfg.Retire == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for name, s := range r.seats {
		if s.needed.Swap(false) {
			s.lastNeeded = now
		} else if now.Sub(s.lastNeeded) >= idleAfter {
			delete(r.seats, name)
			r.taken[s.section]--
			r.cfg.Retire(breaker.Name{Kind: name.Kind, Name: Label(name.Name)})
		}
	}
}

func (r *roster[Line]) seated(kind breaker.Kind) (names []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name := range r.seats {
		if name.Kind == kind {
			names = append(names, name.Name)
		}
	}
	return names
}
