package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func TestMain(m *testing.M) { servers.Main(m) }

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func add(ctx context.Context, t *testing.T, store *memory.Store, messages ...outbox.Message) {
	t.Helper()
	tx := store.Begin()
	_, err := store.Add(ctx, tx, messages...)
	suite.Check(t, err)
	suite.Check(t, tx.Commit())
}

func drain(t *testing.T, store outbox.Store, to outbox.Publisher, o observe.Observer) {
	t.Helper()
	s, err := sweeper.New(store, to, sweeper.Config{Observers: []observe.Observer{o}, Logger: quiet()})
	suite.Check(t, err)
	suite.Check(t, s.Drain(t.Context()))
}

func newAdmin(t *testing.T, store outbox.Store) *admin.Admin {
	t.Helper()
	a, err := admin.New(store, admin.Config{Logger: quiet()})
	suite.Check(t, err)
	return a
}

// exporter is what both modules have in common.
type exporter interface {
	Observer() observe.Observer
	Watch(*admin.Admin)
}

// badDay takes 15 seconds of a synctest bubble, and leaves its sweeper and consumer running.
//
// Topic "down" trips, and its probe fails once. Topic "fussy" has one message refused. Of the two
// on "orders", subscription "mail" quarantines one, and handles the other at its second attempt.
// Topic "jobs" is reserved, and empty.
func badDay(t *testing.T, e exporter) {
	store, broker, observers := memory.NewStore(memory.Config{}), new(memory.Broker), []observe.Observer{e.Observer()}
	operator := newAdmin(t, store)
	e.Watch(operator)
	suite.Check(t, operator.Reserve(t.Context(), "jobs", "worker"))
	for topic, outcome := range map[string]outbox.Outcome{"down": outbox.Faulted, "fussy": outbox.Refused} {
		broker.Intercept(topic, func(context.Context, outbox.Entry) outbox.Result {
			return outbox.Result{Outcome: outcome, Err: errors.New("no")}
		})
	}
	add(t.Context(), t, store, outbox.Message{Topic: "down"}, outbox.Message{Topic: "fussy"},
		outbox.Message{Topic: "orders", Type: "unknown"}, outbox.Message{Topic: "orders", Type: "paid"})

	s, err := sweeper.New(store, broker, sweeper.Config{
		Probe: func(context.Context, string) error { return errors.New("no") }, Observers: observers, Logger: quiet(),
	})
	suite.Check(t, err)
	email, err := guard.New("email", store, guard.Config{Observers: observers, Logger: quiet()})
	suite.Check(t, err)
	answers := make(chan error, 1)
	answers <- errors.New("no")
	close(answers)
	handle := func(ctx context.Context, _ outbox.Message) error {
		return email.Do(ctx, func(context.Context) error { time.Sleep(250 * time.Millisecond); return <-answers })
	}
	c, err := consumer.New(store, broker.Source("orders", "mail"), consumer.Config{
		Name: "mail", Handlers: []consumer.Handler{{Type: "paid", Handle: handle, Calls: []*guard.Guard{email}}}, Observers: observers, Logger: quiet(),
	})
	suite.Check(t, err)
	suite.Start(t, s.Run)
	suite.Start(t, c.Run)
	time.Sleep(15 * time.Second)
	synctest.Wait()

	elsewhere := breaker.Transition{From: breaker.Closed, To: breaker.Status{Name: breaker.Topic("down"), State: breaker.Open}, Observed: true}
	e.Observer().Transitioned(t.Context(), elsewhere)
}

// series has keys in Prometheus's notation, with their labels in order.
type series map[string]float64

func (got series) want(t *testing.T, want series) {
	t.Helper()
	for key, value := range want {
		if v, ok := got[key]; !ok || v != value {
			t.Errorf("%s is %v (present: %t), want %v", key, v, ok, value)
		}
	}
}
