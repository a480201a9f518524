package consumer

import (
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/waits"
)

// orderKey names the messages that are handled one after another. It is zero for one that is in no order.
type orderKey struct{ topic, key string }

// workers has the deliveries that a session holds, in the queues of their keys' workers.
type workers struct {
	mu    sync.Mutex
	byKey map[orderKey]*worker
	all   map[*worker]bool
	// urgent counts the urgent deliveries in hand. urgentAt is when there last was one, or else when the session began.
	urgent   int
	urgentAt time.Time
}

func newWorkers() *workers {
	return &workers{byKey: make(map[orderKey]*worker), all: make(map[*worker]bool), urgentAt: time.Now()}
}

// add puts a delivery behind those of its key, and returns their worker, which may be new.
//
// This happens on arrival, before the store is asked about the key. A worker that parks a message
// while that answer is on its way is thus still there to know better.
func (ws *workers) add(s *session, key orderKey, d *delivery) *worker {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byKey[key]
	if w == nil {
		w = &worker{session: s, key: key, nudge: make(chan struct{}, 1)}
		if ws.all[w] = true; key != (orderKey{}) {
			ws.byKey[key] = w
		}
	}
	w.queue = append(w.queue, d)
	if d.urgent {
		w.urgent++
		ws.urgent++
		waits.Signal(w.nudge)
	}
	return w
}

func (ws *workers) isStarted(w *worker) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return w.started
}

// start reports true to the first caller, who must run the worker.
func (ws *workers) start(w *worker) (isFirst bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	isFirst, w.started = !w.started, true
	return isFirst
}

// first returns a worker's first delivery, and whether it holds an urgent one. With nil, the worker has ended.
func (ws *workers) first(w *worker) (d *delivery, urgent bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(w.queue) == 0 {
		delete(ws.byKey, w.key)
		delete(ws.all, w)
		return nil, false
	}
	return w.queue[0], w.urgent > 0
}

func (ws *workers) length(w *worker) int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(w.queue)
}

func (ws *workers) removeFirst(w *worker) *delivery {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	d := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	if d.urgent {
		w.urgent--
		ws.urgent--
		ws.urgentAt = time.Now()
	}
	return d
}

// stalled returns the workers that could make room, each with the delivery that it is stalled on.
func (ws *workers) stalled() map[*worker]*delivery {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	stalled := make(map[*worker]*delivery)
	for w := range ws.all {
		if d := w.stalled.Load(); d != nil && !w.mustYield.Load() {
			stalled[w] = d
		}
	}
	return stalled
}

// sinceUrgent is how long it has been since an urgent delivery was in hand.
func (ws *workers) sinceUrgent() time.Duration {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.urgent > 0 {
		return 0
	}
	return time.Since(ws.urgentAt)
}
