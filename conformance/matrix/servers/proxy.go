package servers

import (
	"context"
	"net"
	"net/url"
	"sync"
	"testing"
)

// Proxy stands between a client and a server, to stage network faults.
type Proxy struct {
	// URL is the server's URL with the proxy's address in it.
	URL string

	tb testing.TB
	wg sync.WaitGroup

	mu      sync.Mutex
	target  string
	era     context.Context // ends at the next Cut, and with it the connections made before
	endEra  context.CancelFunc
	flowing chan struct{} // closed unless stalled
}

// NewProxy starts a proxy to the host and port of serverURL, until the end of the test.
func NewProxy(tb testing.TB, serverURL string) *Proxy {
	tb.Helper()
	u := withPort(tb, serverURL)
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		tb.Fatal(err)
	}

	p := &Proxy{tb: tb, target: u.Host, flowing: make(chan struct{})}
	p.era, p.endEra = context.WithCancel(context.Background())
	close(p.flowing)
	u.Host = listener.Addr().String()
	p.URL = u.String()

	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.wg.Wait()
	})
	return p
}

func withPort(tb testing.TB, serverURL string) *url.URL {
	tb.Helper()
	u, err := url.Parse(serverURL)
	if err != nil || u.Port() == "" {
		tb.Fatal("a proxy needs a URL with a port")
	}
	return u
}

// MoveTo sends new connections to another server and leaves the open ones where they are, as when a
// name in the DNS is changed.
func (p *Proxy) MoveTo(serverURL string) {
	p.tb.Helper()
	target := withPort(p.tb, serverURL).Host
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Cut closes every connection, and hangs up on new ones until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEra()
}

// Stall keeps connections open, but passes nothing on until Restore.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stalled() {
		p.flowing = make(chan struct{})
	}
}

// Restore undoes Cut and Stall.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.era.Err() != nil {
		p.era, p.endEra = context.WithCancel(context.Background())
	}
	if p.stalled() {
		close(p.flowing)
	}
}

func (p *Proxy) stalled() bool {
	select {
	case <-p.flowing:
		return false
	default:
		return true
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.era)
	target := p.target
	p.mu.Unlock()
	defer cancel()

	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	p.wg.Go(func() { defer cancel(); p.forward(ctx, client, server) })
	p.wg.Go(func() { defer cancel(); p.forward(ctx, server, client) })
	<-ctx.Done()
}

func (p *Proxy) forward(ctx context.Context, from, to net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		flowing := p.flowing
		p.mu.Unlock()
		select {
		case <-flowing:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
