package consumer

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/guard"
)

// route is a handler, and the guards that apply to one type of message.
type route struct {
	Handler
	guards []*guard.Guard

	mu sync.Mutex
	// closed runs while all of the route's breakers are seen to be closed.
	closed stopwatch
}

// closedFor is for how long the route's breakers have been seen to be closed, since a time.
func (r *route) closedFor(since time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed.since(since)
}

func (r *route) setClosed(closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed.set(closed)
}

// routes finds each message its handler.
type routes struct {
	timeout time.Duration

	mu     sync.Mutex
	byType map[string]*route
	all    []*route // only ever appended to
}

func newRoutes(cfg *Config) *routes {
	rs := &routes{timeout: cfg.Timeout, byType: make(map[string]*route)}
	for _, h := range cfg.Handlers {
		rs.add(h, h.Type)
	}
	return rs
}

func (rs *routes) add(h Handler, messageType string) *route {
	h.Timeout, h.Calls = cmp.Or(h.Timeout, rs.timeout), slices.Clone(h.Calls)
	r := &route{Handler: h}
	for _, g := range h.Calls {
		r.guards = append(r.guards, g.For(messageType))
	}
	rs.byType[messageType], rs.all = r, append(rs.all, r)
	return r
}

// find returns nil if no handler takes the type.
func (rs *routes) find(messageType string) *route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byType[messageType]; r != nil {
		return r
	}
	rest := rs.byType[""]
	if rest != nil && slices.ContainsFunc(rest.Calls, func(g *guard.Guard) bool { return g.For(messageType) != g.For("") }) {
		return rs.add(rest.Handler, messageType)
	}
	return rest
}

func (rs *routes) list() []*route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.all
}

// guards has each guard that a handler declares, once.
func (rs *routes) guards() (guards []*guard.Guard) {
	for _, r := range rs.list() {
		for _, g := range r.Calls {
			if !slices.Contains(guards, g) {
				guards = append(guards, g)
			}
		}
	}
	return guards
}
