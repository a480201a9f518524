package sweeper

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const faultLogEvery = 10 * time.Second

// faultLog logs the errors that a sweeper outlasts. A store that is down fails every call of every
// topic, so it writes one line at a time and counts the rest.
type faultLog struct {
	logger *slog.Logger

	mu       sync.Mutex
	last     time.Time
	omitted  int
	latest   error
	latestAt time.Time
}

func (l *faultLog) report(err error) {
	l.mu.Lock()
	l.latest, l.latestAt = err, time.Now()
	omitted, quiet := l.omitted, time.Since(l.last) < faultLogEvery
	if l.omitted++; !quiet {
		l.last, l.omitted = time.Now(), 0
	}
	l.mu.Unlock()
	if !quiet {
		l.logger.Error("sweeping failed, and will be tried again", "error", err, "omitted", omitted)
	}
}

// note reports an error, if there is one and shutting down didn't cause it.
func (l *faultLog) note(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		l.report(err)
	}
}

// within returns the latest error, if it is no older than that.
func (l *faultLog) within(age time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.latestAt) > age {
		return nil
	}
	return l.latest
}
