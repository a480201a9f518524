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
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// tendEvery is how often the slots are looked at, and the topic is read if nothing else says to.
	tendEvery = 500 * time.Millisecond
	// callTimeout bounds a turn of reading, or any other step.
	callTimeout = 30 * time.Second
	// tripCooldown is how long an operator's trip of the topic lasts, as with a sweeper's defaults.
	tripCooldown = 10 * time.Second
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
	sub.heedBreaker()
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
					waits.Signal(s.hinted)
				}
			})
		})
	}
}

// Loan returns the message behind a receipt, or nil if that has been lost.
func (s *Subscription) Loan(r outbox.Receipt) *Loan { return s.stock.loan(r) }

// Stopped reports whether an operator has held or tripped the topic.
func (s *Subscription) Stopped() bool { return s.stock.isStopped() }

// Receive implements [outbox.Subscription]. It lends one message of a key at a time.
func (s *Subscription) Receive(ctx context.Context, limit int) ([]outbox.Delivery, error) {
	for ctx.Err() == nil {
		deliveries := s.stock.lend(limit)
		if waits.Signal(s.changed); len(deliveries) > 0 {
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
	waits.Signal(s.stocked)
	waits.Signal(s.changed)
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
			if toServe != serve {
				serve = toServe
				s.stock.serve(serve)
				waits.Signal(s.look)
			}
			s.stock.recall(func(l *Loan) bool { return !own[slotOf(l.pending.Handle.Group())] })
			if own[0] { // one process is enough
				err = s.releaseScheduled(ctx)
			}
			return cmp.Or(err, s.recallGone(ctx))
		})
		if !waits.Sleep(ctx, tendEvery) {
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
		waits.Signal(s.stocked)
		waits.Signal(s.look)
	}
}

// releaseScheduled goes on while pages are full, but not for so long that a beat would be late.
func (s *Subscription) releaseScheduled(ctx context.Context) error {
	for began := time.Now(); ; {
		released, err := s.source.releaseScheduled(ctx)
		if released > 0 {
			waits.Signal(s.look)
		}
		if err != nil || released < maxRead || time.Since(began) >= tendEvery {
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
	s.stock.recall(func(l *Loan) bool { return gone[l.pending.Handle] && !l.mayBeDeleted.Load() })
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
