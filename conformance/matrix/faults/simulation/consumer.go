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

// consume is the main function of a consumer, whose handler calls one dependency within the inbox's transaction.
func (l *life) consume() error {
	store, quiet := consumerStore{sweeperStore{records{l.link}}}, slog.New(slog.DiscardHandler)
	email, err := guard.New("email", store, guard.Config{Threshold: 3, Cooldown: breakTime, Timeout: time.Second, Logger: quiet})
	if err != nil {
		return err
	}
	h := handler{link: l.link, email: email}
	c, err := consumer.New(store, source{l.link}, consumer.Config{
		Name: subscription, Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: consumer.Once(store, h.handle)}},
		Concurrency: 4, Window: 16, WhileOpen: l.link.whileOpen, Breaker: consumer.BreakerConfig{Cooldown: breakTime},
		RetryDelay: 300 * time.Millisecond, MaxRetryDelay: time.Second, MaxAttempts: 2, Logger: quiet,
	})
	if err != nil {
		return err
	}
	return c.Run(l.ctx)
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
