package admin_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// Package conformance/matrix/console plants private text everywhere, and looks for it on every route.

func TestAnAnonymousReaderCannotTestForAnID(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		_, show := f.targets()
		shelfID := strings.TrimPrefix(show, "GET /api/dead/")
		for code, cfg := range map[int]admin.HandlerConfig{401: {Token: "right"}, 403: {}} {
			c := f.serve(cfg)
			for hit, miss := range map[string]string{"?id=1": "?id=9", "?after=0": "?after=z", "/" + shelfID: "/nothing"} {
				c.want(code, c.do("GET /api/dead"+miss).Body.String(), "GET /api/dead"+hit)
			}
			c.want(200, `"topic":"u"`, "GET /api/dead?topic=u&state=dead&since=1999-01-01T00:00:00Z")
			c.want(200, `"more":true`, "GET /api/dead?limit=1")
		}
	})
}

func TestAWrongTokenIsToldAndNotGivenLess(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		c := f.serve(admin.HandlerConfig{Token: "right", Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
		for _, path := range []string{"/api/status", "/api/traffic", "/api/transitions", "/api/dead"} {
			c.want(401, "wrong", "GET "+path, "Authorization: Bearer stale")
			c.want(200, "{", "GET "+path, "Authorization: Basic of-a-proxy")
		}
		for _, path := range []string{"/healthz", "/metrics"} {
			c.want(200, "", "GET "+path, "Authorization: Bearer stale")
		}
	})
}

func TestLeaveToReadShowsIDsAndErrors(t *testing.T) {
	virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
		f.shelve("t", "order-1", outbox.Label{State: outbox.Dead})
		f.ok(f.Hold(ctx, breaker.Topic("t"), "a drill"))
		c := f.serve(admin.HandlerConfig{Authorize: func(_ *http.Request, action admin.Action) (string, error) {
			if action != admin.ActionRead {
				return "", errors.New("only reading")
			}
			return "staff", nil
		}})
		c.want(200, `"id":"order-1"`, "GET /api/dead?id=order-1")
		c.want(200, "a drill", "GET /api/status")
	})
}

// at makes requests that name a host, and arrive at one of the server's addresses.
func (c client) at(local, host string) client {
	return client{c.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = host
		c.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(local), Port: 8080})))
	})}
}

func TestAForeignHostIsRefusedOnLoopback(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.targets()
		metrics := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		open, guarded := f.serve(admin.HandlerConfig{Metrics: metrics}), f.serve(admin.HandlerConfig{Metrics: metrics, Token: "right"})
		for _, local := range []string{"127.0.0.1", "127.0.1.1", "::1", "::ffff:127.0.0.1"} {
			for _, host := range []string{"other.example", "other.example:8080", "localhost.other.example", "127.0.0.1.other.example", "notlocalhost"} {
				for _, path := range []string{"/api/status", "/api/traffic", "/api/transitions", "/api/dead", "/metrics"} {
					open.at(local, host).want(403, "--allow-hosts", "GET "+path, "X-Forwarded-Host: localhost")
					guarded.at(local, host).want(403, "--allow-hosts", "GET "+path)
					guarded.at(local, host).want(200, "", "GET "+path, bearer)
				}
				for _, path := range []string{"/", "/console/main.js", "/api/session", "/api/openapi.yaml"} {
					open.at(local, host).want(403, "--allow-hosts", "GET "+path)
					guarded.at(local, host).want(200, "", "GET "+path) // so that people behind a proxy can sign in
				}
				open.at(local, host).want(200, `{"status":"degraded"}`, "GET /healthz")
				guarded.at(local, host).want(200, `{"status":"degraded"}`, "GET /healthz")
			}
		}
	})
}

func TestProbesScrapesAndProxiesAreServed(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		machine, err := os.Hostname()
		f.ok(err)
		c := f.serve(admin.HandlerConfig{})
		for _, host := range []string{"", "localhost", "LOCALHOST.:8080", "shop.localhost:80", "127.0.0.1:8080", "[::1]:8080", "[::1]", "192.0.2.7:8080", machine + ":8080"} {
			c.at("127.0.0.1", host).want(200, "topics", "GET /api/status")
		}
		c.at("192.0.2.7", "relay-1:8080").want(200, "topics", "GET /api/status")

		proxied := f.serve(admin.HandlerConfig{AllowHosts: []string{"Ops.example"}})
		proxied.at("127.0.0.1", "ops.example:443").want(200, "topics", "GET /api/status")
		proxied.at("127.0.0.1", "other.ops.example").want(403, "other.ops.example", "GET /api/status")
		for _, host := range []string{"", "ops.example:443", "https://ops.example", "*.example"} {
			if _, err := f.Handler(admin.HandlerConfig{AllowHosts: []string{host}}); err == nil {
				t.Errorf("it takes the host %q, which no request would match", host)
			}
		}

		anyone := func(*http.Request, admin.Action) (string, error) { return "", nil }
		f.serve(admin.HandlerConfig{Authorize: anyone}).at("127.0.0.1", "ops.example").want(200, "topics", "GET /api/status")
	})
}

func TestNoPartOfARequestIsIgnored(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		f.targets()
		before, c := f.state(), f.serve(admin.HandlerConfig{Token: "right"})
		for request, fault := range map[string]string{
			`POST /api/hold {"name":"a","name":"b"}`:                       `\"name\" is there more than once`,
			`POST /api/dead/drop {"topic":"other","Topic":"u"}`:            "more than once",
			`POST /api/dead/drop {"topic":"other","\u0074opic":"u"}`:       "more than once",
			`POST /api/purge {"topic":"t","dry_run":true,"dry_run":false}`: "more than once",
			`POST /api/dead/drop?dry_run=true {"all":true}`:                "takes no query",
			`POST /api/dead/drop?topic=a&topic=b {"all":true}`:             "takes no query",
			`GET /api/status?topic=a&topic=b`:                              "takes no query",
			`POST /api/dead/drop {"topic":"u","id":""}`:                    `\"id\" is empty`,
			`POST /api/dead/replay {"all":true,"shelf_ids":null}`:          `\"shelf_ids\" is empty`,
			`POST /api/dead/drop {"all":true,"through":null,"after":null}`: `\"through\" is empty`,
			`POST /api/purge {"topic":"t","through":null}`:                 `\"through\" is empty`,
		} {
			c.want(400, fault, request, bearer)
		}
		if after := f.state(); after != before {
			t.Errorf("it was %s, and is %s", before, after)
		}
	})
}

// The topic of a consumer's dead letter is its producer's routing key or subject, which can hold anything.
func TestAnAnonymousReaderSeesNoTopicThatAProducerWrote(t *testing.T) {
	virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
		const topic = "user.ada@example.com.created"
		f.shelve(topic, "1", outbox.Label{State: outbox.Quarantined, Subscription: "billing"})
		c := f.serve(admin.HandlerConfig{Token: "right"})
		if body := c.do("GET /api/dead").Body.String(); strings.Contains(body, "ada") || !strings.Contains(body, "billing") {
			t.Errorf("got %s", body)
		}
		for _, query := range []string{"?topic=" + topic, "?subscription=billing&topic=" + topic} {
			c.want(200, `"messages":[]`, "GET /api/dead"+query)
			c.want(200, topic, "GET /api/dead"+query, bearer)
		}
	})
}
