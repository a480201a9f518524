package circuit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

const (
	// syncEvery is how soon a circuit learns what other processes and operators have done.
	syncEvery = time.Second
	// firstRead bounds the wait for a stored state that has not been seen yet.
	firstRead = 2 * time.Second
)

var errUnread = errors.New("its stored state can't be read, and only an operator may have ended a hold")

// syncer lets one caller at a time read the store, so that a circuit needs no goroutine of its own.
type syncer struct {
	turn  chan struct{}
	last  atomic.Pointer[time.Time]
	known atomic.Bool
}

func (s *syncer) age() time.Duration {
	if last := s.last.Load(); last != nil {
		return time.Since(*last)
	}
	return time.Hour
}

// Load reads the stored state now, and says if it can't.
func (c *Circuit) Load(ctx context.Context) error { return c.set.Refresh(ctx) }

// refresh fails only for a manual circuit whose state has never been read. Any other goes on locally.
func (c *Circuit) refresh() error {
	if c.cfg.Store == nil {
		return nil
	}
	if age := c.sync.age(); age >= syncEvery && c.sync.takeTurn(age) {
		c.read()
	}
	if c.cfg.Manual && !c.sync.known.Load() {
		return errUnread
	}
	return nil
}

// takeTurn waits for another's read only if what is known is too old to act on.
func (s *syncer) takeTurn(age time.Duration) bool {
	select {
	case s.turn <- struct{}{}:
		return true
	default:
		if age < 5*syncEvery {
			return false
		}
	}
	select {
	case s.turn <- struct{}{}:
		return true
	case <-time.After(firstRead):
		return false
	}
}

func (c *Circuit) read() {
	defer func() { <-c.sync.turn }()
	if c.sync.age() < syncEvery {
		return
	}
	if c.cfg.Manual && !c.sync.known.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), firstRead)
		defer cancel()
		err := c.set.Refresh(ctx)
		if c.sync.known.Store(err == nil); err != nil && c.sync.last.Load() == nil {
			c.cfg.Logger.Warn("can't read a manual breaker's state; refusing calls until then", string(c.cfg.Name.Kind), c.cfg.Name.Name, "error", err)
		}
	} else {
		c.set.Tick(context.Background(), breaker.Sweep{Time: time.Now(), Interval: syncEvery})
	}
	c.sync.last.Store(new(time.Now()))
}
