package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/circuit"
	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/pace"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// tendEvery is how often the slots are looked at, and the topic is read if nothing else says to.
	tendEvery = 500 * time.Millisecond
	// callTimeout bounds a turn of reading, or any other step.
	callTimeout = 30 * time.Second
	// tripCooldown is how long an operator's trip of the topic lasts, as with a sweeper's defaults.
	tripCooldown = 10 * time.Second
	// deleteAfter is how long a handled message waits for others to share its delete.
	deleteAfter = 10 * time.Millisecond
)

// Subscription is an [outbox.Subscription] of a topic in a store.
type Subscription struct {
	source  Source
	opts    Options
	stock   *stock
	reader  *reader
	members *membership
	breaker *circuit.Circuit // the topic's, which only operators open

	// These are signals. stocked is for Receive, and the rest for the loop that reads.
	stocked, changed, hinted, look chan struct{}
	// readFault and tendFault are the last errors of the two loops, until they next work.
	readFault, tendFault atomic.Pointer[error]

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open is [Source.Subscribe] for a consumer that knows what it is reading.
func (s Source) Open(ctx context.Context, r outbox.SubscribeRequest, opts Options) (*Subscription, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if err := s.Reserve(ctx, r.Name); err != nil {
		return nil, err
	}
	if opts.Breakers == nil {
		opts.Breakers = s.Store
	}
	topicBreaker, err := circuit.New(circuit.Config{
		Name: breaker.Topic(s.Topic), Store: opts.Breakers, Cooldown: tripCooldown, Logger: cmp.Or(opts.Logger, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	if err := topicBreaker.Load(ctx); err != nil {
		return nil, err
	}
	sub := &Subscription{
		source: s, opts: opts, stock: newStock(s), members: newMembership(s), breaker: topicBreaker,
		stocked: make(chan struct{}, 1), changed: make(chan struct{}, 1), hinted: make(chan struct{}, 1), look: make(chan struct{}, 1),
	}
	keys, _ := s.Store.(outbox.KeyReader)
	sub.reader = &reader{source: s, keys: keys, opts: opts, stock: sub.stock, want: r.Window}
	sub.start(context.WithoutCancel(ctx))
	return sub, nil
}

func (s *Subscription) start(ctx context.Context) {
	ctx, s.stop = context.WithCancel(ctx)
	s.loops.Go(func() { s.keepStocked(ctx) })
	s.loops.Go(func() { s.keepTending(ctx) })
	if watcher, ok := s.source.Store.(outbox.Watcher); ok {
		s.loops.Go(func() {
			watcher.Watch(ctx, func(topic string) {
				if topic == s.source.Topic {
					signal(s.hinted)
				}
			})
		})
	}
}

// Loan returns the message behind a receipt, or nil if that has been lost.
func (s *Subscription) Loan(r outbox.Receipt) *Loan { return s.stock.loan(r) }

// Receive implements [outbox.Subscription]. It lends one message of a key at a time.
func (s *Subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	for ctx.Err() == nil {
		deliveries := s.stock.lend(limit)
		if signal(s.changed); len(deliveries) > 0 {
			return deliveries, nil
		}
		select {
		case <-s.stocked:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// Ack implements [outbox.Subscription]. The messages are deleted a moment later.
func (s *Subscription) Ack(_ context.Context, receipts []outbox.Receipt) error {
	s.stock.settle(receipts)
	signal(s.stocked)
	signal(s.changed)
	return nil
}

// Extend implements [outbox.Subscription]. It tells of what is failing in the background.
func (s *Subscription) Extend(context.Context) error {
	if err := cmp.Or(s.readFault.Load(), s.tendFault.Load()); err != nil {
		return *err
	}
	return nil
}

// Close implements [outbox.Subscription].
func (s *Subscription) Close(ctx context.Context) error {
	s.stop()
	s.loops.Wait()
	return errors.Join(s.deleteSettled(ctx), s.members.leave(ctx))
}

// keepStocked reads and deletes, one call at a time. So a read that returns a message which has been
// handled began before that one's delete, and the stock still knows it.
func (s *Subscription) keepStocked(ctx context.Context) {
	var t timetable
	for ctx.Err() == nil {
		l, now := s.stock.levels(), time.Now()
		if l.undeleted > 0 && t.deleteAt.IsZero() {
			t.deleteAt = now.Add(deleteAfter)
		}
		wantsRead := (t.look || l.drained > 0) && l.ready < s.reader.want && l.slots > 0
		readsNow := wantsRead && !now.Before(t.restUntil)
		switch {
		case now.Before(t.retryAt):
			s.await(ctx, &t, t.retryAt)
		case readsNow, !t.deleteAt.IsZero() && (!now.Before(t.deleteAt) || l.undeleted >= maxUndeleted/2):
			if t.deleteAt = (time.Time{}); !s.step(ctx, &s.readFault, func(ctx context.Context) error { return s.restock(ctx, &t, readsNow) }) {
				t.look, t.retryAt = true, time.Now().Add(tendEvery)
			}
			signal(s.stocked)
		case wantsRead:
			s.await(ctx, &t, earliest(t.deleteAt, t.restUntil))
		default:
			s.await(ctx, &t, earliest(t.deleteAt, t.pollAt))
		}
	}
}

// timetable says when keepStocked next reads and deletes. A time that is zero is never.
type timetable struct {
	// look is set if the store may have messages that no read has seen.
	look                                 bool
	pace                                 pace.Pace
	pollAt, restUntil, deleteAt, retryAt time.Time
}

func (s *Subscription) await(ctx context.Context, t *timetable, until time.Time) {
	var timeUp <-chan time.Time
	if wait := time.Until(until); wait > 0 {
		timeUp = time.After(wait)
	}
	if timeUp != nil || until.IsZero() {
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
	if !t.pollAt.IsZero() && !time.Now().Before(t.pollAt) {
		t.look, t.pollAt = true, time.Time{}
	}
}

func (s *Subscription) restock(ctx context.Context, t *timetable, reads bool) error {
	if err := s.deleteSettled(ctx); err != nil || !reads {
		return err
	}
	began := time.Now()
	found, err := s.reader.read(ctx)
	if err != nil {
		return err
	}
	now, took := time.Now(), time.Since(began)
	t.look, t.pollAt, t.restUntil = found.unfinished, time.Time{}, time.Time{}
	// Reads that mostly return what is known already, such as blocked keys, get only a share of the time.
	switch {
	case found.cut && found.added == 0:
		t.restUntil = now.Add(min(max(19*took, time.Millisecond), staleAfter))
	case found.cut && 4*found.added < found.rows:
		t.restUntil = now.Add(min(took, staleAfter))
	}
	if found.added > 0 {
		t.pace.Found(found.added)
	}
	if wait := t.pace.Next(tendEvery); wait > 0 {
		t.pollAt = now.Add(wait)
	}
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

// keepTending does what is due by the clock. It runs apart from the reads, so that a slow one makes no beat late.
func (s *Subscription) keepTending(ctx context.Context) {
	var serve slotSet
	for {
		s.step(ctx, &s.tendFault, func(ctx context.Context) error {
			s.heedBreaker()
			own, toServe, err := s.members.tend(ctx, s.stock.serve(serve))
			if err != nil {
				return fmt.Errorf("share the topic: %w", err)
			}
			serve = toServe
			s.stock.serve(serve)
			s.stock.recall(func(l *Loan) bool { return !own[slotOf(l.pending.Handle.Group())] })
			if own[0] { // one process is enough
				err = s.releaseScheduled(ctx)
			}
			return cmp.Or(err, s.recallGone(ctx))
		})
		signal(s.look)
		select {
		case <-time.After(tendEvery):
		case <-ctx.Done():
			return
		}
	}
}

// heedBreaker lends nothing while an operator has held or tripped the topic.
func (s *Subscription) heedBreaker() {
	call, allowed := s.breaker.Admit()
	if allowed {
		call.Answered()
	}
	if s.stock.stop(!allowed) {
		signal(s.stocked)
	}
}

// releaseScheduled goes on while pages are full, but not for so long that a beat would be late.
func (s *Subscription) releaseScheduled(ctx context.Context) error {
	for began := time.Now(); ; signal(s.look) {
		if released, err := s.source.releaseScheduled(ctx); err != nil || released < maxRead || time.Since(began) >= tendEvery {
			return err
		}
	}
}

// recallGone takes back the messages that an operator has removed while they waited for a handler.
func (s *Subscription) recallGone(ctx context.Context) error {
	gone := make(map[outbox.Handle]bool)
	for handles := range slices.Chunk(s.stock.lentBefore(time.Now().Add(-staleAfter)), outbox.MaxSelection) {
		q := outbox.LookupQuery{Topic: s.source.Topic}
		for _, h := range handles {
			q.Refs, gone[h] = append(q.Refs, outbox.Ref{Topic: q.Topic, Key: h.Key, ID: h.ID}), true
		}
		pending, err := s.source.Store.Lookup(ctx, q)
		if err != nil {
			return fmt.Errorf("look up messages: %w", err)
		}
		for _, h := range pending {
			delete(gone, h)
		}
	}
	s.stock.recall(func(l *Loan) bool { return gone[l.pending.Handle] && !l.taking.Load() })
	return nil
}

// step runs f, keeps its error for Extend, and reports whether there was none.
func (s *Subscription) step(ctx context.Context, fault *atomic.Pointer[error], f func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := failure.Catch(func() error { return f(ctx) }); err != nil {
		fault.Store(&err)
		return false
	}
	fault.Store(nil)
	return true
}

// earliest ignores a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// signal wakes whoever waits on c, which has room for one, now or when it next does.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
