package nats

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

func eventBinding() transportkit.Binding {
	return transportkit.Binding{Prefix: "ce-", PercentEncoded: true, ContentTypeAttribute: true}
}

// encode escapes header values, which the client would trim and rid of line breaks. Its result
// shares no memory with e, since a stuck write can outlast Publish.
func encode(subject string, e outbox.Entry, events transportkit.Events) (*nats.Msg, error) {
	m, err := events.Wrap(e.Message)
	if err != nil {
		return nil, err
	}
	own := [...]struct{ name, value string }{
		{nats.MsgIdHdr, e.DedupToken()},
		{transportkit.HeaderID, m.ID},
		{transportkit.HeaderKey, m.Key},
		{transportkit.HeaderType, m.Type},
		{transportkit.HeaderContentType, m.ContentType},
	}
	header := make(nats.Header, len(own)+len(m.Headers))
	for _, h := range own {
		if h.value != "" {
			header.Set(h.name, transportkit.Escape(h.value))
		}
	}
	for name, value := range m.Headers {
		if name == transportkit.HeaderContentType && value != "" && value == m.ContentType {
			continue // it has been set
		}
		if err := checkHeader(name, m.Body); err != nil {
			return nil, fmt.Errorf("header %.64q %w", name, err)
		}
		header.Set(name, transportkit.Escape(value))
	}
	return &nats.Msg{Subject: subject, Header: header, Data: bytes.Clone(m.Body)}, nil
}

func checkHeader(name string, body []byte) error {
	switch {
	case !transportkit.IsToken(name):
		return errors.New("has a name that NATS does not allow")
	case isReserved(name):
		return errors.New("is reserved")
	case name == "Status" && len(body) == 0:
		return errors.New("needs a body, or clients take the message for a notice from the server")
	default:
		return nil
	}
}

// isReserved reports whether a header is ours, or one that the server may obey: Nats-Rollup
// empties a stream.
func isReserved(name string) bool {
	switch name {
	case transportkit.HeaderID, transportkit.HeaderKey, transportkit.HeaderType, transportkit.HeaderContentType:
		return true
	default:
		return strings.HasPrefix(strings.ToLower(name), "nats-")
	}
}
