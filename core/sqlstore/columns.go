package sqlstore

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// timeArg is NULL for the zero time.
func (s *Store[T]) timeArg(t time.Time) any {
	switch {
	case t.IsZero():
		return s.cfg.Dialect.NoTime
	case s.cfg.Dialect.Time != nil:
		return s.cfg.Dialect.Time(t)
	default:
		return t.UTC()
	}
}

// timeColumns lists columns of the shelf for a SELECT.
func (s *Store[T]) timeColumns(columns ...string) string {
	if asText := s.cfg.Dialect.TimeAsText; asText != nil {
		for i, column := range columns {
			columns[i] = asText(column)
		}
	}
	return strings.Join(columns, ", ")
}

// timeDest scans a time that is never NULL, by the driver's own fast path if it has times.
func (s *Store[T]) timeDest(to *time.Time) any {
	if s.cfg.Dialect.Time == nil {
		return to
	}
	return timeColumn{to}
}

// timeColumn scans a time, RFC 3339 text or NULL.
type timeColumn struct{ to *time.Time }

func (c timeColumn) Scan(src any) (err error) {
	switch src := src.(type) {
	case nil:
		*c.to = time.Time{}
	case time.Time:
		*c.to = src
	case string:
		*c.to, err = time.Parse(time.RFC3339, src)
	case []byte:
		*c.to, err = time.Parse(time.RFC3339, string(src))
	default:
		err = fmt.Errorf("a %T is not a time", src)
	}
	return err
}

// keyArg is a shelf id, a record's name, or a part of the inbox's key.
func (s *Store[T]) keyArg(key string) any {
	if s.cfg.Dialect.BinaryKeys {
		return []byte(key)
	}
	return key
}

// nullIfEmpty keeps a message that has no chain, or no fingerprint, out of the index of those.
func nullIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// bodyArg keeps an empty body from becoming NULL.
func bodyArg(body []byte) []byte {
	if body == nil {
		return []byte{}
	}
	return body
}

func headersArg(headers map[string]string) any {
	if len(headers) == 0 {
		return nil
	}
	return HeadersJSON(headers)
}

// HeadersJSON encodes headers as they are stored. It is empty if there are none.
func HeadersJSON(headers map[string]string) string {
	if len(headers) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(headers) // strings always encode
	return string(encoded)
}

// decodeHeaders reads a JSON object, which the schema guarantees. Other languages may have written
// values that aren't strings, and those are kept as their JSON text.
func decodeHeaders(encoded []byte) map[string]string {
	if len(encoded) == 0 {
		return nil
	}
	var values map[string]json.RawMessage
	if json.Unmarshal(encoded, &values) != nil {
		// Valid to the database but not to Go, as with endless nesting. It must not stop the topic.
		return map[string]string{"outfuse-unreadable-headers": string(encoded)}
	}
	headers := make(map[string]string, len(values))
	for name, value := range values {
		text := string(value)
		if value[0] == '"' {
			_ = json.Unmarshal(value, &text)
		}
		headers[name] = text
	}
	return headers
}
