package consumer

import (
	"context"
	"sync/atomic"
	"time"
)

// window counts deliveries that are neither acknowledged nor lost. One goroutine waits for its room.
type window struct {
	size int
	// reserve is the part of size that is used only one message at a time, and only when asked for.
	reserve int
	held    atomic.Int64
	freed   chan struct{}
}

func newWindow(size, reserve int) *window {
	return &window{size: size, reserve: reserve, freed: make(chan struct{}, 1)}
}

func (w *window) take(n int) { w.held.Add(int64(n)) }

func (w *window) free(n int) {
	w.held.Add(-int64(n))
	select {
	case w.freed <- struct{}{}:
	default:
	}
}

// awaitRoom returns how many more messages fit, or 0 if ctx ends first. needsReserve may be nil if there is no reserve.
func (w *window) awaitRoom(ctx context.Context, needsReserve func() bool) int {
	for ctx.Err() == nil {
		room := w.size - int(w.held.Load())
		if spare := room - w.reserve; spare > 0 {
			return spare
		}
		select {
		case <-w.freed:
		case <-ctx.Done():
		case <-time.After(lookEvery):
			if room > 0 && needsReserve() {
				return 1
			}
		}
	}
	return 0
}

// wantsWitness reports whether a verdict or a trial waits for another message, and none is running.
func (c *Consumer) wantsWitness() bool {
	return len(c.slots) == 0 && (c.doubting.Load() > 0 || c.routes.some(wantsScout))
}
