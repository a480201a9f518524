package transportkit

import (
	"context"
	"net"
	"net/http/httptrace"
	"os"
	"sync/atomic"
)

// maxResends is how many dead connections one request will work through.
const maxResends = 32

// Resend calls send, which makes an HTTP request with the context that it is given. It calls it again
// if that failed on a connection kept from an earlier request, before any of a reply had come.
//
// A server or load balancer can drop its idle connections without a word, and the client finds out
// only by using each. That says nothing of the destination's health, so it must not trip a breaker.
// A failure on a new connection is the destination's, and is returned.
func Resend(ctx context.Context, send func(ctx context.Context, again bool) error) error {
	var failedOn net.Conn
	for resends := 0; ; resends++ {
		var got atomic.Pointer[httptrace.GotConnInfo] // nil without a connection, and once a reply has begun
		err := send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn:              func(info httptrace.GotConnInfo) { got.Store(&info) },
			GotFirstResponseByte: func() { got.Store(nil) },
		}), resends > 0)
		// A connection that comes up twice is alive: over HTTP/2, only the request was reset.
		conn := got.Load()
		if err == nil || conn == nil || !conn.Reused || conn.Conn == failedOn || ctx.Err() != nil || os.IsTimeout(err) || resends == maxResends {
			return err
		}
		failedOn = conn.Conn
	}
}
