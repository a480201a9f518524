package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
)

// withoutQuery refuses a query on a route that would ignore it, as in POST /api/dead/drop?dry_run=true.
func withoutQuery(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			writeError(w, misuse("this route takes no query parameters"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// post makes a route of a function that acts on a JSON body.
//
// The narrowing fields are those without which the action would do more. Such a field may be left
// out, but not empty, so that an unset variable in a script never widens the action.
func post[Request, Reply any](act func(context.Context, Request) (Reply, error), narrowing ...string) http.Handler {
	return withoutQuery(respond(func(r *http.Request) (reply Reply, _ error) {
		body, err := readBody(r)
		if err != nil {
			return reply, err
		}
		var request Request
		if err = decode(body, &request); err == nil {
			err = checkFields(body, narrowing)
		}
		if err != nil {
			return reply, misuse("read the body: %w", err)
		}
		return act(r.Context(), request)
	}))
}

func readBody(r *http.Request) ([]byte, error) {
	// No form can send this type, and no script of another origin without asking first.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return nil, refusalError{http.StatusUnsupportedMediaType, "the Content-Type must be application/json"}
	}
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refusalError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", maxRequestBytes)}
	}
	if err != nil {
		return nil, misuse("read the body: %w", err)
	}
	return body, nil
}

func decode[T any](body []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // a misspelt filter would select more than was meant
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the first value")
	}
	return nil
}

// checkFields finds what decoding passes over in silence: a repeated field, of which it keeps the
// last, and a narrowing field that is empty. Like decoding, it ignores the case of a name.
func checkFields(body []byte, narrowing []string) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if _, err := decoder.Token(); err != nil { // the opening brace
		return err
	}
	var seen []string
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		name, _ := token.(string)
		isThisField := func(other string) bool { return strings.EqualFold(name, other) }
		if slices.ContainsFunc(seen, isThisField) {
			return fmt.Errorf("the field %q is there more than once", name)
		}
		if text := string(value); slices.ContainsFunc(narrowing, isThisField) && (text == "null" || text == `""`) {
			return fmt.Errorf("the field %q is empty: give it a value, or leave it out", name)
		}
		seen = append(seen, name)
	}
	return nil
}
