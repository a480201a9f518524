package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

type fixture struct {
	*admin.Admin
	t     *testing.T
	store *memory.Store
	log   strings.Builder
}

func virtually(t *testing.T, cfg admin.Config, test func(context.Context, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, store: memory.NewStore(memory.Config{})}
		cfg.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
		var err error
		f.Admin, err = admin.New(f.store, cfg)
		f.ok(err)
		test(t.Context(), f)
	})
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) add(messages ...outbox.Message) {
	f.t.Helper()
	tx := f.store.Begin()
	_, err := f.store.Add(f.t.Context(), tx, messages...)
	f.ok(errors.Join(err, tx.Commit()))
}

func (f *fixture) shelve(topic, id string, label outbox.Label) {
	f.t.Helper()
	label.ShelvedAt = time.Now()
	f.ok(f.store.PutShelved(f.t.Context(), outbox.Shelved{
		Slot: outbox.Slot{ShelfID: outbox.NewID()}, Label: label, Message: outbox.Message{Topic: topic, ID: id, Body: []byte("body of " + id)},
	}))
}

func (f *fixture) backlog() outbox.Backlog {
	f.t.Helper()
	backlog, err := f.Backlog(f.t.Context(), "t")
	f.ok(err)
	return backlog
}

func (f *fixture) wantPending(topic string, want ...string) {
	f.t.Helper()
	page, err := f.store.Head(f.t.Context(), outbox.HeadQuery{Topic: topic, Limit: 10_000, MaxBytes: 1 << 30})
	f.ok(err)
	var got []string
	for _, e := range page.Entries {
		got = append(got, e.ID)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("pending on %s: %q, want %q", topic, got, want)
	}
}

func (f *fixture) wantListed(filter admin.Filter, want ...string) {
	f.t.Helper()
	var got []string
	for m, err := range f.List(f.t.Context(), filter) {
		f.ok(err)
		got = append(got, m.ID)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("List(%+v) = %q, want %q", filter, got, want)
	}
}

func (f *fixture) wantCount(want int) func(int, error) {
	return func(got int, err error) {
		f.t.Helper()
		if f.ok(err); got != want {
			f.t.Errorf("the count is %d, want %d", got, want)
		}
	}
}

func TestStatusAsJSON(t *testing.T) {
	virtually(t, admin.Config{CountLimit: 3}, func(ctx context.Context, f *fixture) {
		want := func(want string) {
			f.t.Helper()
			status, err := f.Status(ctx)
			f.ok(err)
			got, err := json.Marshal(status)
			if f.ok(err); string(got) != want {
				f.t.Errorf("got  %s\nwant %s", got, want)
			}
		}
		want(`{"topics":[],"dependencies":[],"subscriptions":[],"sweepers":[]}`)

		since := time.Now().Format(time.RFC3339)
		f.add(slices.Repeat([]outbox.Message{{Topic: "a"}}, 5)...)
		f.shelve("b", "1", outbox.Label{State: outbox.Dead})
		f.shelve("b", "2", outbox.Label{State: outbox.Scheduled})
		f.shelve("b", "3", outbox.Label{State: outbox.Dispatched})
		f.ok(f.Hold(ctx, breaker.Topic("c"), "moving house"))
		f.ok(f.Trip(ctx, breaker.Dependency("email"), ""))
		time.Sleep(1500 * time.Millisecond)
		want(`{"topics":[` +
			`{"topic":"a","pending":3,"oldest_seconds":1.5,"scheduled":0,"dead":0,"pending_capped":true,"breaker":"closed"},` +
			`{"topic":"b","pending":0,"oldest_seconds":0,"scheduled":1,"dead":1,"breaker":"closed"},` +
			`{"topic":"c","pending":0,"oldest_seconds":0,"scheduled":0,"dead":0,"breaker":"held","since":"` + since + `","last_error":"moving house"}` +
			`],"dependencies":[{"dependency":"email","breaker":"open","since":"` + since + `","trips":1,"last_error":"tripped by an operator"}],"subscriptions":[],"sweepers":[]}`)
		if !strings.Contains(f.log.String(), "action=hold by=\"an operator\" topic=c") {
			f.t.Errorf("the log is %s", &f.log)
		}
	})
}

func TestImpossibleNamesAreRefused(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		for name, problem := range map[string]string{"": "is empty", "a\x00": "not UTF-8", strings.Repeat("x", 256): "over the limit"} {
			_, purgeErr := f.Backlog(ctx, name)
			_, skipErr := f.Skip(ctx, outbox.Ref{Topic: name, Key: "k"})
			for _, err := range []error{f.Hold(ctx, breaker.Topic(name), ""), purgeErr, skipErr} {
				if err == nil || !strings.Contains(err.Error(), problem) {
					f.t.Errorf("for %.10q: got %v, want %q", name, err, problem)
				}
			}
		}
	})
}

func TestSkip(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.add(
			outbox.Message{Topic: "t", Key: "a", ID: "1"}, outbox.Message{Topic: "t", Key: "b", ID: "2", Body: make([]byte, 5<<20)},
			outbox.Message{Topic: "t", Key: "b", ID: "3"}, outbox.Message{Topic: "t", ID: "4"},
		)
		if ref, err := f.Skip(ctx, outbox.Ref{Topic: "t", Key: "b"}); err != nil || ref.ID != "2" {
			f.t.Errorf("Skip returned %v, %v", ref, err)
		}
		_, err := f.Skip(ctx, outbox.Ref{Topic: "t", ID: "4"})
		f.ok(err)
		if _, err := f.Skip(ctx, outbox.Ref{Topic: "t", Key: "c"}); !errors.Is(err, outbox.ErrNotFound) {
			f.t.Errorf("for an unknown key, got %v", err)
		}
		if _, err := f.Skip(ctx, outbox.Ref{Topic: "t"}); err == nil {
			f.t.Error("it skipped without a key or an id")
		}
		f.wantPending("t", "1", "3")
		f.wantListed(admin.Filter{Reason: outbox.ReasonSkipped}, "2", "4")
	})
}

func TestPurgeRemovesOnlyTheBacklogThatWasThere(t *testing.T) {
	virtually(t, admin.Config{CountLimit: 10}, func(ctx context.Context, f *fixture) {
		f.add(slices.Repeat([]outbox.Message{{Topic: "t"}}, 2500)...)
		f.add(outbox.Message{Topic: "other", ID: "safe"})
		f.wantCount(2500)(f.Purge(ctx, f.backlog(), admin.PurgeOptions{Progress: func(done, total int) {
			f.add(outbox.Message{Topic: "t", ID: fmt.Sprint(done, "/", total)})
		}}))
		f.wantPending("t", "1000/2500", "2000/2500", "2500/2500")
		f.wantPending("other", "safe")
	})
}

func TestPurgeDoesNotMakeUpItsCountWithNewMessages(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.add(slices.Repeat([]outbox.Message{{Topic: "t"}}, 1500)...)
		f.wantCount(1000)(f.Purge(ctx, f.backlog(), admin.PurgeOptions{Progress: func(int, int) {
			f.wantCount(500)(f.Purge(ctx, f.backlog(), admin.PurgeOptions{})) // as a sweeper would empty it
			f.add(outbox.Message{Topic: "t", ID: "new"})
		}}))
		f.wantPending("t", "new")
	})
}

func TestSkipAndPurgeSpareScheduledMessagesThatNoSweeperHasSeen(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		later := time.Now().Add(time.Hour)
		f.add(outbox.Message{Topic: "t", Key: "k", ID: "1", DeliverAt: later}, outbox.Message{Topic: "t", Key: "k", ID: "2"})
		f.add(outbox.Message{Topic: "t", ID: "3", DeliverAt: later}, outbox.Message{Topic: "t", ID: "4"})
		_, err := f.Skip(ctx, outbox.Ref{Topic: "t", Key: "k"})
		f.ok(err)
		f.wantCount(1)(f.Purge(ctx, f.backlog(), admin.PurgeOptions{}))
		f.wantListed(admin.Filter{}, "2")
		f.wantListed(admin.Filter{States: []outbox.State{outbox.Scheduled}}, "1", "3")
	})
}

func TestAPinnedFilterSparesWhatDiesLater(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		nothing, _, err := f.Pin(ctx, admin.Filter{})
		f.ok(err)
		f.shelve("t", "agreed", outbox.Label{State: outbox.Dead})
		agreed, n, err := f.Pin(ctx, admin.Filter{})
		f.wantCount(1)(n, err)
		f.wantCount(1)(f.Replay(ctx, admin.Filter{}, admin.ReplayOptions{}))
		f.shelve("t", "new", outbox.Label{State: outbox.Dead})
		f.wantCount(0)(f.Drop(ctx, agreed, admin.DropOptions{}))
		f.wantCount(0)(f.Drop(ctx, nothing, admin.DropOptions{}))
	})
}

func TestFiltersSelectWhatIsListedAndDropped(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.shelve("a", "1", outbox.Label{State: outbox.Dead, Reason: outbox.ReasonRefused})
		time.Sleep(time.Hour)
		f.shelve("b", "2", outbox.Label{State: outbox.Dead})
		f.shelve("a", "3", outbox.Label{State: outbox.Quarantined, Subscription: "billing"})
		f.shelve("a", "4", outbox.Label{State: outbox.Dispatched})

		f.wantListed(admin.Filter{}, "1", "2", "3")
		f.wantListed(admin.Filter{Limit: 2}, "1", "2")
		f.wantListed(admin.Filter{Topic: "a"}, "1", "3")
		f.wantListed(admin.Filter{ID: "2"}, "2")
		f.wantListed(admin.Filter{Subscription: "billing"}, "3")
		f.wantListed(admin.Filter{Reason: outbox.ReasonRefused}, "1")
		f.wantListed(admin.Filter{Since: time.Now()}, "2", "3")
		for m := range f.List(ctx, admin.Filter{ID: "2"}) {
			f.wantListed(admin.Filter{After: m.ShelfID}, "3")
			if whole, err := f.Show(ctx, m.ShelfID); err != nil || string(whole.Body) != "body of 2" {
				f.t.Errorf("Show returned %+v, %v", whole, err)
			}
		}
		if _, err := f.Show(ctx, ""); !errors.Is(err, outbox.ErrNotFound) {
			f.t.Errorf("for no shelf id, got %v", err)
		}

		if n, err := f.Drop(ctx, admin.Filter{ID: ""}, admin.DropOptions{}); n != 0 || err == nil {
			t.Errorf("an empty filter dropped %d, with error %v", n, err)
		}
		f.wantCount(2)(f.Drop(ctx, admin.Filter{Topic: "a"}, admin.DropOptions{}))
		f.wantCount(0)(f.Drop(ctx, admin.Filter{Topic: "a"}, admin.DropOptions{}))
		f.wantListed(admin.Filter{States: []outbox.State{outbox.Dead, outbox.Quarantined, outbox.Dispatched}}, "2", "4")
	})
}

func TestReplayKeepsOrderAndRateAndEndsThoughMessagesDieAgain(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		var ids []string
		for i := range 100 {
			ids = append(ids, fmt.Sprint(i))
			f.shelve("t", ids[i], outbox.Label{State: outbox.Dead})
		}
		began := time.Now()
		f.wantCount(100)(f.Replay(ctx, admin.Filter{}, admin.ReplayOptions{Rate: 10, Progress: func(int, int) {
			f.shelve("t", "again", outbox.Label{State: outbox.Dead})
		}}))
		f.wantPending("t", ids...)
		if took := time.Since(began); took != 9900*time.Millisecond {
			f.t.Errorf("it took %s", took)
		}
	})
}

func TestAConsumersMessageIsReplayedToThatConsumerAlone(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.shelve("t", "1", outbox.Label{State: outbox.Quarantined, Subscription: "billing", Attempts: 3})
		f.wantCount(1)(f.Replay(ctx, admin.Filter{}, admin.ReplayOptions{}))
		f.wantPending("t")
		due, err := f.store.ListShelved(ctx, outbox.ShelfQuery{States: []outbox.State{outbox.Dead}, DueBy: time.Now(), Limit: 1})
		if f.ok(err); len(due) != 1 || due[0].Subscription != "billing" || due[0].Attempts != 0 {
			f.t.Errorf("due: %+v", due)
		}
	})
}

// unsafeStore lists its topics as a store on an unsafe database does.
type unsafeStore struct {
	*memory.Store
	risks outbox.Risk
}

func (s unsafeStore) Topics(ctx context.Context, q outbox.TopicsQuery) ([]string, error) {
	topics, _ := s.Store.Topics(ctx, q)
	return topics, &outbox.UnsafeError{Risks: s.risks, Reason: "run migrate"}
}

func TestAnUnsafeDatabaseIsShownUnlessItHidesRows(t *testing.T) {
	for risks, want := range map[outbox.Risk]admin.Condition{outbox.RiskOrder: admin.Degraded, outbox.RiskHidden: admin.Down} {
		virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
			f.add(outbox.Message{Topic: "t"})
			a, err := admin.New(unsafeStore{f.store, risks}, admin.Config{})
			f.ok(err)
			if health := a.Health(ctx); health.Status != want || !strings.Contains(fmt.Sprint(health.Problems), "run migrate") {
				t.Errorf("got %+v, want %s", health, want)
			}
			if status, err := a.Status(ctx); (err == nil && len(status.Topics) == 1) != (want == admin.Degraded) {
				t.Errorf("with health %s, the status is %+v (%v)", want, status, err)
			}
		})
	}
}
