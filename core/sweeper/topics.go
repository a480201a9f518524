package sweeper

import (
	"maps"
	"sync"
	"time"
)

// topics has a sweeper's dispatchers: those in use, and for a while those that have something to remember.
type topics struct {
	mu     sync.Mutex
	byName map[string]*topic
}

type topic struct {
	dispatcher *dispatcher
	users      int
	// left and memory are as of when the last user left.
	left   time.Time
	memory memory
}

// enter returns a topic's dispatcher, which create makes if there is none. The caller must leave it.
func (ts *topics) enter(name string, create func() *dispatcher) *dispatcher {
	if d := ts.use(name, nil); d != nil {
		return d
	}
	return ts.use(name, create()) // outside the lock, since it calls the application
}

func (ts *topics) use(name string, fresh *dispatcher) *dispatcher {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[name]
	if t == nil {
		if fresh == nil {
			return nil
		}
		t = &topic{dispatcher: fresh}
		ts.byName[name] = t
	}
	t.users++
	return t.dispatcher
}

// leave forgets a topic that nobody uses, unless it has something to remember. Drain leaves a topic
// between its turns, and the next turn must check what the last one removed.
func (ts *topics) leave(name string, mayReturn bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byName[name]
	t.users--
	if t.users > 0 {
		return
	}
	t.left, t.memory = time.Now(), t.dispatcher.memory()
	if !t.memory.owes && !t.memory.knows && (!t.memory.checks || !mayReturn) {
		delete(ts.byName, name)
	}
}

// forget drops the unused topics that match.
func (ts *topics) forget(match func(name string, t *topic) bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	maps.DeleteFunc(ts.byName, func(name string, t *topic) bool { return t.users == 0 && match(name, t) })
}

// anyUnused reports whether a topic is remembered only for its failures.
func (ts *topics) anyUnused() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byName {
		if t.users == 0 && !t.memory.owes {
			return true
		}
	}
	return false
}

// anyInUse reports whether a dispatcher has a caller.
func (ts *topics) anyInUse() bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byName {
		if t.users > 0 {
			return true
		}
	}
	return false
}
