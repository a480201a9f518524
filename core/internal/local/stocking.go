package local

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/pace"
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// deleteAfter is how long a handled message waits for others to share its delete.
	deleteAfter = 10 * time.Millisecond
	// maxStockBytes ends reading ahead.
	maxStockBytes = 16 << 20
	// fewRows cost so little to read again that a search of no more needs no rest.
	fewRows = 32
)

// timetable says when the next search and the next delete are. A time that is zero is never.
type timetable struct {
	// look is set if the store may have messages that no read has seen.
	look                        bool
	pace                        pace.Pace
	pollAt, restUntil, deleteAt time.Time
}

// keepStocked reads and deletes, one call at a time. So a read that returns a message which has been
// handled began before that one's delete, and the stock still knows it.
func (s *Subscription) keepStocked(ctx context.Context) {
	var t timetable
	for ctx.Err() == nil {
		read, at := s.nextRead(&t)
		if read == nil && (t.deleteAt.IsZero() || time.Now().Before(t.deleteAt)) {
			s.await(ctx, &t, at)
			continue
		}
		t.deleteAt = time.Time{}
		if !s.step(ctx, &s.readFault, func(ctx context.Context) error {
			if err := s.deleteSettled(ctx); err != nil || read == nil {
				return err
			}
			return read(ctx)
		}) {
			t.look = true
			waits.Sleep(ctx, tendEvery)
		}
		waits.Signal(s.stocked)
		if len(s.hinted)+len(s.look)+len(s.opts.Freed) > 0 { // or a run of top-ups would keep these waiting
			s.await(ctx, &t, time.Time{})
		}
	}
}

// nextRead returns the read to make now. If there is none, it says when there will be a call to make.
func (s *Subscription) nextRead(t *timetable) (read func(context.Context) error, at time.Time) {
	l, now := s.stock.levels(), time.Now()
	if l.undeleted >= maxUndeleted/2 {
		t.deleteAt = now
	} else if l.undeleted > 0 && t.deleteAt.IsZero() {
		t.deleteAt = now.Add(deleteAfter)
	}
	canTopUp := s.reader.keys != nil
	t.look = t.look || l.drained > 0 && !canTopUp || !t.pollAt.IsZero() && !now.Before(t.pollAt)
	switch hasRoom := l.slots > 0 && l.ready < s.reader.want && (l.bytes < maxStockBytes || l.ready == 0); {
	case !hasRoom:
		return nil, t.deleteAt
	case t.look && !now.Before(t.restUntil):
		return func(ctx context.Context) error { return s.search(ctx, t) }, now
	case l.drained > 0 && canTopUp:
		return s.reader.topUp, now
	case t.look:
		return nil, earliest(t.deleteAt, t.restUntil)
	default:
		return nil, earliest(t.deleteAt, t.pollAt)
	}
}

func (s *Subscription) await(ctx context.Context, t *timetable, until time.Time) {
	var timeUp <-chan time.Time
	if !until.IsZero() {
		timeUp = time.After(max(time.Until(until), time.Nanosecond))
	}
	select {
	case <-timeUp:
	case <-s.changed:
	case <-s.hinted:
		t.pace.Hinted()
		t.look = true
	case <-s.look:
		t.look = true
	case <-s.opts.Freed:
		t.look = true
	case <-ctx.Done():
	}
}

func (s *Subscription) search(ctx context.Context, t *timetable) error {
	began := time.Now()
	found, err := s.reader.search(ctx)
	if err != nil {
		return err
	}
	// Searches that mostly return what is known already, such as blocked keys, get only a share of the time.
	var rest time.Duration
	switch took := time.Since(began); {
	case found.rows <= fewRows && !found.unfinished:
	case found.added == 0:
		rest = max(19*took, time.Millisecond)
	case 4*found.added < found.rows:
		rest = max(3*took, time.Millisecond)
	}
	if found.newGroups > 0 {
		t.pace.Found(found.added)
	}
	now := time.Now()
	t.look, t.restUntil, t.pollAt = found.unfinished, now.Add(min(rest, staleAfter)), now.Add(cmp.Or(t.pace.Next(tendEvery), tendEvery))
	return nil
}

func (s *Subscription) deleteSettled(ctx context.Context) error {
	handles := s.stock.toDelete()
	if len(handles) == 0 {
		return nil
	}
	if err := s.source.Store.Ack(ctx, outbox.AckRequest{Topic: s.source.Topic, Handles: handles}); err != nil {
		return fmt.Errorf("delete handled messages: %w", err)
	}
	s.stock.markDeleted(handles)
	return nil
}

// earliest ignores a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
