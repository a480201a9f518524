package sqlstore

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// These encode a list of any length as one argument, a JSON array. A message's own strings are in
// upper-case hex, because another language can put bytes in a table that JSON can't carry.

// HexJSON encodes keys or topics.
func HexJSON(texts []string) string { return listJSON(texts, hexOf) }

// IDsJSON encodes the ids of refs, in hex.
func IDsJSON(refs []outbox.Ref) string {
	return listJSON(refs, func(r outbox.Ref) string { return hexOf(r.ID) })
}

// PositionsJSON encodes positions.
func PositionsJSON(positions []int64) string {
	return listJSON(positions, func(p int64) int64 { return p })
}

type handleRow struct {
	Position int64  `json:"position"`
	IDHex    string `json:"id_hex"`
}

func newHandleRow(h outbox.Handle) handleRow { return handleRow{h.Position, hexOf(h.ID)} }

// HandlesJSON encodes handles as objects with position and id_hex.
func HandlesJSON(handles []outbox.Handle) string { return listJSON(handles, newHandleRow) }

// MovesJSON encodes moves as objects with position, id_hex and the shelf's own columns.
func MovesJSON(moves []outbox.Move) string {
	type row struct {
		handleRow
		ShelfID      string        `json:"shelf_id"`
		Subscription string        `json:"subscription"`
		State        outbox.State  `json:"state"`
		ShelvedAt    string        `json:"shelved_at"`
		Due          string        `json:"due,omitzero"`
		Attempts     int           `json:"attempts"`
		Reason       outbox.Reason `json:"reason"`
		LastError    string        `json:"last_error"`
	}
	return listJSON(moves, func(m outbox.Move) row {
		r := row{
			handleRow: newHandleRow(m.Handle), ShelfID: m.ShelfID,
			Subscription: m.Label.Subscription, State: m.Label.State, ShelvedAt: TextTime(m.Label.ShelvedAt),
			Attempts: m.Label.Attempts, Reason: m.Label.Reason, LastError: m.Label.LastError,
		}
		if !m.Label.Due.IsZero() {
			r.Due = TextTime(m.Label.Due)
		}
		return r
	})
}

// SlotsJSON encodes slots as objects with shelf_id and version.
func SlotsJSON(slots []outbox.Slot) string {
	type row struct {
		ShelfID string `json:"shelf_id"`
		Version int64  `json:"version"`
	}
	return listJSON(slots, func(s outbox.Slot) row { return row(s) })
}

// TextTime spells a time in RFC 3339 with a fixed width, so that it sorts as text.
func TextTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func listJSON[From, To any](items []From, convert func(From) To) string {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	encoded, _ := json.Marshal(converted) // strings and integers always encode
	return string(encoded)
}

func hexOf(text string) string { return fmt.Sprintf("%X", text) }
