package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/internal/waits"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// sendTime is how long a broker is given to send messages, once a subscription has room for them.
	sendTime = 500 * time.Millisecond
	// mendedAfter is how long a Receive must wait without an error for the last one to count as mended.
	mendedAfter = 2 * time.Second
	// lookForParked names the task, for logs and faults.
	lookForParked = "look for parked messages"
)

// batch is the deliveries of one Receive, each with its worker.
type batch struct {
	deliveries []*delivery
	workers    []*worker
	checked    chan struct{}
}

// receive keeps the window full until ctx ends.
//
// It reads even during a pause, and while every handler is busy. Brokers send messages before they
// are asked for, and count each as delivered. One that sat unread in the client's buffer through many
// restarts would be dropped without ever having been seen here.
func (s *session) receive(ctx context.Context) {
	for {
		room := s.awaitRoom(ctx)
		if ctx.Err() != nil {
			return
		}
		deliveries, err := s.receiveOnce(ctx, room)
		switch {
		case err == nil:
			s.receiving.worked()
			s.held.Add(int64(len(deliveries)))
			s.take(deliveries)
		case ctx.Err() != nil, s.endedBy(err):
			return
		default:
			waits.Sleep(ctx, s.receiving.failed(err))
		}
	}
}

func (s *session) awaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		if room := s.cfg.Window - int(s.held.Load()); room > 0 {
			return room
		}
		select {
		case <-s.freed:
		case <-ctx.Done():
		}
	}
	return 0
}

func (s *session) receiveOnce(ctx context.Context, limit int) (deliveries []outbox.Delivery, err error) {
	defer time.AfterFunc(mendedAfter, s.receiving.worked).Stop()
	err = failure.Catch(func() (err error) { deliveries, err = s.sub.Receive(ctx, limit); return err })
	if len(deliveries) > limit {
		return nil, fmt.Errorf("%w: the source returned %d messages when asked for %d", outbox.ErrEnded, len(deliveries), limit)
	}
	return deliveries, err
}

// take hands deliveries to their workers. Those that are urgent start at once, and the rest in their turn.
func (s *session) take(deliveries []outbox.Delivery) {
	b := batch{checked: make(chan struct{})}
	suspects := s.crashes.suspects(s.ctx, deliveries)
	for i, lent := range deliveries {
		d, key := s.open(lent)
		if errors.Is(d.unknown, errNoHandler) && s.cfg.SkipUnknown && !s.feed.letters {
			s.counts.skipped.Add(1)
			s.log.Debug("message skipped", "id", d.ID, "cause", d.unknown)
			s.acks <- d.receipt
			continue
		}
		d.checked, d.urgent = b.checked, i < suspects || s.nearDeliveryLimit(lent)
		w := s.workers.add(s, key, d)
		if d.urgent && s.workers.start(w) {
			s.startWorker(w)
		}
		b.deliveries, b.workers = append(b.deliveries, d), append(b.workers, w)
	}
	s.mu.Lock()
	s.unchecked = append(s.unchecked, b)
	s.mu.Unlock()
	waits.Signal(s.arrived)
}

// open makes a job of a delivery, and says what it must keep its order with.
func (s *session) open(lent outbox.Delivery) (d *delivery, key orderKey) {
	d = &delivery{receipt: lent.Receipt, job: job{lost: lent.Lost, redelivered: lent.Redeliveries > 0}}
	if s.feed.letters {
		d.label, d.resting = brokerBox{}.open(&lent), true
		d.label.Due = earlier(d.label.Due, time.Now().Add(max(time.Hour, s.cfg.MaxRetryDelay))) // whatever its header says
	}
	d.Message = lent.Message
	// A letter that was replayed from quarantine gets another chance to be understood.
	d.identify(s.cfg, s.routes, !s.feed.letters || d.label.Reason == outbox.ReasonUnknownType)
	if s.feed.letters {
		d.last = s.revisits.lastFailure(&d.job)
		return d, orderKey{}
	}
	key = orderKey{d.Topic, d.Key}
	if s.local != nil {
		d.loan = s.local.Loan(lent.Receipt)
		key = orderKey{lent.Topic, lent.Key} // the store's order is by these, whatever Identify says
	}
	if key.key == "" || s.cfg.Unordered {
		return d, orderKey{}
	}
	d.chain = s.parker.chainOf(key.topic, key.key)
	d.label.Chain = d.chain
	return d, key
}

// nearDeliveryLimit leaves half of a known limit unused, because the process can be killed again
// before the message is parked.
func (s *session) nearDeliveryLimit(d outbox.Delivery) bool {
	most := s.cfg.MaxRedeliveries
	if d.DeliveryLimit > 0 {
		most = min(most, max(d.DeliveryLimit/2, 1))
	}
	return d.Redeliveries >= most
}

// admit asks the store about all that has arrived since it last did, and starts those messages'
// workers in the order they came.
func (s *session) admit() {
	for {
		select {
		case <-s.arrived:
		case <-s.ctx.Done():
			return
		}
		s.mu.Lock()
		batches := s.unchecked
		s.unchecked = nil
		s.mu.Unlock()
		if !s.checkForParked(batches) {
			return
		}
		for _, b := range batches {
			for _, w := range b.workers {
				s.startInTurn(w)
			}
		}
	}
}

// checkForParked finds the deliveries whose keys have parked messages. Only the store can tell: another
// process may have parked one, and no broker says when a key has moved.
func (s *session) checkForParked(batches []batch) (ok bool) {
	var chains []string
	for _, b := range batches {
		for _, d := range b.deliveries {
			if d.chain != "" && s.local == nil { // a topic in the store lends no message that is behind one
				chains = append(chains, d.chain)
			}
		}
	}
	var firsts map[string]outbox.Shelved
	if len(chains) > 0 && !s.faults.persist(s.ctx, lookForParked, func(ctx context.Context) (err error) {
		firsts, err = s.lot.Firsts(ctx, chains)
		return err
	}) {
		return false
	}
	for _, b := range batches {
		for _, d := range b.deliveries {
			_, d.behind = firsts[d.chain]
		}
		close(b.checked)
	}
	return true
}

func (s *session) startInTurn(w *worker) {
	if s.workers.isStarted(w) || s.runner.seats.Acquire(s.ctx, 1) != nil {
		return
	}
	if !s.workers.start(w) {
		s.runner.seats.Release(1)
		return
	}
	w.seated = true
	s.startWorker(w)
}

func (s *session) startWorker(w *worker) {
	s.working.Add(1)
	s.goroutines.start(s.ctx, func() {
		defer s.working.Done()
		w.run()
	})
}

// keepRoom parks the keys that wait for a retry, when they fill the window while handlers have nothing to do.
//
// In a pause it leaves the backlog in the broker, with one exception. If every message in hand has
// failed, the trials might all be of bad ones. So it then makes room for one window of others in
// each cooldown. A dependency that has messages to try gets that only until failures have parked their limit.
func (s *session) keepRoom() {
	var allowance int
	var renewAt time.Time
	for waits.Sleep(s.ctx, lookEvery) {
		if int(s.held.Load()) < s.cfg.Window || !s.runner.hasIdleHandlers() {
			continue
		}
		state := s.gate.state.Load()
		if state.paused {
			continue
		}
		forTrial := state.needsTrial || state.lacksTrial && s.counts.fruitless.Load() < maxFruitless
		if forTrial && !time.Now().Before(renewAt) {
			allowance, renewAt = min(allowance, 0)+s.cfg.Window, time.Now().Add(s.cfg.Breaker.Cooldown)
		}
		for w, d := range s.workers.stalled() {
			if !s.gate.isUnpaused(d.route) {
				if !forTrial || allowance <= 0 {
					continue
				}
				n := s.workers.length(w)
				allowance -= n
				s.counts.fruitless.Add(int64(n))
			}
			w.mustYield.Store(true)
			waits.Signal(w.nudge)
		}
	}
}

// finishRescues lets a consumer that is stopping go on receiving, and parking what is urgent, for at most its grace.
//
// A broker sends a window of messages to a new subscription, and one more for each that is
// acknowledged. Closing the subscription would give those back unseen, and some may be on their last
// delivery. So the stop waits until the broker has had time to send them, and none is left to park.
func (s *session) finishRescues() {
	if s.local != nil || errors.Is(context.Cause(s.ctx), outbox.ErrEnded) {
		return
	}
	for s.workers.sinceUrgent() < sendTime && s.graceCtx.Err() == nil {
		waits.Sleep(s.graceCtx, lookEvery)
	}
}
