package simulation

import (
	"context"
	"errors"
	"time"
)

var errKilled = errors.New("the process is dead")

// link is all that one life of a process has of the world, and so where its faults take effect.
type link struct {
	*world
	role
	// alive ends with a crash.
	alive context.Context
	sever context.CancelFunc
}

func newLink(w *world, r role) *link {
	l := &link{world: w, role: r}
	l.alive, l.sever = context.WithCancel(context.Background())
	return l
}

// travel is a request's way out, or a reply's way back. A freeze holds it up whatever its context says.
func (l *link) travel(most time.Duration) error {
	time.Sleep(l.dice.between(0, most))
	for f, frozen := l.active(freeze, l.name); frozen; f, frozen = l.active(freeze, l.name) {
		l.fire(freeze)
		if l.job != consuming && f.lasts > 2*leaseTTL {
			l.fire(freezePastLease)
		}
		if l.job == consuming && f.lasts > claimTime {
			l.fire(freezePastClaim)
		}
		l.sleepUntil(f.end())
	}
	if l.alive.Err() != nil {
		return errKilled
	}
	return nil
}

// hop is the way to the store or back. Most take no time, which saves CPU and allows the closest races.
func (l *link) hop() error {
	if l.dice.oneIn(3) {
		return l.travel(4 * time.Millisecond)
	}
	return l.travel(0)
}

// reach fails if a request doesn't get to the store.
func (l *link) reach(ctx context.Context) error {
	if err := errors.Join(l.hangs(ctx, storeHang, l.name), l.hop()); err != nil {
		return err
	}
	if l.database.downFor() > 0 || l.strikes(storeOutage, l.name, 1) {
		return errStoreDown
	}
	return nil
}

// read is a call that changes nothing in the store.
func read[T any](ctx context.Context, l *link, call func(context.Context) (T, error)) (none T, err error) {
	if err := l.reach(ctx); err != nil {
		return none, err
	}
	answer, err := call(ctx)
	if err := l.hop(); err != nil {
		return none, err
	}
	return answer, err
}

// write is a call whose error says nothing of whether it has taken effect, or will.
func write[T any](ctx context.Context, l *link, call func(context.Context) (T, error)) (T, error) {
	return read(ctx, l, func(ctx context.Context) (none T, err error) {
		switch {
		case l.strikes(errorBefore, l.name, 2):
			return none, errStoreDown
		case l.strikes(errorAfter, l.name, 2):
			_, _ = call(ctx)
			return none, errReplyLost
		case l.strikes(lateWrite, l.name, 2):
			l.later(func() { _, _ = call(context.Background()) })
			return none, errReplyLost
		default:
			return call(ctx)
		}
	})
}

// exec is a write with no answer.
func exec(ctx context.Context, l *link, call func(context.Context) error) error {
	_, err := write(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

// later delivers a request that was stuck in the network.
func (w *world) later(deliver func()) {
	time.AfterFunc(w.dice.between(time.Microsecond, leaseTTL), deliver)
}
