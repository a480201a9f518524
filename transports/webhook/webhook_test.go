package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/webhook"
)

// secret is the base64 of "an example key, 24 bytes".
const secret = "whsec_YW4gZXhhbXBsZSBrZXksIDI0IGJ5dGVz"

func TestBadConfigIsNamedButNotQuoted(t *testing.T) {
	for _, c := range []struct{ url, secret, want string }{
		{"", "", "empty"},
		{"ftp://me:hunter2@127.0.0.1/", "", "http://"},
		{"http:///hunter2", "", "host"},
		{"http://me:hunter2/@127.0.0.1/", "", "malformed"},
		{"http://127.0.0.1/%zzhunter2", "", "malformed"},
		{"http://127.0.0.1/?t=hunter2 x", "", "space"},
		{"http://127.0.0.1/#hunter2", "", "#"},
		{"http://{topic}.test/hunter2", "", "only in its path and query"},
		{"http://127.0.0.1/", "whsec_hunter2!", "base64"},
		{"http://127.0.0.1/", "whsec_hunter22", "at least 24"},
	} {
		_, err := webhook.New(webhook.Config{URL: c.url, Secrets: strings.Fields(c.secret)})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("New(%q, %q) = %v, want an error about %q", c.url, c.secret, err, c.want)
		}
	}
}

func TestStatusDecidesTheOutcome(t *testing.T) {
	var requests atomic.Int32
	p := serve(t, "/{topic}", func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
	})
	for want, statuses := range map[outbox.Outcome][]int{
		outbox.Confirmed: {200, 201, 202, 204},
		outbox.Refused:   {400, 413, 422},
		outbox.Faulted:   {301, 302, 303, 304, 307, 308, 401, 403, 404, 408, 410, 429, 502, 503, 504},
		outbox.Ambiguous: {405, 409, 418, 500, 501, 599},
	} {
		for _, status := range statuses {
			topic := strconv.Itoa(status)
			got := publish(t.Context(), p, outbox.Message{Topic: topic})
			if got.Outcome != want || errors.Is(got.Err, outbox.ErrGone) != (status == http.StatusGone) {
				t.Errorf("HTTP %d gave %v, want %v", status, got, want)
			}
			if want != outbox.Confirmed && !strings.Contains(fmt.Sprint(got.Err), "HTTP "+topic) {
				t.Errorf("the error for HTTP %d does not name it: %v", status, got.Err)
			}
			if n := requests.Swap(0); n != 1 {
				t.Errorf("HTTP %d took %d requests", status, n)
			}
		}
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for header, want := range map[string]time.Duration{
			"120":                  2 * time.Minute,
			"99999999999999999999": (1<<32 - 1) * time.Second,
			time.Now().Add(time.Hour).UTC().Format(http.TimeFormat):  time.Hour,
			time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat): 0,
			"-5":   0,
			"soon": 0,
			"":     0,
		} {
			p := stub(t, webhook.Config{URL: "http://receiver.test"}, func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}}, nil
			})
			var got time.Duration
			if e, ok := errors.AsType[*outbox.RetryAfterError](publish(t.Context(), p, outbox.Message{}).Err); ok {
				got = e.Delay
			}
			if got != want {
				t.Errorf("Retry-After: %s gave %s, want %s", header, got, want)
			}
		}
	})
}

func TestSignature(t *testing.T) {
	// The signatures come from openssl, for the time at which a bubble's clock starts.
	for _, c := range []struct{ id, secret, wantID, wantSignature string }{
		{"m1", secret, "m1", "v1,LQBZTKTPnzjd8aX32RA4TFLMIAJY/bxSFSS9KE+sJcQ="},
		{"order.7", secret, `%"order%2e7"`, "v1,Au29KP4IhEcD9O72inSWyINOj3qX8VUJLJV8OBCZIGM="},
		{"order.7", "", "order.7", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := request(t, webhook.Config{URL: "http://receiver.test", Secrets: strings.Fields(c.secret)}, outbox.Message{ID: c.id, Body: []byte(`{"n":1}`)}).Header
			got := [...]string{h.Get("webhook-id"), h.Get("webhook-timestamp"), h.Get("webhook-signature")}
			if want := [...]string{c.wantID, "946684800", c.wantSignature}; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestOnlyValuesThatNeedItAreEncoded(t *testing.T) {
	for value, want := range map[string]string{
		`50% off, "a/b" + c%20`: `50% off, "a/b" + c%20`,
		" padded ":              `%" padded "`,
		"café":                  `%"caf%c3%a9"`,
		"a\r\nb: c":             `%"a%0d%0ab: c"`,
		`%"x"`:                  `%"%25%22x%22"`,
	} {
		m := outbox.Message{ID: value, Topic: value, Key: value, Type: value, Headers: map[string]string{"note": value}}
		h := request(t, webhook.Config{URL: "http://receiver.test"}, m).Header
		for _, name := range []string{"webhook-id", "outfuse-topic", "outfuse-key", "outfuse-type", "note"} {
			if got := h.Get(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	}
}

func TestHeadersThatCannotArriveAreUnsendable(t *testing.T) {
	p := stub(t, webhook.Config{URL: "http://me:hunter2@receiver.test"}, func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK}, nil
	})
	for _, m := range []outbox.Message{
		{Headers: map[string]string{"two words": "x"}},
		{Headers: map[string]string{"WEBHOOK-SIGNATURE": "x"}},
		{Headers: map[string]string{"host": "x"}},
		{Headers: map[string]string{"authorization": "x"}},
		{Headers: map[string]string{"user-agent": ""}},
		{Headers: map[string]string{"twin": "x", "Twin": "y"}},
		{Headers: map[string]string{"content-type": "text/html"}, ContentType: "text/plain"},
		{Headers: map[string]string{"content-type": "text/plain; charset=utf-8"}, ContentType: "text/plain; charset=latin1"},
		{Headers: map[string]string{"content-length": "1"}},
		{ContentType: "text/plain\n"},
	} {
		if got := publish(t.Context(), p, m); got.Outcome != outbox.Unsendable {
			t.Errorf("headers %q with content type %q gave %v", m.Headers, m.ContentType, got)
		}
	}
}

func TestUserInTheURLIsBasicAuthentication(t *testing.T) {
	user, password, _ := request(t, webhook.Config{URL: "http://me:p%40ss@receiver.test"}, outbox.Message{}).BasicAuth()
	if user != "me" || password != "p@ss" {
		t.Errorf("got %q and %q", user, password)
	}
}

func TestTopicStaysTextInTheURL(t *testing.T) {
	for topic, want := range map[string]string{
		"orders.paid": "orders.paid",
		"..":          "%2E%2E",
		".":           "%2E",
		"../a b":      "..%2Fa%20b",
		"?x=1&y#+%":   "%3Fx%3D1%26y%23%2B%25",
		"{topic}":     "%7Btopic%7D",
	} {
		// The é makes net/url encode the path afresh, which must not undo the topic's escapes.
		got := request(t, webhook.Config{URL: "http://receiver.test/é/{topic}/in?t={topic}"}, outbox.Message{Topic: topic}).URL.RequestURI()
		if want := "/%C3%A9/" + want + "/in?t=" + want; got != want {
			t.Errorf("topic %q went to %s, want %s", topic, got, want)
		}
	}
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	const path = "/hooks/hunter2?token=hunter2"
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, reply)
		}
	}
	for name, p := range map[string]*webhook.Publisher{
		"hang-up":      serve(t, path, raw("")),
		"echo":         serve(t, path, raw("hunter2\r\n\r\n")),
		"status text":  serve(t, path, raw("HTTP/1.1 404 no hunter2\r\n\r\nno hunter2")),
		"bad redirect": serve(t, path, raw("HTTP/1.1 302 Found\r\nLocation: /%zz/hunter2\r\n\r\n")),
		"own transport": stub(t, webhook.Config{URL: "http://me:hunter2@receiver.test" + path}, func(r *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("giving up on %s", r.URL)
		}),
	} {
		if got := publish(t.Context(), p, outbox.Message{}); got.Outcome != outbox.Faulted || strings.Contains(got.Err.Error(), "hunter2") {
			t.Errorf("%s gave %v", name, got)
		}
	}
}

func TestErrorsHoldNoSecretInAnySpelling(t *testing.T) {
	const url = "http://me:hunter%402@receiver.test/hooks/hunter%2F%C3%A9?token=hunter%2B+2"
	for name, spell := range map[string]func(*http.Request) string{
		"the URL":           func(r *http.Request) string { return r.URL.String() },
		"the encoded path":  func(r *http.Request) string { return r.URL.EscapedPath() },
		"the decoded path":  func(r *http.Request) string { return r.URL.Path },
		"the encoded query": func(r *http.Request) string { return r.URL.RawQuery },
		"a decoded value":   func(r *http.Request) string { return r.URL.Query().Get("token") },
		"the last segment":  func(r *http.Request) string { return path.Base(r.URL.EscapedPath()) },
	} {
		p := stub(t, webhook.Config{URL: url}, func(r *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("giving up on %s", spell(r))
		})
		if got := publish(t.Context(), p, outbox.Message{}).Err.Error(); strings.Contains(got, "hunter") || !strings.Contains(got, "giving up on") {
			t.Errorf("a transport that names %s gave %q", name, got)
		}
	}
}

func TestErrorsHoldNoPathHoweverShort(t *testing.T) {
	p := stub(t, webhook.Config{URL: "http://receiver.test/x%2Fy?k=z%2B"}, func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("no %s, %s or %s", r.URL.EscapedPath(), r.URL.Path, r.URL.RawQuery)
	})
	if got := publish(t.Context(), p, outbox.Message{}).Err.Error(); !strings.HasSuffix(got, "no …, … or …") {
		t.Errorf("got %q", got)
	}
}

func TestBodyMayBeReusedOnceThePublishReturns(t *testing.T) {
	for _, size := range []int{5, 1 << 20} {
		body := make([]byte, size)
		sent := request(t, webhook.Config{URL: "http://receiver.test"}, outbox.Message{Body: body})
		copy(body, "later")
		if got, _ := io.ReadAll(sent.Body); strings.HasPrefix(string(got), "later") {
			t.Errorf("a transport that is still writing would send what came later, of %d bytes", size)
		}
	}
}

func TestReplyThatNeverEndsIsCutShort(t *testing.T) {
	for name, chunk := range map[string][]byte{"endless": make([]byte, 4096), "stalled": nil} {
		p := serve(t, "/", func(w http.ResponseWriter, r *http.Request) {
			http.NewResponseController(w).Flush()
			for chunk != nil && r.Context().Err() == nil {
				_, _ = w.Write(chunk)
			}
			<-r.Context().Done()
		})
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		if got := publish(ctx, p, outbox.Message{}); got.Outcome != outbox.Confirmed || ctx.Err() != nil {
			t.Errorf("the %s reply gave %v, with the context at %v", name, got, ctx.Err())
		}
		cancel()
	}
}

func TestBatchGoesOutAtOnceOverKeptConnections(t *testing.T) {
	var arrivals [3]sync.WaitGroup
	var dials atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		round, _ := strconv.Atoi(r.Header.Get("outfuse-topic"))
		arrivals[round].Done()
		arrivals[round].Wait()
		_, _ = io.WriteString(w, "thanks")
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dials.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	p := open(t, webhook.Config{URL: server.URL})
	route, _ := p.Route("any")

	for round := range arrivals {
		arrivals[round].Add(route.InFlight)
		batch := outbox.Batch{Topic: strconv.Itoa(round), Entries: make([]outbox.Entry, route.InFlight)}
		for i := range batch.Entries {
			batch.Entries[i].Topic = batch.Topic
		}
		p.Publish(t.Context(), batch)
	}
	if got := int(dials.Load()); got != route.InFlight {
		t.Errorf("%d batches of %d took %d connections", len(arrivals), route.InFlight, got)
	}
}

func TestGivenClientIsUsedButFollowsNoRedirect(t *testing.T) {
	server := httptest.NewTLSServer(http.RedirectHandler("/elsewhere", http.StatusFound))
	defer server.Close()
	got := publish(t.Context(), open(t, webhook.Config{URL: server.URL, Client: server.Client()}), outbox.Message{})
	if !strings.Contains(fmt.Sprint(got.Err), "HTTP 302") {
		t.Errorf("got %v, want HTTP 302", got)
	}
	if server.Client().CheckRedirect != nil {
		t.Error("the caller's client was changed")
	}
}

func TestHeadersOverTheReceiversLimitAreAmbiguousInEitherProtocol(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		server.EnableHTTP2, server.Config.MaxHeaderBytes = http2, 1<<10
		server.StartTLS()
		t.Cleanup(server.Close)
		p := open(t, webhook.Config{URL: server.URL, Client: server.Client()})

		// With its first reply, an HTTP/2 server has told its limit.
		small := publish(t.Context(), p, outbox.Message{})
		large := publish(t.Context(), p, outbox.Message{Headers: map[string]string{"a": strings.Repeat("x", 12<<10)}})
		if small.Outcome != outbox.Confirmed || large.Outcome != outbox.Ambiguous {
			t.Errorf("with HTTP/2 %v, small headers gave %v and large ones %v", http2, small, large)
		}
	}
}

func open(t *testing.T, cfg webhook.Config) *webhook.Publisher {
	t.Helper()
	p, err := webhook.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

// serve returns a publisher to a path on a new loopback server.
func serve(t *testing.T, path string, handler http.HandlerFunc) *webhook.Publisher {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, webhook.Config{URL: server.URL + path})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// stub returns a publisher that uses no network.
func stub(t *testing.T, cfg webhook.Config, f roundTripper) *webhook.Publisher {
	t.Helper()
	cfg.Client = &http.Client{Transport: f}
	return open(t, cfg)
}

// request returns the request that publishing m makes.
func request(t *testing.T, cfg webhook.Config, m outbox.Message) *http.Request {
	t.Helper()
	var sent *http.Request
	p := stub(t, cfg, func(r *http.Request) (*http.Response, error) {
		sent = r
		return &http.Response{StatusCode: http.StatusOK}, nil
	})
	if got := publish(t.Context(), p, m); got.Outcome != outbox.Confirmed {
		t.Fatalf("publishing gave %v", got)
	}
	return sent
}

func publish(ctx context.Context, p outbox.Publisher, m outbox.Message) outbox.Result {
	return p.Publish(ctx, outbox.Batch{Topic: m.Topic, Entries: []outbox.Entry{{Message: m}}})[0]
}
