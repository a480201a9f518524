package sweeper

import (
	"cmp"
	"math"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
)

// maxFruitless is how many batches in a row may achieve nothing before the topic gets one a sweep.
const maxFruitless = 3

// verdict says why a step ended, and so when the next should come.
type verdict int

const (
	// more means that there is more to send, after the step's wait.
	more verdict = iota
	// drained means that nothing can be sent until a message is added or a suspect is due.
	drained
	// stalled means that the breaker or the destination says no until the next sweep.
	stalled
	// capped means that this sweep's quota is used up.
	capped
	// foreign means that the lease is another sweeper's.
	foreign
)

type progress struct {
	verdict verdict
	wait    time.Duration
	// moved is how many messages left the queue.
	moved int
	// retryAt is when a drained topic's first suspect is due, or zero.
	retryAt time.Time
	// hopeful is set if that is worth waiting for, even in Sweep or Drain.
	hopeful bool
}

// step sends one batch from the head of the topic, if its lease, breaker and limits allow.
// It uses the slot, if that is one. Its error is the store's.
func (t *topic) step(life lifetime, s *slot) (progress, error) {
	if !t.lock(life.work, s) {
		return progress{verdict: stalled}, nil
	}
	defer t.unlock()
	p, err := t.tryBatch(life, s)
	if life.work.Err() != nil {
		return progress{verdict: stalled}, nil // leave settles once more, and reports
	}
	return p, t.wrap(err)
}

func (t *topic) tryBatch(life lifetime, s *slot) (progress, error) {
	if owned, err := t.own(life); !owned || err != nil {
		return progress{verdict: foreign}, err
	}
	if wait := time.Until(t.notBefore); wait > 0 {
		return progress{verdict: more, wait: wait}, nil
	}
	unused := t.quota.take(t.sendLimit())
	if unused == 0 {
		return progress{verdict: capped}, nil
	}
	defer func() { t.quota.refund(unused) }()

	if t.state() != breaker.Closed {
		s.release() // a trial's write and hooks may be slow
	}
	permit := t.askBreaker(life)
	if !permit.Allowed {
		return progress{verdict: stalled}, nil
	}
	b, err := t.newBatch(life, permit, s)
	if err != nil {
		return progress{}, err
	}
	p, err := b.run(unused)
	unused -= b.attempted
	return p, cmp.Or(err, b.finish())
}

// askBreaker returns a permit. A trial's stays good until a batch has decided it.
func (t *topic) askBreaker(life lifetime) breaker.Permit {
	name := breaker.Topic(t.name)
	status := t.breakers.Status(name)
	if t.trial.Trial && status.State == breaker.HalfOpen {
		return t.trial
	}
	if status.Cause == errStray.Error() {
		t.trial = t.breakers.TryNow(life.work, name) // it was only waiting for a sweeper like us
	} else {
		t.trial = t.breakers.Allow(life.work, name)
	}
	t.probed = false
	return t.trial
}

// sendLimit is the most messages for one batch. A rate is spent a tenth of a second at a time.
func (t *topic) sendLimit() int {
	if t.limits.Rate > 0 {
		return int(min(math.Ceil(t.limits.Rate/10), float64(t.cfg.BatchSize)))
	}
	return t.cfg.BatchSize
}

// run reads the head, sends up to limit messages of it, and concludes.
func (b *batch) run(limit int) (progress, error) {
	entries, all, err := b.readHead(limit)
	if err != nil {
		return progress{}, err
	}
	read := len(entries)
	if entries, err = b.setAside(b.life.settle, entries); err != nil {
		return progress{}, err
	}
	p := progress{verdict: more, moved: read - len(entries)}
	if read > 0 && len(entries) == 0 {
		return p, nil
	}
	if err := b.probe(); err != nil {
		if b.life.work.Err() == nil {
			b.tell(err)
		}
		p.verdict = stalled
		return p, nil
	}
	if b.permit.Trial && read == 0 {
		b.tell(nil) // there is nothing left to guard
	}

	b.deliver(entries, limit)
	b.report()
	p.moved += b.delivered + b.buried
	if b.delivered > 0 {
		b.fruitless = 0
	} else if b.inVain() {
		return b.backOff(p), nil
	}
	if all && !b.cutShort {
		p.verdict = drained
		p.retryAt, p.hopeful = b.suspects.nextRetry()
	}
	return p, nil
}

// inVain reports whether a batch that confirmed nothing is a reason to slow down. Retries of a few
// bad messages are not: those wait on their own.
func (b *batch) inVain() bool {
	ignored := b.attempted > 0 && b.failed+b.buried == 0
	return b.outage != nil || b.permit.Trial && b.failed > 0 || ignored
}

// backOff ends a batch that achieved nothing.
func (b *batch) backOff(p progress) progress {
	b.fruitless++
	if b.fruitless == 1 && b.outage != nil {
		b.log.Warn("publishing failed", "error", b.outage)
	}
	if b.fruitless >= maxFruitless || b.permit.Trial {
		p.verdict = stalled
	} else {
		p.wait = backoff(b.fruitless)
	}
	return p
}
