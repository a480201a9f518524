package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	outfuseprom "github.com/outfuse/outfuse/telemetry/prometheus"
)

func newPrometheus(tb testing.TB) *outfuseprom.Metrics {
	m, err := outfuseprom.New(outfuseprom.Config{Logger: quiet()})
	if err != nil {
		tb.Fatal(err)
	}
	return m
}

func scrapeText(t *testing.T, m *outfuseprom.Metrics) string {
	t.Helper()
	registry, reply := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	suite.Check(t, registry.Register(m))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("the scrape failed: %s", reply.Body)
	}
	return reply.Body.String()
}

func scrape(t *testing.T, m *outfuseprom.Metrics) series {
	t.Helper()
	got := make(series)
	for line := range strings.Lines(scrapeText(t, m)) {
		if space := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			suite.Check(t, err)
			got[strings.TrimPrefix(line[:space], "outfuse_")] = value
		}
	}
	return got
}

func TestPrometheusCountsABadDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newPrometheus(t)
		badDay(t, m)
		scrape(t, m).want(t, series{
			`store_up`: 1, `breakers_up`: 1, `sweepers`: 1,

			`publish_results_total{outcome="confirmed",topic="orders"}`: 2,
			`publish_results_total{outcome="faulted",topic="orders"}`:   0,
			`publish_results_total{outcome="faulted",topic="down"}`:     3,
			`publish_results_total{outcome="refused",topic="fussy"}`:    1,
			`publish_duration_seconds_count{topic="down"}`:              3,
			`publish_lag_seconds_count{topic="orders"}`:                 2,
			`publish_lag_seconds_count{topic="down"}`:                   0,
			`publish_dead_letters_total{topic="fussy"}`:                 1,
			`publish_retries_total{topic="down"}`:                       2,
			`topic_messages{state="dead",topic="fussy"}`:                1,
			`topic_messages{state="pending",topic="down"}`:              1,
			`topic_oldest_seconds{topic="down"}`:                        15,

			`breaker_state{kind="topic",name="down",state="open"}`:             1,
			`breaker_state{kind="dependency",name="email",state="closed"}`:     1,
			`breaker_trips_total{kind="topic",name="down"}`:                    1,
			`breaker_trips_total{kind="topic",name="orders"}`:                  0,
			`breaker_transitions_total{kind="topic",name="down",state="open"}`: 2,
			`probes_total{kind="topic",name="down",outcome="failed"}`:          1,

			`handler_results_total{outcome="failed",subscription="mail"}`:      1,
			`handler_results_total{outcome="succeeded",subscription="mail"}`:   1,
			`handler_retries_total{subscription="mail"}`:                       1,
			`handler_duration_seconds_sum{subscription="mail"}`:                .5,
			`handler_set_aside_total{state="dead",subscription="mail"}`:        0, // its first retry waits in hand
			`handler_set_aside_total{state="quarantined",subscription="mail"}`: 1,
			`subscription_messages{state="quarantined",subscription="mail"}`:   1,
			`dependency_calls_total{dependency="email",outcome="failed"}`:      1,
			`dependency_calls_total{dependency="email",outcome="succeeded"}`:   1,
		})
	})
}

func TestAScheduledMessagesLagCountsFromItsRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store := newPrometheus(t), memory.NewStore(memory.Config{})
		add(t.Context(), t, store, outbox.Message{Topic: "plain"},
			outbox.Message{Topic: "due unseen", DeliverAt: time.Now().Add(50 * time.Second)},
			outbox.Message{Topic: "shelved", DeliverAt: time.Now().Add(2 * time.Minute)})
		time.Sleep(time.Minute)
		s, err := sweeper.New(store, new(memory.Broker), sweeper.Config{Observers: []observe.Observer{m.Observer()}, Logger: quiet()})
		suite.Check(t, err)
		suite.Start(t, s.Run)
		time.Sleep(2 * time.Minute)
		scrape(t, m).want(t, series{
			`publish_lag_seconds_sum{topic="plain"}`: 60, `publish_lag_seconds_sum{topic="due unseen"}`: 10,
			`publish_lag_seconds_bucket{topic="shelved",le="1"}`: 1,
		})
	})
}

func TestOneFailingTopicAmong5000HasItsOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store, broker := newPrometheus(t), memory.NewStore(memory.Config{}), new(memory.Broker)
		m.Watch(newAdmin(t, store))
		for i := range 5000 {
			add(t.Context(), t, store, outbox.Message{Topic: fmt.Sprint("customer-", i)})
		}
		drain(t, store, broker, m.Observer())
		broker.Intercept("down", func(context.Context, outbox.Entry) outbox.Result {
			return outbox.Result{Outcome: outbox.Faulted, Err: errors.New("no")}
		})
		add(t.Context(), t, store, outbox.Message{Topic: "down"})
		drain(t, store, broker, m.Observer())

		got := scrape(t, m)
		got.want(t, series{
			`publish_results_total{outcome="confirmed",topic="(other)"}`: 4900,
			`publish_results_total{outcome="faulted",topic="down"}`:      3,
			`breaker_state{kind="topic",name="down",state="open"}`:       1,
			`breaker_trips_total{kind="topic",name="down"}`:              1,
		})
		if t.Logf("%d series", len(got)); len(got) > 7000 {
			t.Error("that is too many")
		}
	})
}

func TestAnIdleNamesSeriesGoButNotItsNamesakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store := newPrometheus(t), memory.NewStore(memory.Config{})
		add(t.Context(), t, store, outbox.Message{Topic: "email"})
		drain(t, store, new(memory.Broker), m.Observer())
		for range 2 {
			m.Observer().Called(t.Context(), observe.Call{Dependency: "email"})
			scrape(t, m)
			time.Sleep(time.Hour)
		}
		m.Observer().Called(t.Context(), observe.Call{Dependency: "email"})
		scrape(t, m).want(t, series{`breaker_trips_total{kind="dependency",name="email"}`: 0})
		if text := scrapeText(t, m); strings.Contains(text, "topic") {
			t.Errorf("the topic is still in:\n%s", text)
		}
	})
}

func TestAScrapeKeepsItsCountersWhileTheStoreIsDown(t *testing.T) {
	m, store := newPrometheus(t), memory.NewStore(memory.Config{})
	add(t.Context(), t, store, outbox.Message{Topic: "orders"})
	drain(t, store, new(memory.Broker), m.Observer())
	m.Watch(newAdmin(t, downStore{store}))
	scrape(t, m).want(t, series{`store_up`: 0, `publish_results_total{outcome="confirmed",topic="orders"}`: 1})
}

type downStore struct{ outbox.Store }

func (downStore) Topics(context.Context, outbox.TopicsQuery) ([]string, error) {
	return nil, errors.New("connection refused")
}

func TestHostileNamesStayText(t *testing.T) {
	m, store := newPrometheus(t), memory.NewStore(memory.Config{})
	m.Watch(newAdmin(t, store))
	for _, topic := range []string{`<b>a"} 1 \`, "\x1b[2J\r\noutfuse_forged 1", "(other)"} {
		add(t.Context(), t, store, outbox.Message{Topic: topic})
	}
	drain(t, store, new(memory.Broker), m.Observer())
	m.Observer().Called(t.Context(), observe.Call{Dependency: "\xff"})

	scrape(t, m).want(t, series{
		`publish_lag_seconds_count{topic="<b>a\"} 1 \\"}`:                       1,
		`publish_lag_seconds_count{topic="\"\\x1b[2J\\r\\noutfuse_forged 1\""}`: 1,
		`topic_oldest_seconds{topic="\"\\x1b[2J\\r\\noutfuse_forged 1\""}`:      0,
		`publish_lag_seconds_count{topic="\"(other)\""}`:                        1,
		`dependency_calls_total{dependency="\"\\xff\"",outcome="succeeded"}`:    1,
	})
	text := scrapeText(t, m)
	if strings.ContainsAny(text, "\x1b\r") {
		t.Errorf("there is a control character in %q", text)
	}
	servers.Promtool(t, text, "check", "metrics")
}
