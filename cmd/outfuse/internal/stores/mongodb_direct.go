package stores

import (
	"context"
	"net"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// redialEvery is how often the address is tried afresh, while the client is connected to a secondary.
const redialEvery = 2 * time.Second

// redialer follows a failover for a client with directConnection, which looks for no other member.
// The driver would keep its connections to the old primary for good, even after the address has
// moved. So they are closed when a heartbeat finds a secondary, and a new connection finds the primary.
type redialer struct {
	url string

	mu   sync.Mutex
	open map[*redialedConn]bool
}

func followAddress(url string, opts *options.ClientOptions) {
	r := &redialer{url: url, open: make(map[*redialedConn]bool)}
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
	if heartbeat.Reply.Kind != "RSSecondary" || !r.addressHasPrimary() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.open {
		_ = conn.Conn.Close() // the driver notices, and connects again
	}
}

func (r *redialer) addressHasPrimary() bool {
	ctx, cancel := context.WithTimeout(context.Background(), redialEvery)
	defer cancel()
	client, err := mongo.Connect(options.Client().ApplyURI(r.url).SetMinPoolSize(0))
	if err != nil {
		return false
	}
	defer func() { _ = client.Disconnect(ctx) }()
	var hello struct {
		IsPrimary bool `bson:"isWritablePrimary"`
	}
	err = client.Database("admin").RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello)
	return err == nil && hello.IsPrimary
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
