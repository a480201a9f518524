package admin

import (
	"time"
	"unicode/utf8"

	"github.com/outfuse/outfuse/core/outbox"
)

// Summary is a message on the shelf, as the API and the command list it in JSON.
type Summary struct {
	ID           string        `json:"id"`
	Topic        string        `json:"topic"`
	Reason       outbox.Reason `json:"reason"`
	State        outbox.State  `json:"state"`
	Key          string        `json:"key,omitzero"`
	Type         string        `json:"type,omitzero"`
	ContentType  string        `json:"content_type,omitzero"`
	Subscription string        `json:"subscription,omitzero"`
	Attempts     int           `json:"attempts"`
	LastError    string        `json:"last_error,omitzero"`
	CreatedAt    time.Time     `json:"created_at"`
	Since        time.Time     `json:"since"`
	Due          time.Time     `json:"due,omitzero"`
	ShelfID      string        `json:"shelf_id"`
	// BlocksKey is set if its consumer handles no later message of its key before this one.
	BlocksKey bool `json:"blocks_key,omitzero"`
}

// SummaryOf leaves out the body and the headers.
func SummaryOf(m outbox.Shelved) Summary {
	return Summary{
		ID: m.ID, Topic: m.Topic, Reason: m.Reason, State: m.State, Key: m.Key, Type: m.Type, ContentType: m.ContentType,
		Subscription: m.Subscription, Attempts: m.Attempts, LastError: m.LastError,
		CreatedAt: m.CreatedAt.UTC(), Since: m.ShelvedAt.UTC(), Due: m.Due.UTC(), ShelfID: m.ShelfID, BlocksKey: blocksKey(m),
	}
}

// Details is a whole message on the shelf, as the API and the command show it in JSON.
type Details struct {
	Summary
	Headers map[string]string `json:"headers,omitempty"`
	// Body is set if the body is UTF-8, and BodyBase64 otherwise.
	Body       *string `json:"body,omitzero"`
	BodyBase64 []byte  `json:"body_base64,omitzero"`
}

// DetailsOf takes a message that [Admin.Show] has returned.
func DetailsOf(m outbox.Shelved) Details {
	if !utf8.Valid(m.Body) {
		return Details{Summary: SummaryOf(m), Headers: m.Headers, BodyBase64: m.Body}
	}
	return Details{Summary: SummaryOf(m), Headers: m.Headers, Body: new(string(m.Body))}
}
