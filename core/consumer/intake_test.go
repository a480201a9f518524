package consumer_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

// prefetching is a broker like a quorum queue. It sends a subscription a whole window before that
// asks for any, counts all of those as delivered, and drops a message that is past its limit.
// Like RabbitMQ's client, it hands them over one at a time.
type prefetching struct {
	outbox.Source
	limit int
	// tells is set if deliveries say what the limit is.
	tells bool
	// delay is how long the first messages are on their way.
	delay time.Duration
}

func (p prefetching) Subscribe(ctx context.Context, r outbox.SubscribeRequest) (outbox.Subscription, error) {
	sub, err := p.Source.Subscribe(ctx, r)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	s := &prefetch{Subscription: sub, buffer: make(chan outbox.Delivery, r.Window), credit: make(chan struct{}, r.Window), end: end}
	s.reachable = time.Now().Add(p.delay)
	s.sending.Go(func() { p.send(life, s) })
	return s, nil
}

func (p prefetching) send(life context.Context, s *prefetch) {
	for {
		select {
		case s.credit <- struct{}{}:
		case <-life.Done():
			return
		}
		deliveries, err := s.Subscription.Receive(life, 1)
		if err != nil {
			return
		}
		d := deliveries[0]
		if p.tells {
			d.DeliveryLimit = p.limit
		}
		if d.Redeliveries < p.limit {
			s.buffer <- d
		} else {
			_ = s.Ack(life, []outbox.Receipt{d.Receipt})
		}
	}
}

type prefetch struct {
	outbox.Subscription
	buffer  chan outbox.Delivery
	credit  chan struct{} // a token for each message that is not acknowledged
	end     func()
	sending sync.WaitGroup
	// reachable is when the buffer can first be read.
	reachable time.Time
}

func (s *prefetch) Receive(ctx context.Context, _ int) ([]outbox.Delivery, error) {
	if wait := time.Until(s.reachable); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	select {
	case d := <-s.buffer:
		return []outbox.Delivery{d}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *prefetch) Ack(ctx context.Context, receipts []outbox.Receipt) error {
	for range receipts {
		<-s.credit
	}
	return s.Subscription.Ack(ctx, receipts)
}

func (s *prefetch) Close(ctx context.Context) error {
	s.end()
	s.sending.Wait()
	return s.Subscription.Close(ctx)
}

func (r *rig) restart(times int, after time.Duration, cfg consumer.Config) {
	for range times {
		p := r.start(cfg)
		time.Sleep(after)
		p.stop()
	}
}

func (r *rig) taking(d time.Duration) []consumer.Handler {
	return r.only(func(context.Context, outbox.Message) error { time.Sleep(d); return nil })
}

func TestRestartsLoseNoMessageWhateverItWaitsFor(t *testing.T) {
	for name, c := range map[string]struct {
		keys    int
		restart func(r *rig)
	}{
		"its key": {1, func(r *rig) {
			r.restart(30, time.Second, consumer.Config{Handlers: r.taking(time.Second / 2)})
		}},
		"a free handler": {0, func(r *rig) {
			r.restart(30, time.Second, consumer.Config{Handlers: r.taking(time.Second / 2), Concurrency: 1, Window: 128})
		}},
		"a retry": {200, func(r *rig) {
			later := func(context.Context, outbox.Message) error { return consumer.RetryAfter(time.Minute) }
			r.restart(30, time.Second, consumer.Config{Handlers: r.only(later)})
		}},
		"a breaker that fails each trial": {200, func(r *rig) {
			email := r.service("email", guard.Config{})
			email.down.Store(true)
			r.restart(60, time.Minute, consumer.Config{Handlers: email.only()})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(_ *testing.T, r *rig) {
				r.source.Source = prefetching{Source: r.source.Source, limit: 21}
				r.send(200, c.keys)
				c.restart(r)
				r.start(consumer.Config{Handlers: r.taking(callTime)})
				time.Sleep(5 * time.Minute)
				r.wantAllInOrder()
				r.wantShelf(0, 0)
			})
		})
	}
}

func TestABrokersLowLimitOverridesMaxRedeliveries(t *testing.T) {
	for _, limit := range []int{2, 3, 5} {
		virtually(t, func(_ *testing.T, r *rig) {
			r.source.Source = prefetching{Source: r.source.Source, limit: limit, tells: true}
			r.send(50, 1)
			r.restart(8, time.Second, consumer.Config{Handlers: r.taking(time.Second / 2)})
			r.start(consumer.Config{Handlers: r.taking(callTime)})
			time.Sleep(time.Minute)
			r.wantAllInOrder()
		})
	}
}

func TestFewRestartsKeepAKeyInOrder(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.source.Source = prefetching{Source: r.source.Source, limit: 21, tells: true}
		r.send(50, 1)
		r.restart(9, time.Second, consumer.Config{Handlers: r.taking(time.Second / 2)})
		p := r.start(consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(time.Minute)
		if r.wantAllInOrder(); p.Stats().DeadLettered != 0 {
			r.t.Errorf("got %+v", p.Stats())
		}
	})
}

func TestDeadLettersInABrokerOutlastItsLimitAndKeepTheirLabel(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		cfg := consumer.Config{Handlers: r.failing(errBad), RetryDelay: time.Minute, DeadLetters: &consumer.DeadLetters{
			Publisher: r.broker, Topic: "dead", Quarantine: "quarantine",
			Source: prefetching{Source: r.broker.Source("dead", "shop"), limit: 21},
		}, MaxAttempts: 2}
		r.send(1, 0, poison)
		r.restart(1, 70*time.Second, consumer.Config{Handlers: r.only(func(context.Context, outbox.Message) error {
			return consumer.RetryAfter(time.Hour)
		}), DeadLetters: cfg.DeadLetters})
		r.restart(30, 10*time.Second, cfg)
		if tries := len(r.triesOfFirst()); tries != 1 {
			r.t.Fatalf("it had %d tries before it was due again", tries)
		}
		r.start(consumer.Config{Handlers: r.taking(callTime), DeadLetters: cfg.DeadLetters})
		time.Sleep(time.Hour)
		r.wantHandled(1)
	})
}

// redeliverTenTimes brings every message that was sent to the default of MaxRedeliveries.
func (r *rig) redeliverTenTimes() {
	for range 10 {
		sub, err := r.source.Source.Subscribe(r.t.Context(), outbox.SubscribeRequest{Window: len(r.sent)})
		r.ok(err)
		_, err = sub.Receive(r.t.Context(), len(r.sent))
		r.ok(err)
		r.ok(sub.Close(r.t.Context()))
	}
}

func TestAPausedConsumerRescuesWhatTheBrokerHasSentAhead(t *testing.T) {
	virtually(t, func(t *testing.T, r *rig) {
		r.send(20, 1)
		r.redeliverTenTimes()
		other, err := r.source.Source.Subscribe(t.Context(), outbox.SubscribeRequest{Window: 20})
		r.ok(err)
		_, err = other.Receive(t.Context(), 20)
		r.ok(err)

		r.source.Source = prefetching{Source: r.source.Source, limit: 21}
		email := r.service("email", guard.Config{})
		r.start(consumer.Config{Handlers: email.only()})
		time.Sleep(time.Second)
		r.ok(email.Hold(t.Context(), "maintenance"))
		r.ok(other.Close(t.Context())) // another process stops
		time.Sleep(time.Second)
		r.wantShelf(20, 0)
	})
}

func TestAStopLetsARescueFinish(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(20, 1)
		r.redeliverTenTimes()
		r.store.putTime = time.Second / 10
		r.restart(1, time.Millisecond, consumer.Config{Handlers: r.stuck().Handlers})
		r.wantShelf(20, 0)
		if m := r.shelved(outbox.Dead)[0]; r.source.acked.Load() != 20 || m.Reason != outbox.ReasonRedelivered || m.Attempts != 0 {
			r.t.Errorf("%d were acknowledged, and the first has %+v", r.source.acked.Load(), m.Label)
		}
	})
}

func TestAMessageThatIsTooLargeForTheStoreStillReachesItsHandler(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(3, 1, func(m *outbox.Message) {
			m.Headers = map[string]string{"large": strings.Repeat("x", outbox.MaxHeaderBytes)}
		})
		r.redeliverTenTimes()
		r.start(consumer.Config{Handlers: r.taking(callTime)})
		time.Sleep(time.Second)
		r.wantAllInOrder()
	})
}

func TestNoDeliveryIsUsedUpWhileTheStoreTakesNoWrites(t *testing.T) {
	for name, interrupt := range map[string]func(r *rig, p *process, cfg consumer.Config){
		"lost connections": func(r *rig, _ *process, _ consumer.Config) { r.source.generation.Add(1) },
		"restarts":         func(r *rig, p *process, cfg consumer.Config) { p.stop(); *p = r.start(cfg) },
	} {
		t.Run(name, func(t *testing.T) {
			virtually(t, func(t *testing.T, r *rig) {
				r.source.Source = prefetching{Source: r.source.Source, limit: 21}
				r.send(100, 1)
				cfg := consumer.Config{Handlers: r.taking(10 * time.Second)}
				p := r.start(cfg)
				time.Sleep(time.Second)
				r.store.full.Store(true)
				for range 30 {
					interrupt(r, &p, cfg)
					time.Sleep(20 * time.Second)
				}
				if fault := p.Stats().Fault; fault == nil || !strings.Contains(fault.Error(), "disk full") {
					t.Errorf("the fault is %v", fault)
				}
				r.store.full.Store(false)
				time.Sleep(20 * time.Minute)
				handled := make(map[string]bool)
				for _, m := range r.handledSoFar() {
					handled[m.ID] = true
				}
				if len(handled) != 100 {
					t.Errorf("%d of 100 messages were handled", len(handled))
				}
				r.wantShelf(0, 0)
				if left := r.shelved(outbox.Dispatched); len(left) > 0 {
					t.Errorf("the shelf has %+v", left)
				}
			})
		})
	}
}

func TestIdentifySeesARescuedMessageAgainIfItFailedOnArrival(t *testing.T) {
	virtually(t, func(_ *testing.T, r *rig) {
		r.send(1, 0)
		r.redeliverTenTimes()
		r.start(consumer.Config{Handlers: r.taking(callTime), Identify: func(*outbox.Message) error { return errBad }})
		time.Sleep(time.Minute)
		r.wantHandled(0)
		r.wantQuarantined(outbox.ReasonUnknownType, 0)
	})
}

func TestARescueChangesNothingForAnUnknownType(t *testing.T) {
	for skip, quarantined := range map[bool]int{true: 0, false: 1} {
		virtually(t, func(_ *testing.T, r *rig) {
			r.send(1, 1, typed("new"))
			r.redeliverTenTimes()
			handlers := r.taking(callTime)
			handlers[0].Type = "old"
			r.start(consumer.Config{Handlers: handlers, SkipUnknown: skip})
			time.Sleep(time.Minute)
			r.wantShelf(0, quarantined)
		})
	}
}
