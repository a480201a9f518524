package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

// contract holds each request and reply against the description that the handler serves.
type contract struct {
	*site
	doc    *openapi3.T
	router routers.Router
	// used has the operations that have succeeded, and the fields and parameters that they were given.
	used map[string]bool
}

func newContract(s *site) *contract {
	code, _, description := s.request("GET /api/openapi.yaml", "", "")
	doc, err := openapi3.NewLoader().LoadFromData(description)
	if err != nil || code != http.StatusOK {
		s.t.Fatal(code, err)
	}
	doc.Servers = openapi3.Servers{{URL: s.url}}
	router, err := legacy.NewRouter(doc) // which validates it
	suite.Check(s.t, err)
	return &contract{site: s, doc: doc, router: router, used: make(map[string]bool)}
}

func (s *site) newRequest(line, body, bearer string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	suite.Check(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		r.Header.Set("Authorization", "Bearer "+bearer)
	}
	return r
}

func (s *site) request(line, body, bearer string) (int, http.Header, []byte) {
	response, err := s.server.Client().Do(s.newRequest(line, body, bearer))
	suite.Check(s.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	suite.Check(s.t, err)
	return response.StatusCode, response.Header, reply
}

// call makes a request without the token, which must pass unless the description says that it needs one, and then with it.
func (c *contract) call(line, body string, want int) string {
	c.t.Helper()
	r := c.newRequest(line, body, token)
	route, params, err := c.router.FindRoute(r)
	suite.Check(c.t, err)
	input := &openapi3filter.RequestValidationInput{
		Request: r, Route: route, PathParams: params,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true},
	}
	if err := openapi3filter.ValidateRequest(c.t.Context(), input); err != nil && want != http.StatusBadRequest {
		c.t.Errorf("%s: %v", line, err)
	}
	try := func(bearer string, want int) []byte {
		c.t.Helper()
		code, header, reply := c.request(line, body, bearer)
		err := openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: code, Header: header, Body: io.NopCloser(bytes.NewReader(reply)), Options: input.Options,
		})
		if code != want || err != nil {
			c.t.Errorf("%s %s: got %d, want %d: %s %v", line, body, code, want, reply, err)
		}
		described := route.Operation.Responses.Status(code)
		if described == nil {
			described = route.Operation.Responses.Default()
		}
		if media := described.Value.Content.Get("application/json"); media != nil {
			suite.Check(c.t, describes(media.Schema.Value, reply))
		}
		return reply
	}

	if s := route.Operation.Security; s != nil && len(*s) == 1 || r.URL.Query().Has("id") {
		try("", http.StatusUnauthorized)
	} else {
		try("", want)
	}
	if id := route.Operation.OperationID; want == http.StatusOK {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal([]byte(body), &fields) // a GET has none
		for _, name := range slices.Concat([]string{""}, slices.Collect(maps.Keys(fields)), slices.Collect(maps.Keys(r.URL.Query())), slices.Collect(maps.Keys(params))) {
			c.used[id+" "+name] = true
		}
	}
	return string(try(token, want))
}

// describes refuses fields that the schema lacks. The validator must allow those, so that replies can grow.
func describes(schema *openapi3.Schema, value json.RawMessage) error {
	var errs []error
	var items []json.RawMessage
	if json.Unmarshal(value, &items) == nil {
		for _, item := range items {
			errs = append(errs, describes(schema.Items.Value, item))
		}
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) == nil && schema.AdditionalProperties.Schema == nil {
		known := propertiesOf(schema)
		for name, field := range fields {
			if known[name] == nil {
				return fmt.Errorf("field %q is not described", name)
			}
			errs = append(errs, describes(known[name].Value, field))
		}
	}
	return errors.Join(errs...)
}

func propertiesOf(schema *openapi3.Schema) openapi3.Schemas {
	all := make(openapi3.Schemas)
	maps.Copy(all, schema.Properties)
	for _, part := range schema.AllOf {
		maps.Copy(all, propertiesOf(part.Value))
	}
	return all
}

func (c *contract) wantAllUsed() {
	for _, item := range c.doc.Paths.Map() {
		for _, op := range item.Operations() {
			names := []string{""}
			for _, p := range op.Parameters {
				names = append(names, p.Value.Name)
			}
			if op.RequestBody != nil {
				names = slices.AppendSeq(names, maps.Keys(op.RequestBody.Value.Content.Get("application/json").Schema.Value.Properties))
			}
			for _, name := range names {
				if !c.used[op.OperationID+" "+name] {
					c.t.Errorf("no request has tried %s %s", op.OperationID, name)
				}
			}
		}
	}
}

func TestTheHandlersKeepToTheirDescription(t *testing.T) {
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "up 1") })
	c := newContract(newSite(t, admin.HandlerConfig{Token: token, Metrics: metrics}))
	var smtpDown atomic.Bool
	smtpDown.Store(true)
	c.sweep()
	c.sendReceipts(&smtpDown)
	c.fail("payments", "", outbox.Faulted, "HTTP 503")
	c.fail("shipping", "bad", outbox.Ambiguous, "HTTP 500")
	c.add(slices.Repeat([]outbox.Message{{Topic: "payments"}, {Topic: "orders"}, {Topic: "shipping"}}, 6)...)
	c.add(outbox.Message{Topic: "shipping", Key: "bad", ID: "parcel"}, outbox.Message{Topic: "shipping"})
	label := outbox.Label{Subscription: "billing", State: outbox.Quarantined, Reason: outbox.ReasonPermanent, LastError: "no", Due: time.Now()}
	text := c.shelve(outbox.Message{Topic: "t", ID: "1", Key: "k", Type: "y", ContentType: "text/plain", Headers: map[string]string{"a": "b"}}, label)
	binary := c.shelve(outbox.Message{Topic: "t", ID: "2", Body: []byte{0xff}}, label)
	for line, fields := range map[string][]string{
		"GET /api/status":      {"next_trial", "next_retry", "owner", `"dependency"`, `"quarantined"`, `"sweeper"`},
		"GET /api/traffic":     {"failed_at"},
		"GET /api/transitions": {"cause"},
		"GET /healthz":         {"tripped_topics", "open_dependencies", "blocked_topics"},
	} {
		for _, field := range fields {
			suite.Eventually(t, line+" has "+field, func() bool { return strings.Contains(c.call(line, "", 200), field) })
		}
	}

	blockedSince := c.topic("shipping").BlockedKeys[0].Since.Format(time.RFC3339Nano)
	const ifClosed = `"if_breaker":"closed","if_since":"0001-01-01T00:00:00Z"`
	const filters = `"topic":"t","subscription":"billing","reason":"permanent","since":"2020-01-01T00:00:00Z","until":"9999-01-01T00:00:00Z","states":["quarantined"],"after":"0","through":"z","limit":5`
	for _, step := range []struct {
		line, body string
		code       int
		reply      string
	}{
		{"GET /metrics", "", 200, "up 1"},
		{"GET /api/openapi.yaml", "", 200, "openapi:"},
		{"GET /api/session", "", 200, `"drop"],"takes_token":true,"anonymous":false}`},
		{"POST /api/trip", `{"kind":"dependency","name":"sms","reason":"a drill",` + ifClosed + `}`, 200, `"last_error":"a drill"`},
		{"POST /api/reset", `{"kind":"dependency","name":"sms",` + ifClosed + `}`, 412, "has changed"},
		{"POST /api/reset", `{"name":"idle",` + ifClosed + `}`, 200, `"was":"closed"`},
		{"POST /api/hold", `{"kind":"subscription","name":"billing","reason":"a deploy",` + ifClosed + `}`, 200, `"breaker":"held"`},
		{"POST /api/trip", `{"kind":"subscription","name":"billing"}`, 409, "reset it first"},
		{"GET /healthz", "", 200, `"paused_subscriptions":["billing"]`},
		{"GET /api/transitions", "", 200, `"by":"token holder at 127.0.0.1"`},
		{"POST /api/reset", `{"kind":"subscription","name":"billing"}`, 200, `{"breaker":"closed","was":"held"}`},
		{"POST /api/reset", `{"kind":"queue","name":"billing"}`, 400, "must be topic"},
		{"POST /api/skip", `{"topic":"shipping","key":"bad","id":"parcel","if_since":"` + blockedSince + `"}`, 200, `{"id":"parcel"}`},
		{"POST /api/skip", `{"topic":"shipping","key":"bad"}`, 404, "no such pending message"},
		{"POST /api/skip", `{"subscription":"billing","id":"7"}`, 200, `{"id":"7"}`},
		{"POST /api/purge", `{"topic":"payments","dry_run":true}`, 200, `"count":6`},
		{"POST /api/purge", `{"topic":"payments","through":"1000","if_count":6,"limit":4}`, 200, `{"count":4,"through":"1000","more":true}`},
		{"POST /api/purge", `{"topic":"payments"}`, 200, `"count":2`},
		{"GET /api/dead?topic=t&subscription=billing&reason=permanent&state=quarantined&since=2020-01-01T00:00:00Z&limit=1", "", 200, `"next":"` + text},
		{"GET /api/dead?id=2&after=" + text, "", 200, binary},
		{"GET /api/dead/" + text, "", 200, `"headers":{"a":"b"},"body":""`},
		{"GET /api/dead/" + binary, "", 200, `"body_base64":"/w=="`},
		{"GET /api/dead/nothing", "", 404, "not found"},
		{"POST /api/dead/replay", `{"all":true,"dry_run":true,` + filters + `}`, 200, `{"count":2,"last":"` + binary},
		{"POST /api/dead/drop", `{"all":true,"dry_run":true,` + filters + `}`, 200, `{"count":2,"last":"` + binary},
		{"POST /api/dead/replay", `{"all":true,"dry_run":true,"batches":true}`, 200, `"batches":[{"through":`},
		{"POST /api/dead/drop", `{"all":true,"dry_run":true,"batches":true}`, 200, `"batches":[{"through":`},
		{"POST /api/dead/replay", `{"all":true,"only":"AAAAAAAAAAA="}`, 200, `"count":0`},
		{"POST /api/dead/drop", `{"all":true,"only":"AAAAAAAAAAA="}`, 200, `"count":0`},
		{"POST /api/dead/replay", `{"id":"1","shelf_ids":["` + text + `"]}`, 200, `"count":1`},
		{"POST /api/dead/drop", `{"id":"2","shelf_ids":["` + binary + `"]}`, 200, `"count":1`},
	} {
		if reply := c.call(step.line, step.body, step.code); !strings.Contains(reply, step.reply) {
			t.Errorf("%s %s: got %s, want %s", step.line, step.body, reply, step.reply)
		}
	}
	c.wantAllUsed()
}
