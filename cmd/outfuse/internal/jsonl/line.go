package jsonl

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/outfuse/outfuse/core/outbox"
)

const (
	fieldNames = "topic, key, id, type, content_type, headers, deliver_at, body and body_base64"
	timeForm   = `an RFC 3339 time with its zone, such as "2030-01-31T09:00:00Z"`
)

// fields is a line as written. It is decoded with the second version of encoding/json, because the
// first alters invalid Unicode and accepts repeated names and any case.
type fields struct {
	Topic       string         `json:"topic"`
	Key         string         `json:"key"`
	ID          string         `json:"id"`
	Type        string         `json:"type"`
	ContentType string         `json:"content_type"`
	Headers     headers        `json:"headers"`
	DeliverAt   *string        `json:"deliver_at"`
	Body        jsontext.Value `json:"body"`
	BodyBase64  *string        `json:"body_base64"`
}

// parse returns a valid message that shares no memory with line.
func parse(line []byte) (outbox.Message, error) {
	if !utf8.Valid(line) {
		return outbox.Message{}, errors.New("it is not UTF-8: save the input as UTF-8, or put a binary body in body_base64")
	}
	if first, _ := utf8.DecodeRune(bytes.TrimSpace(line)); first != '{' {
		return outbox.Message{}, fmt.Errorf(`it starts with %q, and so is not a JSON object: give each message a line such as {"topic":"orders","body":"…"}`, string(first))
	}
	var f fields
	if err := json.Unmarshal(line, &f, json.RejectUnknownMembers(true)); err != nil {
		return outbox.Message{}, explain(err, line)
	}

	m := outbox.Message{Topic: f.Topic, Key: f.Key, ID: f.ID, Type: f.Type, ContentType: f.ContentType, Headers: f.Headers}
	var timeErr, bodyErr error
	m.DeliverAt, timeErr = f.deliverAt()
	m.Body, bodyErr = f.body()
	if invalid, ok := errors.AsType[*outbox.InvalidError](m.Validate()); ok {
		return m, fmt.Errorf("the %s %s", invalid.Field, invalid.Problem)
	}
	return m, errors.Join(timeErr, bodyErr)
}

// headers stops reading at their limit, since a line has room for millions.
type headers map[string]string

func (h *headers) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch start, err := d.ReadToken(); {
	case err != nil || start.Kind() == 'n':
		return err
	case start.Kind() != '{':
		return errors.New("headers must be an object")
	}
	for size := 0; d.PeekKind() != '}'; {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if token, err = d.ReadToken(); err != nil {
			return err
		}
		if token.Kind() != '"' {
			return fmt.Errorf("header %.64q must be a string, in double quotes", name)
		}
		value := token.String()
		if size += len(name) + len(value); size > outbox.MaxHeaderBytes {
			return fmt.Errorf("the headers are over the limit of %d bytes", outbox.MaxHeaderBytes)
		}
		if *h == nil {
			*h = make(headers)
		}
		(*h)[name] = value
	}
	_, err := d.ReadToken()
	return err
}

func (f fields) deliverAt() (time.Time, error) {
	if f.DeliverAt == nil {
		return time.Time{}, nil
	}
	// RFC 3339 allows lower case, and a space for the T.
	text := strings.Replace(strings.ToUpper(*f.DeliverAt), " ", "T", 1)
	// strftime's %z writes an offset as +0100, and PostgreSQL as +01.
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		t, err := time.Parse(layout, text)
		if err != nil {
			continue
		}
		if t.IsZero() { // a message would take it for no time at all
			return t, errors.New("deliver_at is outside the years 1970 to 9999")
		}
		return t, nil
	}
	return time.Time{}, fmt.Errorf("deliver_at is %.64q, but must be %s", *f.DeliverAt, timeForm)
}

func (f fields) body() ([]byte, error) {
	switch {
	case f.BodyBase64 != nil && f.Body != nil:
		return nil, errors.New("it has both body and body_base64")
	case f.BodyBase64 != nil:
		body, err := base64.StdEncoding.Strict().DecodeString(*f.BodyBase64)
		if err != nil {
			return nil, fmt.Errorf("body_base64 must be standard base64 with padding: %w", err)
		}
		return body, nil
	case f.Body.Kind() == '"':
		return jsontext.AppendUnquote(nil, f.Body)
	default:
		return f.Body, nil
	}
}

// explain puts a decoder's error in terms of the line instead of Go's types.
func explain(err error, line []byte) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON ends too soon: each message must be whole on one line")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if jsontext.Value(line[:syntax.ByteOffset]).IsValid() {
			return fmt.Errorf("bad JSON at byte %d: each message must end its line, with LF or CRLF and no comma", syntax.ByteOffset+1)
		}
		return fmt.Errorf("bad JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	switch name := semantic.JSONPointer.LastToken(); {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %.64q: the fields are %s", name, fieldNames)
	case semantic.Err != nil: // only the headers give a cause of their own
		return semantic.Err
	case name == "deliver_at":
		return errors.New("deliver_at must be " + timeForm)
	default:
		return fmt.Errorf("%s must be a string, in double quotes", name)
	}
}
