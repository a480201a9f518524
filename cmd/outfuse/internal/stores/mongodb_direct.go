package stores

import (
	"context"
	"net"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// redialEvery is how often the address is tried afresh, while it leads to a secondary.
const redialEvery = 2 * time.Second

// redialer follows a failover for a client with directConnection, which looks for no other member.
// The driver would keep its connections to the old primary for good, even after the address has
// moved. So they are closed whenever a heartbeat finds a secondary.
type redialer struct {
	mu       sync.Mutex
	open     map[*redialedConn]bool
	closedAt time.Time
}

func followAddress(opts *options.ClientOptions) {
	r := &redialer{open: make(map[*redialedConn]bool)}
	opts.SetDialer(r).SetServerMonitor(&event.ServerMonitor{ServerHeartbeatSucceeded: r.heard})
	if opts.HeartbeatInterval == nil {
		opts.SetHeartbeatInterval(redialEvery)
	}
}

func (r *redialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	tracked := &redialedConn{conn, r}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[tracked] = true
	return tracked, nil
}

func (r *redialer) heard(heartbeat *event.ServerHeartbeatSucceededEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A new connection starts with a heartbeat, which mustn't close it again at once.
	if heartbeat.Reply.Kind != "RSSecondary" || time.Since(r.closedAt) < redialEvery/2 {
		return
	}
	r.closedAt = time.Now()
	for conn := range r.open {
		_ = conn.Conn.Close() // the driver notices, and closes its side
	}
}

type redialedConn struct {
	net.Conn
	owner *redialer
}

func (c *redialedConn) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.open, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}
