package admin_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// FuzzRecords puts anything in one record. Operators must still see the outbox, and after their
// reset its messages must arrive.
func FuzzRecords(f *testing.F) {
	const never = `"9999-01-01T00:00:00Z"`
	seeds := [][2]string{
		{"breaker/topic/orders", `{"state":"open","since":` + never + `,"changed":` + never + `,"next_trial":` + never + `,"trips":-1}`},
		{"breaker/dependency/email", `{"state":"half-open","trips":9223372036854775807}`},
		{"trouble/0/orders", `{"refusals":-5,"suspects":[{"key":"k","id":"1","position":1,"failures":-9,"blocked":true,"retry_at":` + never + `}]}`},
		{"lease/0/orders", `{"holder":"gone","wanted_by":"also gone"}`},
		{"lease/holder/other", `{"name":"other","ttl":-1,"beat":` + never + `}`},
		{"skip/receipts", `{"ids":["other"]}`},
		{"transitions", `[{"at":` + never + `,"kind":"topic","name":"orders","from":"x","to":"half-open"}]`},
		{"traffic/other", `{"written":"2000-01-01T00:00:00Z","lines":[{"kind":"topic","name":"t","ok":{"start":9223372036854775807,"counts":[1,-1]}}]}`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), []byte(seed[1]))
		f.Add(uint8(i), []byte("\xff"))
	}
	f.Fuzz(func(t *testing.T, which uint8, value []byte) {
		if len(value) == 0 {
			return
		}
		virtually(t, admin.Config{}, func(ctx context.Context, f *fixture) {
			f.ok(f.store.SwapRecord(ctx, outbox.SwapRequest{Record: outbox.Record{Name: seeds[int(which)%len(seeds)][0], Value: value, Version: 1}}))
			f.add(outbox.Message{Topic: "orders", Key: "k", ID: "1"})
			b, handled := new(memory.Broker), make(chan struct{}, 1)
			failed := false
			b.Intercept("orders", func(ctx context.Context, e outbox.Entry) outbox.Result {
				if !failed {
					failed = true
					return outage(ctx, e)
				}
				return outbox.Result{Outcome: outbox.Confirmed}
			})
			c, _ := f.consumer(b, func(context.Context) error { close(handled); return nil })
			f.start(f.sweeper(b).Run)
			f.start(c.Run)
			time.Sleep(time.Second)
			for _, path := range []string{"/healthz", "/api/status", "/api/traffic", "/api/transitions"} {
				f.serve(admin.HandlerConfig{}).want(200, "}", "GET "+path)
			}
			f.ok(f.Reset(ctx, breaker.Topic("orders")))
			f.ok(f.Reset(ctx, breaker.Dependency("email")))
			select {
			case <-handled:
			case <-time.After(3 * time.Minute):
				if !strings.Contains(f.state(), "Quarantined:1") { // as an order to skip it does
					f.t.Errorf("the message has not arrived: %s", f.state())
				}
			}
		})
	})
}

// FuzzRequests wants every fault of a request to be named as the caller's.
func FuzzRequests(f *testing.F) {
	f.Add(`{"name":"a","kind":"topic","reason":"\u0000"}`, "topic=a&state=dead&limit=1")
	f.Add(`{"topic":"t","through":"-1","limit":1}`, "since=0000-01-01T00:00:00%2B23:59&after=%00")
	f.Add(`{"all":true,"shelf_ids":["a"],"states":["scheduled"],"since":"9999-12-31T23:59:59Z"}`, "%;")
	f.Fuzz(func(t *testing.T, body, query string) {
		virtually(t, admin.Config{}, func(_ context.Context, f *fixture) {
			f.targets()
			c, list := f.serve(admin.HandlerConfig{Token: "right"}), httptest.NewRequest(http.MethodGet, "/api/dead", nil)
			list.URL.RawQuery = query
			list.Header.Set("Authorization", "Bearer right")
			replies := []*httptest.ResponseRecorder{httptest.NewRecorder()}
			c.ServeHTTP(replies[0], list)
			for _, path := range []string{"trip", "hold", "reset", "skip", "purge", "dead/replay", "dead/drop"} {
				replies = append(replies, c.do("POST /api/"+path+" "+body, bearer))
			}
			for i, w := range replies {
				if w.Code >= 500 || !strings.HasPrefix(w.Body.String(), "{") {
					f.t.Errorf("request %d: %d %s", i, w.Code, w.Body)
				}
			}
		})
	})
}
