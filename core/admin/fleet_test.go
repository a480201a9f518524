package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func (f *fixture) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); f.ok(<-done) })
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) sweeper(to outbox.Publisher) *sweeper.Sweeper {
	s, err := sweeper.New(f.store, to, sweeper.Config{Logger: quiet()})
	f.ok(err)
	return s
}

// consumer reads the topic "orders", and calls the dependency "email".
func (f *fixture) consumer(b *memory.Broker, call func(context.Context) error) (*consumer.Consumer, *guard.Guard) {
	email, err := guard.New("email", f.store, guard.Config{Logger: quiet()})
	f.ok(err)
	c, err := consumer.New(f.store, b.Source("orders", "receipts"), consumer.Config{
		Name: "receipts", Logger: quiet(),
		Handlers: []consumer.Handler{{Calls: []*guard.Guard{email}, Handle: func(ctx context.Context, _ outbox.Message) error { return email.Do(ctx, call) }}},
	})
	f.ok(err)
	return c, email
}

func outage(context.Context, outbox.Entry) outbox.Result {
	return outbox.Result{Outcome: outbox.Faulted, Err: errors.New("HTTP 503")}
}

func messages(topic string, n int) []outbox.Message {
	return slices.Repeat([]outbox.Message{{Topic: topic}}, n)
}

func TestHealth(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		b := new(memory.Broker)
		s := f.sweeper(b)
		c, _ := f.consumer(b, func(context.Context) error { return errors.New("refused") })
		within, err := admin.New(f.store, admin.Config{Sweeper: s, Consumers: []*consumer.Consumer{c}})
		f.ok(err)
		want := func(of *admin.Admin, want admin.Health) {
			f.t.Helper()
			time.Sleep(5 * time.Second)
			if got := of.Health(ctx); !reflect.DeepEqual(got, want) {
				f.t.Errorf("got %+v, want %+v", got, want)
			}
		}
		want(f.Admin, admin.Health{Status: admin.OK})
		f.add(messages("audit", 1)...)
		want(f.Admin, admin.Health{Status: admin.Degraded, Problems: []string{"messages are waiting, and no sweeper is running"}})
		want(within, admin.Health{Status: admin.Down, Problems: []string{"the sweeper is not running", `the consumer of "receipts" is not running`}})

		stop := f.start(s.Run)
		f.start(c.Run)
		time.Sleep(time.Hour)
		want(within, admin.Health{Status: admin.OK})

		b.Intercept("payments", outage)
		b.Intercept("shipping", func(_ context.Context, e outbox.Entry) outbox.Result {
			if e.Key == "bad" {
				return outbox.Result{Outcome: outbox.Ambiguous}
			}
			return outbox.Result{Outcome: outbox.Confirmed}
		})
		f.add(slices.Concat(messages("payments", 2), messages("orders", 9), messages("shipping", 1), []outbox.Message{{Topic: "shipping", Key: "bad"}})...)
		degraded := admin.Health{
			Status: admin.Degraded, TrippedTopics: []string{"payments"}, OpenDependencies: []string{"email"}, BlockedTopics: []string{"shipping"},
		}
		want(within, degraded)
		want(f.Admin, degraded)
		stop()
		degraded.Status, degraded.Problems = admin.Down, []string{"the sweeper is not running"}
		want(within, degraded)
	})
}

// failingRecords fails writes, or hangs on reads.
type failingRecords struct {
	outbox.Store
	hang bool
}

func (failingRecords) SwapRecord(context.Context, outbox.SwapRequest) error {
	return errors.New("the disk is full")
}

func (s failingRecords) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	if s.hang {
		<-ctx.Done()
	}
	return s.Store.ListRecords(ctx, q)
}

func TestASweeperThatCannotWriteIsDegraded(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		s, err := sweeper.New(failingRecords{Store: f.store}, new(memory.Broker), sweeper.Config{Logger: quiet()})
		f.ok(err)
		within, err := admin.New(f.store, admin.Config{Sweeper: s})
		f.ok(err)
		f.add(messages("t", 1)...)
		f.start(s.Run)
		time.Sleep(time.Hour)
		want := []string{"messages are waiting, and no sweeper is running", "sweeping fails: renew leases: the disk is full"}
		if h := within.Health(ctx); h.Status != admin.Degraded || !slices.Equal(h.Problems, want) {
			f.t.Errorf("got %+v", h)
		}
	})
}

func TestBreakersThatHangDoNotSlowHealthAndAFailedOrderIsLogged(t *testing.T) {
	set, err := breaker.New(breaker.Config{Store: failingRecords{Store: memory.NewStore(memory.Config{}), hang: true}})
	if err != nil {
		t.Fatal(err)
	}
	virtually(t, admin.Config{Breakers: set}, func(ctx context.Context, f *fixture) {
		var h admin.Health
		for range 20 {
			began := time.Now()
			if h = f.Health(ctx); time.Since(began) > 300*time.Millisecond {
				f.t.Errorf("it took %s", time.Since(began))
			}
		}
		if h.Status != admin.Degraded || len(h.Problems) != 1 {
			f.t.Errorf("got %+v", h)
		}
		f.serve(admin.HandlerConfig{Token: "right"}).want(503, "disk is full", `POST /api/hold {"name":"t","reason":"why"}`, bearer)
		f.wantLogged(`topic=t reason=why error="hold \"t\": the disk is full"`)
	})
}

func TestAPinSparesWhatIsQuarantinedLater(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		for range 3 {
			f.shelve("t", "retrying", outbox.Label{Subscription: "mail", State: outbox.Dead})
		}
		f.shelve("t", "counted", outbox.Label{Subscription: "mail", State: outbox.Quarantined})
		pinned, _, err := f.Pin(ctx, admin.Filter{States: []outbox.State{outbox.Quarantined}})
		f.ok(err)
		time.Sleep(time.Second)
		for m := range f.List(ctx, admin.Filter{ID: "retrying"}) {
			m.State, m.ShelvedAt = outbox.Quarantined, time.Now()
			f.ok(f.store.Relabel(ctx, outbox.RelabelRequest{Slot: m.Slot, Label: m.Label}))
		}
		f.wantCount(1)(f.Drop(ctx, pinned, admin.DropOptions{}))
		f.wantListed(admin.Filter{}, "retrying", "retrying", "retrying")
	})
}

// stuck is a publisher that never says whether it takes a topic.
type stuck struct {
	outbox.Publisher
	freed chan struct{}
}

func (s stuck) Route(string) (outbox.Route, bool) {
	<-s.freed
	return outbox.Route{}, false
}

func TestASweeperThatIsStuckIsDown(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		publisher := stuck{freed: make(chan struct{})}
		defer close(publisher.freed)
		s := f.sweeper(publisher)
		within, err := admin.New(f.store, admin.Config{Sweeper: s})
		f.ok(err)
		f.add(messages("t", 1)...)
		f.start(s.Run)
		time.Sleep(3 * time.Minute)
		if h := within.Health(ctx); h.Status != admin.Down || !slices.Equal(h.Problems, []string{"the sweeper has been stuck for 3m0s"}) {
			f.t.Errorf("got %+v", h)
		}
	})
}

func TestAHoldReachesEveryProcessWithinTwoSweeps(t *testing.T) {
	for offset := time.Millisecond; offset < time.Second; offset += 199 * time.Millisecond {
		virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
			b := new(memory.Broker)
			var states []func() breaker.Status
			for range 3 {
				s := f.sweeper(b)
				c, email := f.consumer(b, func(context.Context) error { return nil })
				f.start(s.Run)
				f.start(c.Run)
				states = append(states, email.Status, func() breaker.Status { return s.Breakers().Status(breaker.Topic("orders")) })
				time.Sleep(333 * time.Millisecond)
			}
			f.add(messages("orders", 1)...)
			time.Sleep(offset)
			api := f.serve(admin.HandlerConfig{Token: "right"})
			api.want(200, "held", `POST /api/hold {"name":"orders"}`, bearer)
			api.want(200, "held", `POST /api/hold {"kind":"dependency","name":"email"}`, bearer)
			time.Sleep(2 * time.Second)
			for _, state := range states {
				if s := state(); s.State != breaker.Held {
					f.t.Errorf("a process has %+v", s)
				}
			}
			f.add(messages("orders", 1)...)
			if time.Sleep(time.Minute); len(b.Messages("orders")) != 1 {
				f.t.Errorf("%d were sent, want only the one before the hold", len(b.Messages("orders")))
			}
		})
	}
}

func TestTransitionsOfAllProcessesAreListedOnceEach(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		b := new(memory.Broker)
		// Without the delay, a second report of the hold would have the same time, and pass for the first.
		slowly := breaker.Hooks{OnHold: func(context.Context, breaker.Transition) { time.Sleep(time.Millisecond) }}
		s, err := sweeper.New(f.store, b, sweeper.Config{Breaker: breaker.Config{Hooks: slowly}, Logger: quiet()})
		f.ok(err)
		stops := []func(){f.start(s.Run), f.start(f.sweeper(b).Run)}
		b.Intercept("t", outage)
		f.add(messages("t", 2)...)
		time.Sleep(time.Hour)
		b.Intercept("t", nil)
		time.Sleep(time.Minute)

		within, err := admin.New(f.store, admin.Config{Sweeper: s, Logger: quiet()})
		f.ok(err)
		f.ok(within.Hold(admin.WithOperator(ctx, "on-call"), breaker.Topic("t"), "a drill"))
		time.Sleep(time.Millisecond)
		f.ok(f.Reset(ctx, breaker.Topic("t")))
		f.ok(f.Reset(ctx, breaker.Topic("t")))
		b.Intercept("u", outage)
		f.add(messages("u", 2)...)
		time.Sleep(2 * time.Second) // too soon for a report, but for the last one
		for _, stop := range stops {
			stop()
		}

		transitions, err := f.Transitions(ctx)
		f.ok(err)
		var got []string
		for _, t := range transitions {
			got = append(got, strings.TrimSpace(fmt.Sprintln(t.Name, t.From, t.To, t.Cause, t.By)))
		}
		if want := []string{
			"u closed open HTTP 503", "t held closed  an operator", "t closed held a drill on-call",
			"t half-open closed", "t open half-open HTTP 503", "t half-open open HTTP 503", "t closed open HTTP 503",
		}; !slices.Equal(got, want) {
			f.t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func TestTrafficIsSummedOverProcessesAndThenForgotten(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		b, api := new(memory.Broker), f.serve(admin.HandlerConfig{Token: "right"})
		want := func(want ...string) {
			f.t.Helper()
			var reply struct {
				Lines []struct {
					Name              string
					Succeeded, Failed []int
					LastError         string `json:"last_error"`
				}
			}
			f.ok(json.NewDecoder(api.do("GET /api/traffic", bearer).Body).Decode(&reply))
			var got []string
			for _, l := range reply.Lines {
				got = append(got, strings.TrimSpace(fmt.Sprintln(l.Name, l.Succeeded[57:], l.Failed[57:], l.LastError)))
			}
			if !slices.Equal(got, want) {
				f.t.Errorf("got  %q\nwant %q", got, want)
			}
		}
		var stops []func()
		for range 2 {
			c, _ := f.consumer(b, func(context.Context) error { time.Sleep(time.Millisecond); return nil })
			stops = append(stops, f.start(c.Run))
			f.start(f.sweeper(b).Run)
		}
		b.Intercept("payments", outage)
		f.add(messages("orders", 700)...)
		time.Sleep(11 * time.Second)
		f.add(slices.Concat(messages("orders", 3), messages("payments", 2))...)
		time.Sleep(6 * time.Second)
		want("email [700 0 3] [0 0 0]", "receipts [700 0 3] [0 0 0]", "orders [700 0 3] [0 0 0]", "payments [0 0 0] [0 0 6] HTTP 503")

		b.Intercept("payments", nil)
		time.Sleep(10 * time.Minute)
		want("email [0 0 0] [0 0 0]", "receipts [0 0 0] [0 0 0]")
		api.want(200, `"topics":[],"dependencies":[{"dependency":"email","breaker":"closed"}]`, "GET /api/status")

		for _, stop := range stops {
			stop()
		}
		time.Sleep(10 * time.Minute)
		want()
		f.add(messages("orders", 1)...)
		time.Sleep(10 * time.Minute)
		if left, err := f.store.ListRecords(ctx, outbox.RecordsQuery{Prefix: "traffic/"}); len(left) > 0 || err != nil {
			f.t.Errorf("%d reports are left (%v)", len(left), err)
		}
	})
}

func TestAFailingTopicIsReportedAmongThousands(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		b := new(memory.Broker)
		for i := range 2000 {
			f.add(messages(fmt.Sprint("customer-", i), 2)...)
		}
		// JSON needs six bytes for each of these, and the records must fit all the same.
		for i := range 70 {
			name := fmt.Sprint(strings.Repeat("<", 250), i)
			f.ok(f.Hold(admin.WithOperator(ctx, strings.Repeat("<", 999)), breaker.Subscription(name), strings.Repeat("<", 999)))
		}
		b.Intercept("zzz", outage)
		f.add(messages("zzz", 2)...)
		f.start(f.sweeper(b).Run)
		time.Sleep(7 * time.Second)
		f.serve(admin.HandlerConfig{}).want(200, `"name":"zzz"`, "GET /api/traffic")
		reports, err := f.store.ListRecords(ctx, outbox.RecordsQuery{Prefix: "traffic/"})
		if f.ok(err); len(reports[0].Value) > 66<<10 {
			f.t.Errorf("the report has %d bytes", len(reports[0].Value))
		}
		if transitions, err := f.Transitions(ctx); len(transitions) != 64 || transitions[0].Name != "zzz" || err != nil {
			f.t.Errorf("there are %d transitions (%v)", len(transitions), err)
		}
	})
}

type dearStore struct{ outbox.Store }

func (dearStore) CountLimit() int { return 30 }

func TestAStoreCanAskForLessCounting(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.add(messages("t", 50)...)
		for given, want := range map[int]int{0: 30, 40: 40} {
			var err error
			f.Admin, err = admin.New(dearStore{f.store}, admin.Config{CountLimit: given})
			f.ok(err)
			f.serve(admin.HandlerConfig{}).want(200, fmt.Sprintf(`"pending":%d,`, want), "GET /api/status")
		}
	})
}

func TestTopicsShareTheLimitOnCounting(t *testing.T) {
	virtually(t, admin.Config{CountLimit: 1000}, func(ctx context.Context, f *fixture) {
		f.add(slices.Concat(messages("a", 10), messages("b", 400), messages("c", 5000))...)
		want := func(want string) {
			f.t.Helper()
			status, err := f.Status(ctx)
			f.ok(err)
			var got []string
			for _, t := range status.Topics[:3] {
				got = append(got, fmt.Sprint(t.Pending, t.PendingCapped))
			}
			if strings.Join(got, ", ") != want {
				f.t.Errorf("got %q, want %q", got, want)
			}
		}
		want("10 false, 400 false, 495 true")
		for i := range 200 {
			f.add(messages(fmt.Sprint("d", i), 30)...)
		}
		want("10 false, 20 true, 20 true")
	})
}
