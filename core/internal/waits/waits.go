// Package waits has the ways in which sweepers and consumers wait, and end each other's waits.
package waits

import (
	"context"
	"time"
)

// Sleep reports whether ctx is still alive after d.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

// Outlive returns a context that ends d after its parent.
func Outlive(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		Sleep(ctx, d)
		cancel()
	})
	return ctx, func() { stop(); cancel() }
}

// Signal wakes whoever waits on c, which has room for one, now or when it next does.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
