package webhook_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/webhook"
)

// forgetful is a receiver behind a load balancer that can forget its open connections. It tells the
// client nothing until the next request comes down one of them.
type forgetful struct {
	*httptest.Server
	// era rises to forget the connections that were opened before.
	era      atomic.Int64
	received atomic.Int64
}

type eraKey struct{}

func newForgetful(t *testing.T, burst int) *forgetful {
	f := new(forgetful)
	var together sync.WaitGroup // makes each request of the burst open a connection
	together.Add(burst)
	f.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Context().Value(eraKey{}) != f.era.Load() {
			panic(http.ErrAbortHandler)
		}
		if body, _ := io.ReadAll(r.Body); int64(len(body)) == r.ContentLength && f.received.Add(1) <= int64(burst) {
			together.Done()
			together.Wait()
		}
	}))
	f.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, eraKey{}, f.era.Load())
	}
	f.Start()
	t.Cleanup(f.Close)
	return f
}

func TestConnectionsThatTheReceiverHasDroppedCauseNoFault(t *testing.T) {
	const burst = 32
	traced := &http.Transport{MaxIdleConnsPerHost: burst}
	defer traced.CloseIdleConnections()
	for name, client := range map[string]*http.Client{"default": nil, "wrapped": {Transport: roundTripper(traced.RoundTrip)}} {
		t.Run(name, func(t *testing.T) {
			receiver := newForgetful(t, burst)
			p := open(t, webhook.Config{URL: receiver.URL, Client: client})
			p.Publish(t.Context(), outbox.Batch{Entries: make([]outbox.Entry, burst)})
			receiver.era.Add(1)
			for _, size := range []int{0, 5, 1 << 20} {
				if got := publish(t.Context(), p, outbox.Message{Body: bytes.Repeat([]byte("x"), size)}); got.Outcome != outbox.Confirmed {
					t.Errorf("a body of %d bytes gave %v", size, got)
				}
			}
			if n := receiver.received.Load(); n != burst+3 {
				t.Errorf("%d messages arrived, want %d", n, burst+3)
			}
		})
	}
}

func TestAMessageThatBreaksItsConnectionIsSentAtMostTwice(t *testing.T) {
	for _, body := range []string{"", "body"} {
		var poisoned atomic.Int32
		p := serve(t, "/", func(_ http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Idempotency-Key") == "k" { // which net/http takes as leave to try every connection
				poisoned.Add(1)
				panic(http.ErrAbortHandler)
			}
		})
		poison := outbox.Message{Body: []byte(body), Headers: map[string]string{"Idempotency-Key": "k"}}
		if got := publish(t.Context(), p, poison); got.Outcome != outbox.Faulted || poisoned.Load() != 1 {
			t.Errorf("on a new connection, body %q gave %v after %d requests", body, got, poisoned.Load())
		}
		p.Publish(t.Context(), outbox.Batch{Entries: make([]outbox.Entry, 32)})
		if got := publish(t.Context(), p, poison); got.Outcome != outbox.Faulted || poisoned.Load() != 3 {
			t.Errorf("on a kept connection, body %q gave %v after %d requests", body, got, poisoned.Load()-1)
		}
	}
}

// Over HTTP/2, a receiver that hangs up resets one stream, and the connection lives on.
func TestAResetStreamIsSentAtMostTwiceByAnyClient(t *testing.T) {
	var requests, resets atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.ProtoMajor != 2 || resets.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	// This one turns HTTP/2 on by itself, as any that has no TLS settings or dialler does.
	bare := new(http.Transport)
	bare.CloseIdleConnections() // which makes it do so now
	defer bare.CloseIdleConnections()
	bare.TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	for name, transport := range map[string]http.RoundTripper{"bare": bare, "wrapped": roundTripper(server.Client().Transport.RoundTrip)} {
		p := open(t, webhook.Config{URL: server.URL, Client: &http.Client{Transport: transport}})
		for _, c := range []struct {
			resets, requests int32
			want             outbox.Outcome
		}{{0, 1, outbox.Confirmed}, {1, 2, outbox.Confirmed}, {100, 2, outbox.Faulted}} {
			resets.Store(c.resets)
			requests.Store(0)
			if got := publish(t.Context(), p, outbox.Message{Body: []byte("body")}); got.Outcome != c.want || requests.Load() != c.requests {
				t.Errorf("with the %s transport and %d resets, got %v after %d requests", name, c.resets, got, requests.Load())
			}
		}
	}
}
