package simulation

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	subscription = "receipts"
	breakTime    = 700 * time.Millisecond
	callTime     = 20 * time.Millisecond
)

// consume is the main function of a consumer. Like a supervisor, it starts the process again when a message has killed it.
func (l *life) consume() error {
	for l.ctx.Err() == nil {
		run := &link{world: l.link.world, role: l.link.role}
		run.alive, run.sever = context.WithCancel(l.link.alive)
		ctx, stop := context.WithCancel(l.ctx)
		exited := make(chan struct{})
		run.running.Add(1)
		go func() {
			defer close(exited)
			defer run.running.Add(-1)
			run.complain(runConsumer(ctx, run))
		}()
		select {
		case <-exited:
			stop()
			return nil
		case <-run.alive.Done():
			stop()
		}
		for _, ref := range run.ledger.runningAlone(run) {
			run.handled.Crashed(ref)
		}
		_ = sleep(l.ctx, run.dice.between(0, 300*time.Millisecond)) // the loop sees a stop
	}
	return nil
}

// runConsumer has a handler that calls one dependency within the inbox's transaction.
func runConsumer(ctx context.Context, l *link) error {
	store, quiet := newConsumerStore(l), slog.New(slog.DiscardHandler)
	email, err := guard.New("email", store, guard.Config{Threshold: 3, Cooldown: breakTime, Timeout: time.Second, Logger: quiet})
	if err != nil {
		return err
	}
	var from outbox.Source = source{l}
	if l.fromStore {
		from = consumer.FromStore(store, orders)
	}
	inbox := store
	if l.separateInbox {
		inbox = struct{ inboxStore }{store}
	}
	h := handler{link: l, email: email}
	c, err := consumer.New(store, from, consumer.Config{
		Name: subscription, Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: consumer.Once(inbox, h.handle)}},
		Concurrency: 4, Window: l.window, WhileOpen: l.whileOpen, PassQuarantined: l.passQuarantined,
		Breaker:    consumer.BreakerConfig{Cooldown: breakTime},
		RetryDelay: 300 * time.Millisecond, MaxRetryDelay: time.Second, MaxAttempts: 2, Logger: quiet,
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

type handler struct {
	*link
	email *guard.Guard
}

var errPoison = errors.New("poison")

func (h handler) handle(ctx context.Context, _ *memory.Tx, m outbox.Message) error {
	p := h.poisonOf(m.Ref())
	if p.forHandler() {
		h.fire(poisonToHandle)
	}
	switch p {
	case permanent:
		return consumer.Permanent(errPoison)
	case panicking:
		panic(errPoison)
	case killing:
		if h.travel(callTime) == nil {
			h.fire(killingMessage)
			h.ledger.killed(m.Ref())
			h.sever()
		}
		return errKilled
	}
	return h.email.Do(ctx, func(ctx context.Context) error {
		err := errors.Join(h.hangs(ctx, dependencyHang, ""), h.travel(callTime))
		switch {
		case p == failingItsCall:
			err = errPoison
		case h.strikes(dependencyOutage, "", 1):
			err = errors.New(string(dependencyOutage))
		}
		if err == nil {
			h.handled.Served(m.Topic)
		} else {
			h.handled.Failed(m.Ref())
		}
		return err
	})
}
