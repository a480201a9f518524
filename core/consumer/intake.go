package consumer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/outbox"
)

// receive keeps the window full, and passes each message on to s.arrivals, which it closes at the end.
//
// It reads from a broker even during a pause, or while every handler is busy. Brokers send messages
// before they are asked for, and count each as delivered. One that sat unread in the client's buffer
// through many restarts would be dropped without ever having been seen here.
func (s *session) receive() {
	defer close(s.arrivals)
	for {
		room := s.received.awaitRoom(s.ctx, nil)
		if s.ctx.Err() != nil || !s.feed.fromBroker && !s.feed.await(s.ctx) {
			return
		}
		deliveries, err := s.receiveOnce(room)
		switch {
		case err == nil:
			s.receiving.worked()
		case s.ctx.Err() == nil && !s.endedBy(err):
			sleep(s.ctx, s.receiving.failed(err))
		}
		s.received.take(len(deliveries))
		s.admit(deliveries)
	}
}

func (s *session) receiveOnce(limit int) (deliveries []outbox.Delivery, err error) {
	defer time.AfterFunc(calm, s.receiving.worked).Stop()
	err = failure.Catch(func() (err error) { deliveries, err = s.sub.Receive(s.ctx, limit); return err })
	if len(deliveries) > limit {
		return nil, fmt.Errorf("%w: the source returned %d messages when asked for %d", outbox.ErrEnded, len(deliveries), limit)
	}
	return deliveries, err
}

// admit first rescues the messages that the broker may soon drop. Only then does it let the others
// reach their handlers, since any of those might kill the process.
func (s *session) admit(deliveries []outbox.Delivery) {
	jobs := make([]*job, len(deliveries))
	var rescues sync.WaitGroup
	for i, d := range deliveries {
		jobs[i] = s.newJob(d)
		if j := jobs[i]; j.nearDeliveryLimit() && !j.unwanted() {
			rescues.Go(func() {
				if j.rescue() {
					jobs[i] = nil
					s.started.take(1) // the acknowledgement frees a place in both windows
					s.acks <- d.Receipt
				}
			})
		}
	}
	rescues.Wait()
	for _, j := range jobs {
		if j != nil {
			s.arrivals <- j
		}
	}
}

// nearDeliveryLimit leaves half of a known limit unused, because the process can be killed again
// before a rescue is written.
func (j *job) nearDeliveryLimit() bool {
	most := j.cfg.MaxRedeliveries
	if limit := j.delivery.DeliveryLimit; limit > 0 {
		most = min(most, max(limit/2, 1))
	}
	return j.delivery.Redeliveries >= most
}

// rescue keeps the message as a dead letter, to be retried from there, and reports whether it could.
//
// While the letterbox is down it keeps trying, even if the subscription ends meanwhile: subscribing
// again would use up another delivery. A message that the letterbox won't take, as when it is too
// large, goes on to its handler, which may yet settle it.
func (j *job) rescue() bool {
	reason, due := outbox.ReasonRedelivered, time.Now().Add(j.cfg.RetryDelay)
	switch {
	case j.unknown != nil:
		reason = outbox.ReasonUnknownType // so that Identify sees it again
	case j.feed.letters:
		reason, due = j.label.Reason, j.label.Due // publishing it again restarts the broker's count
	}
	j.since()
	l := j.newLetter(outbox.Dead, reason, due)
	var err error
	j.persist(j.runCtx, writeALetter, func(context.Context) error {
		keep := func(ctx context.Context) error { return j.letters.keep(ctx, l) }
		if err = bounded(j.rescueCtx, keep); err == nil || !j.letters.blamesTheLetter(j.rescueCtx, err) {
			return err
		}
		err = bounded(j.rescueCtx, keep) // the letterbox may have come back only just now
		return nil
	})
	log := j.log.With("id", l.ID, "redeliveries", j.delivery.Redeliveries)
	if err != nil {
		log.Error("can't set aside a message that the broker may soon drop", "error", err)
		return false
	}
	log.Warn("message set aside before the broker drops it; it will be handled from the dead letters")
	j.countLetter(l)
	return true
}
