package telemetrykit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/telemetrykit"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// store can be made to fail, or to hang, when a status begins or reads its records.
type store struct {
	*memory.Store
	onTopics, onRecords func() error
}

func newStore() *store {
	pass := func() error { return nil }
	return &store{Store: memory.NewStore(memory.Config{}), onTopics: pass, onRecords: pass}
}

func (s *store) Topics(ctx context.Context, q outbox.TopicsQuery) ([]string, error) {
	if err := s.onTopics(); err != nil {
		return nil, err
	}
	return s.Store.Topics(ctx, q)
}

func (s *store) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	if err := s.onRecords(); err != nil {
		return nil, err
	}
	return s.Store.ListRecords(ctx, q)
}

// rig is a kit with room for two names, whose lines are their labels.
type rig struct {
	*telemetrykit.Kit[string]
	t                   *testing.T
	store, breakerStore *store
	breakers            *breaker.Set
	retired             []string
	log                 strings.Builder
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, store: newStore(), breakerStore: newStore()}
	var err error
	r.Kit, err = telemetrykit.New(telemetrykit.Config[string]{
		MaxNames: 2, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		Open:   func(n breaker.Name) string { return n.Name },
		Retire: func(n breaker.Name) { r.retired = append(r.retired, n.Name) },
	})
	check(t, err)
	r.breakers, err = breaker.New(breaker.Config{Store: r.breakerStore, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	a, err := admin.New(r.store, admin.Config{Breakers: r.breakers, CountLimit: 50})
	check(t, err)
	r.Watch(a)
	return r
}

func (r *rig) add(n int, topics ...string) {
	tx := r.store.Begin()
	for _, topic := range topics {
		for range n {
			_, err := r.store.Add(r.t.Context(), tx, outbox.Message{Topic: topic})
			check(r.t, err)
		}
	}
	check(r.t, tx.Commit())
}

// Line reports a send or a probe, and returns the line that it went to.
func (r *rig) Line(name breaker.Name, failing bool) (line string) {
	o := r.Observer(telemetrykit.Recorder[string]{
		Sent:   func(_ context.Context, l string, _ observe.Send, _ telemetrykit.Outcomes) { line = l },
		Probed: func(_ context.Context, l string, _ observe.Outcome) { line = l },
	})
	result := outbox.Result{Outcome: outbox.Confirmed}
	if failing {
		result = outbox.Result{Outcome: outbox.Faulted, Err: errors.New("down")}
	}
	if name.Kind == breaker.KindTopic {
		o.Sent(r.t.Context(), observe.Send{Batch: outbox.Batch{Topic: name.Name}, Results: []outbox.Result{result}})
	} else {
		o.Probed(r.t.Context(), observe.Probe{Name: name, Err: result.Err})
	}
	return line
}

func (r *rig) wantLine(name breaker.Name, failing bool, want string) {
	r.t.Helper()
	if got := r.Line(name, failing); got != want {
		r.t.Errorf("%s has the line %q, want %q", name, got, want)
	}
}

// gauges has keys such as "topic.messages orders pending".
type gauges map[string]float64

const absent = -1

func (r *rig) want(want gauges) (got gauges) {
	r.t.Helper()
	got, described := make(gauges), telemetrykit.Gauges()
	for _, s := range r.Read() {
		key := strings.Join(append([]string{strings.TrimPrefix(string(s.Gauge), "outfuse.")}, s.Labels...), " ")
		if _, twice := got[key]; twice || len(s.Labels) != len(described[s.Gauge].Labels) {
			r.t.Errorf("%s comes twice, or with the wrong labels", key)
		}
		got[key] = s.Value
	}
	for key, value := range want {
		if v, ok := got[key]; ok && v != value || !ok && value != absent {
			r.t.Errorf("%s is %v (present: %t), want %v", key, v, ok, value)
		}
	}
	return got
}

func numbered(n int) (topics []string) {
	for i := range n {
		topics = append(topics, fmt.Sprintf("t%04d", i))
	}
	return topics
}
