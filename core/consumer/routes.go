package consumer

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/internal/circuit"
)

// route is a handler, behind the breakers that apply to one type of message.
type route struct {
	Handler
	gate *gate
}

// routes finds each message its handler, and says whether more messages are wanted.
type routes struct {
	cfg Config
	own *circuit.Circuit

	mu     sync.Mutex
	byType map[string]*route
	all    []*route // only ever appended to
	// gated has each guard of any gate, once. It too is only appended to.
	gated []*guard.Guard
}

func newRoutes(cfg Config, own *circuit.Circuit) *routes {
	rs := &routes{cfg: cfg, own: own, byType: make(map[string]*route)}
	for _, h := range cfg.Handlers {
		rs.add(h, h.Type)
	}
	return rs
}

func (rs *routes) add(h Handler, messageType string) *route {
	h.Timeout, h.Calls = cmp.Or(h.Timeout, rs.cfg.Timeout), slices.Clone(h.Calls)
	var guards []*guard.Guard
	for _, g := range h.Calls {
		g = g.For(messageType)
		if guards = append(guards, g); !slices.Contains(rs.gated, g) {
			rs.gated = append(rs.gated, g)
		}
	}
	r := &route{Handler: h, gate: newGate(rs.cfg, rs.own, guards)}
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

func (rs *routes) watch(ctx context.Context) {
	for _, r := range rs.list() {
		r.gate.restart()
	}
	for sleep(ctx, lookEvery) {
		for _, r := range rs.list() {
			r.gate.review()
		}
	}
}

func (rs *routes) some(d demand) bool {
	return slices.ContainsFunc(rs.list(), func(r *route) bool { return r.gate.demand() == d })
}

func (rs *routes) wantMessages() bool {
	return rs.allClosed() || !rs.some(wantsPause) || rs.some(wantsScout)
}

// allClosed spares each Receive a look at every gate, since many handlers share a few breakers.
func (rs *routes) allClosed() bool {
	rs.mu.Lock()
	gated := rs.gated
	rs.mu.Unlock()
	stopped := func(g *guard.Guard) bool { return g.Status().State != breaker.Closed }
	return rs.own.Status().State == breaker.Closed && !slices.ContainsFunc(gated, stopped)
}

// wantLetters leaves dead letters where they are while each would only be put back.
func (rs *routes) wantLetters() bool {
	return rs.some(wantsScout) || !rs.some(wantsPause) && rs.some(wantsMore)
}
