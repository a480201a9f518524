package consumer

import "context"

// goroutines runs functions on goroutines that it keeps. A new one for each message would have to grow
// its stack each time, which for a handler that calls a database is a good part of its work.
type goroutines struct {
	idle chan func()
}

func newGoroutines() goroutines { return goroutines{idle: make(chan func())} }

// start runs f at once. Its goroutine then waits for more, until ctx ends.
func (g goroutines) start(ctx context.Context, f func()) {
	select {
	case g.idle <- f:
	default:
		go g.serve(ctx.Done(), f)
	}
}

func (g goroutines) serve(done <-chan struct{}, f func()) {
	for f(); done != nil; f() { // with a context that can't end, it would wait for ever
		select {
		case f = <-g.idle:
		case <-done:
			return
		}
	}
}
