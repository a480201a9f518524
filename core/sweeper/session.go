package sweeper

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// session is the topics that one call of Run, Sweep or Drain is serving.
type session struct {
	goal     goal
	life     lifetime
	began    time.Time
	capacity *capacity
	// enter and leave get and give back a topic's dispatcher.
	enter func(topic string) *dispatcher
	leave func(topic string)
	// onDone hears how the work on a topic has ended.
	onDone func(topic string, c *caller)

	wg      sync.WaitGroup
	mu      sync.Mutex
	serving map[string]*dispatcher // nil for a topic that waits to start
	closed  bool
}

// prompt is why a topic is to be served.
type prompt int

const (
	forWork  prompt = iota // the store has messages of it
	forHint                // a message is being added
	forShare               // another sweeper has it, and should hand it over
)

// startSession must be followed by the session's close.
func (s *Sweeper) startSession(life lifetime, g goal, onDone func(string, *caller)) *session {
	return &session{
		goal: g, life: life, began: time.Now(), capacity: s.capacity, onDone: onDone, serving: make(map[string]*dispatcher),
		enter: s.enter, leave: func(topic string) { s.topics.leave(topic, g != keepFlowing) },
	}
}

// find returns nil unless the topic is being served.
func (s *session) find(topic string) *dispatcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving[topic]
}

// serve asks for a topic to be served, unless it is already or the session is closed. The topic
// gets its dispatcher only when it may start, so that thousands which wait for that cost little.
func (s *session) serve(topic string, why prompt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.serving[topic]; known || s.closed {
		return
	}
	s.serving[topic] = nil
	s.wg.Add(1)
	s.capacity.run(s.life.work, usage{starting: 1}, func(release func()) {
		defer release() // by then the dispatcher counts itself as starting
		s.start(topic, why)
	})
}

func (s *session) start(topic string, why prompt) {
	d := s.enter(topic)
	s.mu.Lock()
	s.serving[topic] = d
	s.mu.Unlock()
	d.serve(&caller{goal: s.goal, life: s.life, began: s.began, insists: why == forShare, onDone: func(c *caller) {
		defer s.wg.Done()
		s.leave(topic)
		s.mu.Lock()
		delete(s.serving, topic)
		s.mu.Unlock()
		s.onDone(topic, c)
	}})
	if why == forHint {
		d.hint()
	}
}

// swept tells each topic that a sweep has begun, and whether that has found work on it.
func (s *session) swept(listed map[string]bool) {
	s.mu.Lock()
	dispatchers := slices.Collect(maps.Values(s.serving))
	s.mu.Unlock()
	for _, d := range dispatchers {
		if d != nil {
			d.swept(listed[d.topic])
		}
	}
}

// close waits for the topics, which end by themselves or with the caller's context.
func (s *session) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.wg.Wait()
}
