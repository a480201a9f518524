package consumer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/transportkit"
)

const (
	// madeUpIDPrefix starts the id of a message that came with none. Such an id differs on each
	// delivery, and the prefix lets [Once] know that, even after a stay among the dead letters.
	madeUpIDPrefix = "no-id:"
	// fullFieldPrefix starts the header that keeps a field which was too long.
	fullFieldPrefix = "outfuse-full-"
)

func hasMadeUpID(m outbox.Message) bool { return strings.HasPrefix(m.ID, madeUpIDPrefix) }

// makeStorable fits another producer's message to what shelves and inboxes keep, and loses nothing
// of it. It does so on arrival, so that a handler sees the same on a retry as at first.
func makeStorable(m *outbox.Message, subscription string) {
	m.Topic, m.DeliverAt = cmp.Or(m.Topic, subscription), time.Time{}
	if m.ID == "" {
		m.ID = madeUpIDPrefix + outbox.NewID()
	}
	if year := m.CreatedAt.UTC().Year(); year < 1970 || year > 9999 {
		m.CreatedAt = time.Now()
	}
	if m.Validate() == nil {
		return
	}

	headers := make(map[string]string, len(m.Headers))
	for name, value := range m.Headers {
		headers[cmp.Or(asText(name), transportkit.Quote(""))] = asText(value)
	}
	for name, field := range map[string]*string{
		"id": &m.ID, "topic": &m.Topic, "key": &m.Key, "type": &m.Type, "content-type": &m.ContentType,
	} {
		if *field = asText(*field); len(*field) > outbox.MaxNameBytes {
			headers[fullFieldPrefix+name] = *field
			*field = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(*field)))
		}
	}
	m.Headers = headers
}

func asText(s string) string {
	if utf8.ValidString(s) && !strings.ContainsRune(s, 0) {
		return s
	}
	return transportkit.Quote(s)
}
