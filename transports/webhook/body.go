package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
)

var errBodyReturned = errors.New("the request has ended")

// maxCopied is the largest body that is copied, which lets net/http send it in one write with the headers.
const maxCopied = 64 << 10

// lendBody gives req a body that can be read again from its start. net/http needs that to repeat a
// request which the server never processed, as when an HTTP/2 server retires its connection.
//
// net/http may go on reading after Do has returned, when the bytes are the caller's again, so the
// loan of a large body must be ended by then.
func lendBody(req *http.Request, body []byte) (end func()) {
	req.ContentLength, end = int64(len(body)), func() {}
	var open func() io.ReadCloser
	switch {
	case len(body) == 0:
		open = func() io.ReadCloser { return http.NoBody }
	case len(body) <= maxCopied:
		copied := bytes.Clone(body)
		open = func() io.ReadCloser { return io.NopCloser(bytes.NewReader(copied)) }
	default:
		l := &loan{body: bytes.NewReader(body)}
		open, end = func() io.ReadCloser { return io.NopCloser(io.NewSectionReader(l, 0, int64(len(body)))) }, l.end
	}
	req.Body, req.GetBody = open(), func() (io.ReadCloser, error) { return open(), nil }
	return end
}

type loan struct {
	mu   sync.Mutex
	body *bytes.Reader // nil once ended
}

func (l *loan) ReadAt(p []byte, offset int64) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.body == nil {
		return 0, errBodyReturned
	}
	return l.body.ReadAt(p, offset)
}

func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.body = nil
}
