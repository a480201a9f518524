package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	outfuseprom "github.com/outfuse/outfuse/telemetry/prometheus"
)

// private starts every text that only those with the token may see.
const private = "PRIVATE"

// plant puts private text in each place where a running outbox keeps some, and returns a shelf id.
func (s *site) plant() (shelfID string) {
	message := func(topic string) outbox.Message {
		return outbox.Message{
			Topic: topic, Key: private + "-key", ID: private + "-id", Type: private + "-type", ContentType: private + "/content",
			Headers: map[string]string{private + "-name": private + "-header"}, Body: []byte(private + "-body"),
		}
	}
	s.fail("payments", "", outbox.Faulted, private+"-outage")
	s.fail("shipping", private+"-key", outbox.Ambiguous, private+"-blocker")
	s.add(message("payments"), outbox.Message{Topic: "payments"}, message("shipping"), outbox.Message{Topic: "shipping", Key: "fine"})
	for _, suffix := range []string{"-shelf-1", "-shelf-2"} {
		shelfID = private + suffix
		suite.Check(s.t, s.store.PutShelved(s.t.Context(), outbox.Shelved{
			Slot: outbox.Slot{ShelfID: shelfID}, Message: message("orders"),
			Label: outbox.Label{State: outbox.Dead, Reason: outbox.ReasonRefused, LastError: private + "-refusal", ShelvedAt: time.Now()},
		}))
	}
	suite.Check(s.t, s.store.PutShelved(s.t.Context(), outbox.Shelved{
		Slot: outbox.Slot{ShelfID: private + "-shelf-3"}, Message: message(private + "-topic"),
		Label: outbox.Label{
			Subscription: "billing", State: outbox.Quarantined, LastError: private + "-handler", ShelvedAt: time.Now(), Chain: strings.Repeat("a", 32),
		},
	}))
	asOperator := admin.WithOperator(s.t.Context(), private+"-operator")
	for _, name := range []breaker.Name{breaker.Topic("audit"), breaker.Dependency("smtp"), breaker.Subscription("billing")} {
		suite.Check(s.t, s.admin.Hold(asOperator, name, private+"-reason"))
	}
	s.sweep()
	suite.Eventually(s.t, "payments trips, and shipping is blocked", func() bool {
		return s.topic("payments").Breaker == breaker.Open && len(s.topic("shipping").BlockedKeys) > 0
	})
	return shelfID
}

// failingStore fails its reads, once it is told to, with an error that is private.
type failingStore struct {
	*memory.Store
	fails atomic.Bool
}

func (s *failingStore) unlessFailing(err error) error {
	if s.fails.Load() {
		return errors.New(private + "-store")
	}
	return err
}

func (s *failingStore) Topics(ctx context.Context, q outbox.TopicsQuery) ([]string, error) {
	topics, err := s.Store.Topics(ctx, q)
	return topics, s.unlessFailing(err)
}

func (s *failingStore) ListShelved(ctx context.Context, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	page, err := s.Store.ListShelved(ctx, q)
	return page, s.unlessFailing(err)
}

func (s *failingStore) GetRecord(ctx context.Context, q outbox.RecordQuery) (outbox.Record, error) {
	record, err := s.Store.GetRecord(ctx, q)
	return record, s.unlessFailing(err)
}

func (s *failingStore) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	records, err := s.Store.ListRecords(ctx, q)
	return records, s.unlessFailing(err)
}

// lostBroker is a source that can't be reached.
type lostBroker struct{}

func (lostBroker) Subscribe(context.Context, outbox.SubscribeRequest) (outbox.Subscription, error) {
	return nil, errors.New(private + "-broker")
}

// everyRequest has one or more for each route of the description, with each action as a dry run too.
func (c *contract) everyRequest(shelfID string) (requests [][2]string) {
	for path, item := range c.doc.Paths.Map() {
		for method, operation := range item.Operations() {
			line := method + " " + strings.ReplaceAll(path, "{shelf_id}", shelfID)
			requests = append(requests, [2]string{line, ""})
			if len(operation.Parameters) > 0 {
				requests = append(requests, [2]string{line + "?limit=1", ""})
			}
			if operation.RequestBody != nil {
				requests = append(requests, [2]string{line, `{"topic":"orders","dry_run":true}`})
			}
		}
	}
	return requests
}

func TestWithoutTheTokenNoRouteShowsAKeyAnIDOrAnError(t *testing.T) {
	c := newContract(newSite(t, admin.HandlerConfig{}))
	requests := c.everyRequest(c.plant())

	store, breakers := &failingStore{Store: c.store}, &failingStore{Store: c.store}
	set, err := breaker.New(breaker.Config{Store: breakers, Logger: quiet()})
	suite.Check(t, err)
	stranded, err := consumer.New(c.store, lostBroker{}, consumer.Config{
		Name: "receipts", Logger: quiet(), Handlers: []consumer.Handler{{Handle: func(context.Context, outbox.Message) error { return nil }}},
	})
	suite.Check(t, err)
	suite.Start(t, stranded.Run)
	operator, err := admin.New(store, admin.Config{Breakers: set, Consumers: []*consumer.Consumer{stranded}, Logger: quiet()})
	suite.Check(t, err)
	metrics, err := outfuseprom.New(outfuseprom.Config{Logger: quiet()})
	suite.Check(t, err)
	metrics.Watch(operator)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics)

	// walk returns each reply, with its headers.
	walk := func(serverToken, bearer string) map[string]string {
		handler, err := operator.Handler(admin.HandlerConfig{Token: serverToken, Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})})
		suite.Check(t, err)
		replies := make(map[string]string)
		for _, request := range requests {
			w := httptest.NewRecorder()
			http.StripPrefix(prefix, handler).ServeHTTP(w, c.newRequest(request[0], request[1], bearer))
			replies[request[0]+" "+request[1]] = fmt.Sprint(w.Header(), w.Body)
		}
		return replies
	}
	for _, phase := range []struct {
		failing *failingStore
		// planted is what the token shows on some routes, without which finding nothing would mean nothing.
		planted, public map[string][]string
	}{
		{
			planted: map[string][]string{
				"GET /api/status ": {"-key", "-id", "-outage", "-blocker", "-reason", "-topic", "-handler"}, "GET /api/traffic ": {"-outage"},
				"GET /api/transitions ": {"-outage", "-reason", "-operator"}, "GET /healthz ": {"-broker"},
				"GET /api/dead?limit=1 ":                 {"-key", "-id", "-type", "/content", "-refusal", "-shelf-1"},
				"GET /api/dead/" + private + "-shelf-2 ": {"-body", "-header"}, `POST /api/dead/drop {"topic":"orders","dry_run":true}`: {"-shelf-2"},
			},
			public: map[string][]string{
				"GET /api/status ": {`"payments"`, `"held"`, `"dead":2`, "blocked_keys", "parked_keys"}, "GET /api/dead ": {`"refused"`}, "GET /metrics ": {`"shipping"`},
				"GET /api/traffic ": {"failed_at"}, "GET /api/transitions ": {`"smtp"`}, "GET /healthz ": {"receipts: consuming fails", "blocked_topics"},
			},
		},
		{
			failing: breakers,
			planted: map[string][]string{"GET /api/status ": {"-store"}, "GET /healthz ": {"-store"}, "GET /api/traffic ": {"-store"}, "GET /api/transitions ": {"-store"}},
			public:  map[string][]string{"GET /api/status ": {"breakers_error"}},
		},
		{
			failing: store,
			planted: map[string][]string{"GET /api/status ": {"-store"}, "GET /api/dead ": {"-store"}},
			public:  map[string][]string{"GET /healthz ": {"the store is down"}},
		},
	} {
		if phase.failing != nil {
			phase.failing.fails.Store(true)
		}
		for request, texts := range phase.planted {
			for _, text := range texts {
				suite.Eventually(t, request+"shows "+text, func() bool { return strings.Contains(walk(token, token)[request], private+text) })
			}
		}
		for _, replies := range []map[string]string{walk("", ""), walk("", token), walk(token, ""), walk(token, "wrong")} {
			for _, request := range slices.Sorted(maps.Keys(replies)) {
				if strings.Contains(replies[request], private) {
					t.Errorf("%s shows %s", request, replies[request])
				}
			}
		}
		anonymous := walk(token, "")
		for request, texts := range phase.public {
			for _, text := range texts {
				if !strings.Contains(anonymous[request], text) {
					t.Errorf("%slacks %s: %s", request, text, anonymous[request])
				}
			}
		}
	}
}

// wantNothingPrivate looks at the whole document, hidden parts and attributes too.
func (b *browser) wantNothingPrivate() {
	b.t.Helper()
	page := evaluate[string](b, "document.documentElement.outerHTML")
	for _, text := range []string{private, "undefined", "NaN"} {
		if i := strings.Index(page, text); i >= 0 {
			b.t.Fatalf("the page has %.200s", page[max(i-100, 0):])
		}
	}
}

func TestTheConsoleAsksForTheTokenToShowMore(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.plant()
	b := openBrowser(t, s.url+"/#token=wrong")
	b.await("#lines", "Failing for", "Held for", "1 key blocked")
	b.await("#transitions", "payments")
	b.click(`[aria-label="Details of shipping"]`)
	b.click(`[aria-label="Details of billing"]`)
	b.await("#lines", "failure", "0 behind it")
	b.wantNothingPrivate()
	b.await("#locked", "token in the address is wrong", "Sign in")
	b.inspect("anonymous")
	b.click("#to-dead")
	b.awaitCount("#letters > li", 3)
	b.await("#letters", "orders", "refused")
	b.wantNothingPrivate()
	b.inspect("anonymous-letters")

	b.click("#locked button")
	b.answer("Sign in", "a guess")
	b.answer("That token is wrong", "t")
	b.await("#letters", private+"-id", private+"-refusal")
	b.awaitCount("#locked", 0)
	b.click("#letters .link")
	b.await("#message", private+"-body")
	b.click("#message-close")
	b.click("#to-overview")
	b.await("#lines", private+"-outage", private+"-reason")
	b.await("#transitions", private+"-operator")

	_, err := chromedp.RunResponse(b.ctx, chromedp.Click("#sign"))
	suite.Check(t, err)
	b.await("#locked", "Sign in")
	b.await("#lines", "payments")
	b.wantNothingPrivate()

	// The server has been given another token since this tab signed in.
	evaluate[bool](b, `sessionStorage.setItem("outfuse token " + location.pathname, "stale"), true`)
	b.await("#locked", "no longer right")
	b.await("#live", "Live")
}

func TestWithNoTokenTheConsoleSaysHowToSetOne(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{})
	s.plant()
	b := openBrowser(t, s.url)
	b.await("#lines", "payments")
	b.wantNothingPrivate()
	b.await("#locked", "OUTFUSE_ADMIN_TOKEN", "HandlerConfig.Token")
	b.awaitCount("#locked button, #sign, [data-action]", 0)
	b.awaitCount("#read-only", 1)
	b.inspect("no-token")
}
