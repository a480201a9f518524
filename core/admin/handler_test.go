package admin_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

const bearer = "Authorization: Bearer right"

// client makes requests such as "POST /api/hold {...}", with headers such as "Origin: x".
type client struct {
	t *testing.T
	http.Handler
}

func (f *fixture) serve(cfg admin.HandlerConfig) client {
	h, err := f.Handler(cfg)
	f.ok(err)
	return client{f.t, h}
}

func (c client) do(request string, headers ...string) *httptest.ResponseRecorder {
	parts := append(strings.SplitN(request, " ", 3), "")
	r, w := httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	c.ServeHTTP(w, r)
	return w
}

func (c client) want(code int, text, request string, headers ...string) {
	c.t.Helper()
	if w := c.do(request, headers...); w.Code != code || !strings.Contains(w.Body.String(), text) {
		c.t.Errorf("%.100s %q: got %d %.300s, want %d %s", request, headers, w.Code, w.Body, code, text)
	}
}

// targets sets up something for each action to change, and returns a request for each.
func (f *fixture) targets() (actions []string, show string) {
	f.add(outbox.Message{Topic: "t", Key: "k", ID: "first"}, outbox.Message{Topic: "t", ID: "second"})
	f.shelve("u", "1", outbox.Label{State: outbox.Dead})
	f.shelve("u", "2", outbox.Label{State: outbox.Dead})
	f.ok(f.Hold(f.t.Context(), breaker.Topic("held"), ""))
	for m := range f.List(f.t.Context(), admin.Filter{}) {
		show = "GET /api/dead/" + m.ShelfID
	}
	return []string{
		`POST /api/trip {"name":"a"}`, `POST /api/hold {"name":"b"}`, `POST /api/reset {"name":"held"}`,
		`POST /api/skip {"topic":"t","key":"k"}`, `POST /api/purge {"topic":"t"}`,
		`POST /api/dead/replay {"id":"1"}`, `POST /api/dead/drop {"id":"2"}`,
	}, show
}

func (f *fixture) state() string {
	status, err := f.Status(f.t.Context())
	f.ok(err)
	return fmt.Sprintf("%+v", status)
}

func TestWithoutTheTokenNothingIsDoneAndNoBodyShown(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		actions, show := f.targets()
		before, guarded, open := f.state(), f.serve(admin.HandlerConfig{Token: "right"}), f.serve(admin.HandlerConfig{})
		for _, request := range append(actions, show) {
			for _, credentials := range []string{"", "Bearer", "Bearer ", "Bearer wrong", "Bearer righ", "Bearer right2", "Basic right", "right"} {
				guarded.want(401, "missing or wrong", request, "Authorization: "+credentials)
				open.want(403, "read-only", request, "Authorization: "+credentials)
			}
		}
		for _, request := range actions {
			for _, from := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://other.example", "Origin: null"} {
				guarded.want(403, "another origin", request, bearer, from)
			}
			guarded.want(415, "application/json", request, bearer, "Content-Type: text/plain")
			if w := guarded.do(strings.Replace(request, "POST", "GET", 1), bearer); w.Code == http.StatusOK {
				t.Errorf("a GET passes for %s", request)
			}
		}
		if list := open.do("GET /api/dead").Body.String(); !strings.Contains(list, `"topic":"u"`) || strings.Contains(list, `id"`) {
			t.Errorf("the list is %s", list)
		}
		if after := f.state(); after != before {
			t.Errorf("it was %s, and is %s", before, after)
		}

		f.log.Reset()
		guarded.want(200, "body of 2", show, bearer)
		for _, request := range actions {
			guarded.want(200, "", request, bearer, "Sec-Fetch-Site: same-origin")
			if after := f.state(); after == before {
				t.Errorf("%s changed nothing", request)
			} else {
				before = after
			}
		}
		for _, action := range []string{"show", "trip", "hold", "reset", "skip", "purge", "replay", "drop"} {
			f.wantLogged("action=" + action + ` by="token holder at 192.0.2.1" `)
		}
		if strings.Contains(f.log.String(), "right") {
			t.Errorf("the token is in the log: %s", &f.log)
		}
	})
}

func (f *fixture) wantLogged(text string) {
	f.t.Helper()
	if !strings.Contains(f.log.String(), text) {
		f.t.Errorf("no %s in the log:\n%s", text, &f.log)
	}
}

func TestAnAuthoriserDecidesOnEachAction(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		actions, show := f.targets()
		authorize := func(r *http.Request, action admin.Action) (string, error) {
			if r.Header.Get("May") != string(action) {
				return "", errors.New("not in the group")
			}
			return "on-call\x1b[2J", nil
		}
		c := f.serve(admin.HandlerConfig{Authorize: authorize, Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
		c.want(200, `{"status":"degraded"}`, "GET /healthz")
		c.want(200, `"tripped_topics":["held"]`, "GET /healthz", "May: read")
		for _, path := range []string{"/api/status", "/api/traffic", "/api/transitions", "/api/dead", "/metrics"} {
			c.want(403, "you may not read", "GET "+path)
			c.want(200, "", "GET "+path, "May: read")
		}
		for i, action := range []string{"show", "trip", "hold", "reset", "skip", "purge", "replay", "drop"} {
			request := slices.Concat([]string{show}, actions)[i]
			c.want(403, `{"error":"you may not `+action+`"}`, request, "May: read")
			c.want(200, "", request, "May: "+action)
			f.wantLogged(`refused" action=` + action + ` from=192.0.2.1:1234 error="not in the group"`)
			f.wantLogged("action=" + action + ` by="on-call\x1b[2J"`)
		}
		if _, err := f.Handler(admin.HandlerConfig{Token: "t", Authorize: authorize}); err == nil {
			t.Error("it takes both a token and an authoriser")
		}
	})
}

func TestBadRequestsNameTheirFaultAndChangeNothing(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.targets()
		before, c := f.state(), f.serve(admin.HandlerConfig{Token: "right"})
		for request, fault := range map[string]string{
			`POST /api/hold`:                                        "EOF",
			`POST /api/hold {}`:                                     "is empty",
			`POST /api/hold {"name":"a"}{}`:                         "more after",
			`POST /api/hold {"name":"a\u0000"}`:                     "not UTF-8",
			`POST /api/skip {"topic":"t"}`:                          "a key or an id",
			`POST /api/skip {"topic":"t","subscription":"s"}`:       "neither a topic",
			`POST /api/purge {"topic":"t","dryrun":true}`:           "unknown field",
			`POST /api/purge {"topic":"t","limit":-1}`:              "must be from 1",
			`POST /api/dead/drop {}`:                                "say which",
			`POST /api/dead/drop null`:                              "say which",
			`POST /api/dead/drop {"topic":""}`:                      "is empty",
			`POST /api/dead/drop {"all":true,"topics":"x"}`:         "unknown field",
			`POST /api/dead/drop {"all":true,"shelf_ids":[""]}`:     "a shelf id",
			`POST /api/dead/drop {"all":true,"states":["pending"]}`: "must be dead",
			`POST /api/dead/drop {"all":true,"limit":100001}`:       "must be from 1",
			`GET /api/dead?topics=u`:                                "no such filter",
			`GET /api/dead?topic=u&topic=v`:                         "more than once",
			`GET /api/dead?topic=%ff`:                               "UTF-8",
			`GET /api/dead?since=yesterday`:                         "since",
			`GET /api/dead?limit=1001`:                              "must be from 1",
			`GET /api/dead/%00`:                                     "UTF-8",
		} {
			c.want(400, fault, request, bearer)
		}
		c.want(400, "over the limit of 100", `POST /api/dead/drop {"shelf_ids":["a"`+strings.Repeat(`,"a"`, 100)+`]}`, bearer)
		c.want(413, "65536 bytes", `POST /api/hold {"name":"a","reason":"`+strings.Repeat("x", 64<<10)+`"}`, bearer)
		c.want(200, `"count":0`, `POST /api/dead/drop {"all":true,"shelf_ids":[]}`, bearer)
		if after := f.state(); after != before {
			t.Errorf("it was %s, and is %s", before, after)
		}
	})
}

func TestItServesUnderAnyPrefix(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		h := f.serve(admin.HandlerConfig{})
		for _, prefix := range []string{"/a/b", "/a/b/"} {
			c := client{t, http.StripPrefix(prefix, h)}
			c.want(200, "<title>Outfuse", "GET /a/b/?from=mail")
			c.want(200, "import", "GET /a/b/console/main.js")
			c.want(200, `"topics":[]`, "GET /a/b/api/status")
			c.want(404, "", "GET /a/b/nothing")
		}
		if to := (client{t, http.StripPrefix("/a/b", h)}).do("GET /a/b").Header().Get("Location"); to != "./b/" {
			t.Errorf("the bare prefix leads to %q", to)
		}
	})
}

// oneConn is a listener in virtual time.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		err = net.ErrClosed
	}
	return conn, err
}
func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return &net.TCPAddr{} }

func TestASlowClientIsCutOffByAServerWithNoTimeoutsOfItsOwn(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		ours, theirs := net.Pipe()
		defer ours.Close()
		_ = http.Serve(&oneConn{theirs}, f.serve(admin.HandlerConfig{Token: "right"}))
		began := time.Now()
		fmt.Fprint(ours, "POST /api/hold HTTP/1.1\r\nHost: x\r\n"+bearer+"\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{")
		f.ok(ours.SetDeadline(began.Add(time.Hour)))
		if reply, _ := io.ReadAll(ours); !strings.HasPrefix(string(reply), "HTTP/1.1 400") || time.Since(began) > 31*time.Second {
			t.Errorf("after %s: %s", time.Since(began), reply)
		}
	})
}

// slowStore takes its time to list topics.
type slowStore struct {
	outbox.Store
	delay time.Duration
	calls atomic.Int64
}

func (s *slowStore) Topics(ctx context.Context, q outbox.TopicsQuery) ([]string, error) {
	s.calls.Add(1)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(s.delay):
		return s.Store.Topics(ctx, q)
	}
}

func (f *fixture) slowDown(delay time.Duration) *slowStore {
	slow := &slowStore{Store: f.store, delay: delay}
	var err error
	f.Admin, err = admin.New(slow, admin.Config{})
	f.ok(err)
	return slow
}

func TestAStoreThatHangsIsDownAndEndsRequestsInTime(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.slowDown(time.Hour)
		c, began := f.serve(admin.HandlerConfig{Token: "right"}), time.Now()
		c.want(503, `"status":"down","problems":["the store is down`, "GET /healthz")
		c.want(503, "deadline exceeded", "GET /api/status", bearer)
		if took := time.Since(began); took != 35*time.Second {
			t.Errorf("the two took %s", took)
		}
	})
}

func TestManyReadersShareFreshReads(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		store := f.slowDown(time.Second)
		c := f.serve(admin.HandlerConfig{})
		var readers sync.WaitGroup
		for range 100 {
			readers.Go(func() { c.want(200, "topics", "GET /api/status") })
			synctest.Wait()
		}
		readers.Wait()
		// The first read had begun before the others asked, so it would not do for them.
		if calls := store.calls.Load(); calls != 2 {
			t.Errorf("100 readers made %d reads", calls)
		}
	})
}
