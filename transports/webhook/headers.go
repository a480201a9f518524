package webhook

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

const (
	headerID        = "Webhook-Id"
	headerTimestamp = "Webhook-Timestamp"
	headerSignature = "Webhook-Signature"
	headerTopic     = "Outfuse-Topic"
	headerKey       = "Outfuse-Key"
	headerType      = "Outfuse-Type"
)

// setHeaders fails if a part of m could not arrive as it is.
func (t target) setHeaders(req *http.Request, m outbox.Message, now time.Time) error {
	h := req.Header
	id, timestamp := transportkit.Escape(m.ID), strconv.FormatInt(now.Unix(), 10)
	if len(t.keys) > 0 {
		// Dots separate the signed fields, so one in the id would let a signature fit another split.
		if strings.Contains(id, ".") {
			id = strings.ReplaceAll(transportkit.Quote(m.ID), ".", "%2e")
		}
		h.Set(headerSignature, t.keys.sign(id, timestamp, m.Body))
	}
	h.Set(headerID, id)
	h.Set(headerTimestamp, timestamp)
	h.Set(headerTopic, transportkit.Escape(m.Topic))
	if m.Key != "" {
		h.Set(headerKey, transportkit.Escape(m.Key))
	}
	if m.Type != "" {
		h.Set(headerType, transportkit.Escape(m.Type))
	}
	if m.ContentType != "" {
		// Servers read this one themselves, and would not decode it.
		if !transportkit.IsPlain(m.ContentType) {
			return errors.New("the content type must be printable ASCII with no space at either end")
		}
		h.Set("Content-Type", m.ContentType)
	}
	if t.user != nil {
		password, _ := t.user.Password()
		req.SetBasicAuth(t.user.Username(), password)
	}

	for name, value := range m.Headers {
		if err := addHeader(h, name, transportkit.Escape(value)); err != nil {
			return fmt.Errorf("header %.64q %w", name, err)
		}
	}
	if h.Get("User-Agent") == "" {
		h.Set("User-Agent", "outfuse")
	}
	hideIdempotencyKeys(h)
	return nil
}

func addHeader(h http.Header, name, value string) error {
	name = http.CanonicalHeaderKey(name)
	switch {
	case !transportkit.IsToken(name):
		return errors.New("has a name that HTTP does not allow")
	case isReserved(name):
		return errors.New("is reserved")
	case name == "Content-Type" && h[name] != nil && refines(h.Get(name), value):
		return nil
	case name == "Content-Type" && h[name] != nil && refines(value, h.Get(name)):
	case h[name] != nil && h.Get(name) != value:
		return errors.New("is set already to another value, and HTTP ignores the case of names")
	case name == "User-Agent" && value == "":
		return errors.New("is empty, and would be left out")
	}
	h.Set(name, value)
	return nil
}

// refines reports whether one content type says all that another does. A producer may give the type
// both as a property and as a header, and the charset in only one of them.
func refines(fuller, other string) bool {
	fullerType, fullerParams, fullerErr := mime.ParseMediaType(fuller)
	otherType, otherParams, otherErr := mime.ParseMediaType(other)
	for name, value := range otherParams {
		if !strings.EqualFold(fullerParams[name], value) {
			return false
		}
	}
	return fullerErr == nil && otherErr == nil && fullerType == otherType
}

// isReserved reports whether a header is ours, or steers the connection and would not arrive.
func isReserved(name string) bool {
	switch name {
	case headerID, headerTimestamp, headerSignature, headerTopic, headerKey, headerType,
		"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	default:
		return false
	}
}

// hideIdempotencyKeys respells the headers that net/http takes as leave to repeat a failed request
// on each of its kept connections in turn. It looks for their canonical spelling only.
func hideIdempotencyKeys(h http.Header) {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := h[name]; ok {
			delete(h, name)
			h[strings.ToLower(name)] = values
		}
	}
}
