package consumer

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/local"
	"github.com/outfuse/outfuse/core/internal/parking"
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	extendEvery = 250 * time.Millisecond
	gatherFor   = 2 * time.Millisecond
)

// feed is a source that a consumer reads: its own, or that of its dead letters in a broker.
type feed struct {
	name    string
	source  outbox.Source
	letters bool
}

// serve subscribes again whenever a subscription ends, but not while paused: what a broker has
// taken back is better left with it.
func (p *parts) serve(ctx context.Context, f feed) {
	receiving := p.faults.newTask("receive " + f.name)
	defer receiving.abandon()
	for ctx.Err() == nil {
		if p.gate.state.Load().paused {
			waits.Sleep(ctx, lookEvery)
			continue
		}
		s := p.newSession(f, receiving)
		err := bounded(ctx, s.subscribe)
		if err == nil {
			err = s.run(ctx)
		}
		if ctx.Err() == nil {
			waits.Sleep(ctx, receiving.failed(err))
		}
	}
}

// session is the life of one subscription.
type session struct {
	cfg      *Config
	log      *slog.Logger
	lot      parking.Lot
	routes   *routes
	gate     *gate
	runner   *runner
	parker   *parker
	revisits *revisits
	faults   *faults
	counts   *counts

	feed      feed
	sub       outbox.Subscription
	local     *local.Subscription // sub, if it reads a store's own queue
	receiving *task
	crashes   *crashWatch

	// ctx ends when the consumer stops or the subscription is over, and handlerCtx a grace later.
	ctx, handlerCtx context.Context
	end             context.CancelCauseFunc
	// runCtx ends only when the consumer stops, and graceCtx a grace later.
	runCtx, graceCtx context.Context

	// held counts the deliveries that are neither acknowledged nor lost.
	held       atomic.Int64
	workers    *workers
	working    sync.WaitGroup
	goroutines goroutines
	acks       chan outbox.Receipt
	// freed and arrived are signals, and received is closed once nothing more will arrive.
	freed, arrived, received chan struct{}

	mu        sync.Mutex
	unchecked []batch
}

func (p *parts) newSession(f feed, receiving *task) *session {
	s := &session{
		cfg: p.cfg, log: p.log, lot: p.lot, routes: p.routes, gate: p.gate, runner: p.runner, parker: p.parker,
		revisits: p.revisits, faults: p.faults, counts: p.counts, feed: f, receiving: receiving,
		workers: newWorkers(), goroutines: newGoroutines(), acks: make(chan outbox.Receipt, p.cfg.Window),
		freed: make(chan struct{}, 1), arrived: make(chan struct{}, 1), received: make(chan struct{}),
	}
	if p.parker.keepsOrder.Load() { // otherwise no claim could show what was running
		s.crashes = &crashWatch{store: p.store, subscription: p.cfg.Name, window: p.cfg.Window, log: p.log}
	}
	return s
}

func (s *session) subscribe(ctx context.Context) (err error) {
	r := outbox.SubscribeRequest{Name: s.cfg.Name, Window: s.cfg.Window}
	source, isLocal := s.feed.source.(local.Source)
	if !isLocal {
		s.sub, err = s.feed.source.Subscribe(ctx, r)
		return err
	}
	opts := local.Options{Breakers: s.cfg.Breaker.Store, Logger: s.log}
	if s.parker.keepsOrder.Load() {
		opts.Parked, opts.Blocked, opts.Freed = &s.lot, s.revisits.offer, s.revisits.freed
	}
	if s.local, err = source.Open(ctx, r, opts); err == nil {
		s.sub = s.local
		s.revisits.topic.Store(s.local)
		waits.Signal(s.revisits.poll)
	}
	return err
}

// run returns why the session ended.
func (s *session) run(ctx context.Context) error {
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	var endHandlers, endGrace func()
	s.handlerCtx, endHandlers = waits.Outlive(s.ctx, s.cfg.Grace)
	defer endHandlers()
	s.runCtx = ctx
	s.graceCtx, endGrace = waits.Outlive(ctx, s.cfg.Grace)
	defer endGrace()

	// Handlers that finish during a stop still need their deadlines and acknowledgements.
	lasting := context.WithoutCancel(ctx)
	upkeep, endUpkeep := context.WithCancel(lasting)
	var acking, extending sync.WaitGroup
	acking.Go(func() { s.acknowledge(upkeep) })
	extending.Go(func() { s.extend(upkeep) })

	receiveCtx, endReceiving := context.WithCancel(lasting)
	s.working.Go(func() { defer close(s.received); s.receive(receiveCtx) })
	s.working.Go(s.admit)
	s.working.Go(s.keepRoom)
	<-s.ctx.Done()

	s.finishRescues()
	endReceiving()
	s.working.Wait()
	close(s.acks)
	grace := time.AfterFunc(s.cfg.Grace, endUpkeep)
	acking.Wait()
	grace.Stop()
	endUpkeep()
	extending.Wait()
	s.close(lasting)
	return context.Cause(s.ctx)
}

func (s *session) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Grace)
	defer cancel()
	if err := bounded(ctx, s.sub.Close); err != nil && !errors.Is(context.Cause(s.ctx), outbox.ErrEnded) {
		s.log.Warn("can't give back "+s.feed.name+"; they will be delivered again later", "error", err)
	}
	s.crashes.survived(ctx)
}

// settle acknowledges a worker's first delivery, which has been handled or parked.
func (s *session) settle(w *worker) { s.acks <- s.workers.removeFirst(w).receipt }

// drop forgets a worker's first delivery, which its source has taken back.
func (s *session) drop(w *worker) {
	s.workers.removeFirst(w)
	s.free(1)
}

func (s *session) free(n int) {
	s.held.Add(-int64(n))
	waits.Signal(s.freed)
}

// endedBy ends the session if err says that the subscription is over.
func (s *session) endedBy(err error) bool {
	ended := errors.Is(err, outbox.ErrEnded)
	if ended {
		s.end(err)
	}
	return ended
}

// acknowledge sends whatever has finished since its last call, so batches grow with the load.
func (s *session) acknowledge(ctx context.Context) {
	for first := range s.acks {
		if s.hasWorkInHand() {
			time.Sleep(gatherFor)
		}
		receipts := []outbox.Receipt{first}
		for range len(s.acks) {
			receipts = append(receipts, <-s.acks)
		}
		s.faults.persist(ctx, "acknowledge "+s.feed.name, func(ctx context.Context) error {
			if err := s.sub.Ack(ctx, receipts); !s.endedBy(err) {
				return err
			}
			return nil
		})
		s.free(len(receipts))
	}
}

// hasWorkInHand reports whether the handlers have enough to go on with, so that acknowledgements can
// wait for each other. Messages then arrive in batches too, and share their look for parked ones.
func (s *session) hasWorkInHand() bool {
	return !s.runner.hasIdleHandlers() && int(s.held.Load())-len(s.acks) >= s.cfg.Window*3/4
}

func (s *session) extend(ctx context.Context) {
	extending := s.faults.newTask("keep hold of " + s.feed.name)
	defer extending.abandon()
	for waits.Sleep(ctx, extendEvery) {
		switch err := bounded(ctx, s.sub.Extend); {
		case err == nil:
			extending.worked()
		case ctx.Err() != nil, s.endedBy(err):
			return
		default:
			waits.Sleep(ctx, min(extending.failed(err), time.Second))
		}
	}
}
