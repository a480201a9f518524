package transportkit

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// redactedError is a client's error with a text that is safe to log.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }

func (e *redactedError) Unwrap() error { return e.cause }

// shortestToken is the length from which one part of a path or query is taken for a secret. Hiding
// shorter ones, such as "in", would garble the rest of the error.
const shortestToken = 8

// Redact keeps a URL's path and query, where tokens live, out of the error of an HTTP request.
func Redact(err error, u *url.URL) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	// What net/http quotes came from the server, and may be any part of the request.
	text := err.Error()
	if first, last := strings.Index(text, `"`), strings.LastIndex(text, `"`); first < last {
		text = text[:first] + "…" + text[last+1:]
	}
	// A caller's own transport may name the URL, or a part of it, encoded or not.
	for _, whole := range [...]string{u.RawQuery, u.EscapedPath(), u.Path} {
		if len(whole) > 1 {
			text = strings.ReplaceAll(text, whole, "…")
		}
	}
	parts := strings.FieldsFunc(u.EscapedPath()+"/"+u.Path+"/"+u.RawQuery, func(r rune) bool { return strings.ContainsRune("/&=", r) })
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) }) // one part can be inside another
	for _, part := range parts {
		if len(part) >= shortestToken {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	return &redactedError{text: text, cause: err}
}
