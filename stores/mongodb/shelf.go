package mongodb

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/outfuse/outfuse/core/outbox"
)

type shelvedDocument struct {
	ShelfID string        `bson:"_id"`
	Version int64         `bson:"version"`
	Label   labelFields   `bson:",inline"`
	Message messageFields `bson:",inline"`
	// Fingerprint, like the label's Chain, is absent if it is empty. That keeps the message out of its index.
	Fingerprint string `bson:"fingerprint,omitempty"`
}

type labelFields struct {
	Subscription string        `bson:"subscription"`
	State        outbox.State  `bson:"state"`
	ShelvedAt    time.Time     `bson:"shelved_at"`
	Due          *time.Time    `bson:"due"` // null for never
	Attempts     int           `bson:"attempts"`
	Reason       outbox.Reason `bson:"reason"`
	LastError    string        `bson:"last_error"`
	Chain        string        `bson:"chain,omitempty"`
}

func newShelved(shelfID string, l outbox.Label, m *outbox.Message) shelvedDocument {
	return shelvedDocument{ShelfID: shelfID, Version: 1, Label: labelFieldsOf(l), Message: fieldsOf(m)}
}

func labelFieldsOf(l outbox.Label) labelFields {
	f := labelFields{
		Subscription: l.Subscription, State: l.State, ShelvedAt: l.ShelvedAt,
		Attempts: l.Attempts, Reason: l.Reason, LastError: l.LastError, Chain: l.Chain,
	}
	if !l.Due.IsZero() {
		f.Due = &l.Due
	}
	return f
}

func shelvedOf(d bson.Raw) outbox.Shelved {
	return outbox.Shelved{Slot: slotOf(d), Message: messageOf(d), Fingerprint: textOf(d.Lookup("fingerprint")), Label: outbox.Label{
		Subscription: textOf(d.Lookup("subscription")),
		State:        outbox.State(textOf(d.Lookup("state"))),
		ShelvedAt:    timeOf(d.Lookup("shelved_at")),
		Due:          timeOf(d.Lookup("due")),
		Attempts:     intOf(d.Lookup("attempts")),
		Reason:       outbox.Reason(textOf(d.Lookup("reason"))),
		LastError:    textOf(d.Lookup("last_error")),
		Chain:        textOf(d.Lookup("chain")),
	}}
}

func slotOf(d bson.Raw) outbox.Slot {
	return outbox.Slot{ShelfID: textOf(d.Lookup("_id")), Version: versionOf(d)}
}

func withShelfIDs(slots []outbox.Slot) bson.M {
	return bson.M{"_id": bson.M{"$in": each(slots, func(s outbox.Slot) string { return s.ShelfID })}}
}

// PutShelved implements [outbox.Shelf].
func (s *Store) PutShelved(ctx context.Context, m outbox.Shelved) error {
	document := newShelved(m.ShelfID, m.Label, &m.Message)
	document.Fingerprint = m.Fingerprint
	return insertOne(ctx, s.shelf, document)
}

// Relabel implements [outbox.Shelf].
func (s *Store) Relabel(ctx context.Context, r outbox.RelabelRequest) error {
	update := bson.M{"$set": labelFieldsOf(r.Label), "$inc": bson.M{"version": 1}}
	if r.Label.Chain == "" {
		update["$unset"] = bson.M{"chain": ""}
	}
	return updateOne(ctx, s.shelf, r.Slot.ShelfID, r.Slot.Version, update)
}

// Discard implements [outbox.Shelf].
func (s *Store) Discard(ctx context.Context, r outbox.SlotsRequest) (total int, err error) {
	byVersion := make(map[int64][]outbox.Slot)
	for _, slot := range r.Slots {
		byVersion[slot.Version] = append(byVersion[slot.Version], slot)
	}
	for version, slots := range byVersion {
		for chunk := range slices.Chunk(slots, maxBatch) {
			filter := withShelfIDs(chunk)
			filter["version"] = version
			n, err := writeSome(ctx, len(chunk), func(ctx context.Context) (int64, error) { return deleted(s.shelf.DeleteMany(ctx, filter)) })
			if total += n; err != nil {
				return total, err
			}
		}
	}
	return total, nil
}
