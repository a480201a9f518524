package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Each assertion takes the rule that it checks, and opens its failure with it.

// clockSkew is how far a database's clock may be from ours. It is less than any time zone's offset.
const clockSkew = 10 * time.Minute

func wantEqual[T comparable](r *rig, rule string, got, want T) {
	if got != want {
		r.failf("%s: got %s, want %s", rule, show(got), show(want))
	}
}

func wantList[T comparable](r *rig, rule string, got, want []T) {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same < max(len(got), len(want)) {
		r.failf("%s: got %d items, want %d; from index %d, got %s, want %s",
			rule, len(got), len(want), same, show(got[same:]), show(want[same:]))
	}
}

// wantSet is wantList in any order.
func wantSet[T comparable](r *rig, rule string, got, want []T) {
	if missing, extra := subtract(want, got), subtract(got, want); len(missing)+len(extra) > 0 {
		r.failf("%s: missing %s, unexpected %s", rule, show(missing), show(extra))
	}
}

func (r *rig) wantError(rule string, got, want error) {
	if !errors.Is(got, want) {
		r.failf("%s: got error %v, want %q", rule, got, want)
	}
}

// wantTime allows for a store that rounds to the millisecond.
func (r *rig) wantTime(rule string, got, want time.Time) {
	if got.IsZero() != want.IsZero() || got.Sub(want).Abs() >= time.Millisecond {
		r.failf("%s, to the millisecond: got %s, want %s", rule, got, want)
	}
}

func (r *rig) wantRecent(rule string, got time.Time) {
	if now := time.Now(); got.Sub(now).Abs() > clockSkew {
		r.failf("%s: got %s, want about %s", rule, got, now)
	}
}

func (r *rig) wantBytes(rule string, got, want []byte) {
	if !bytes.Equal(got, want) {
		wantList(r, rule+", byte for byte", got, want)
	}
}

// wantOrder compares messages by their refs, and minds their order only along a key.
func (r *rig) wantOrder(rule string, got, want []outbox.Message) {
	wantSet(r, rule, refsOf(got), refsOf(want))
	gotByKey, wantByKey := idsByKey(got), idsByKey(want)
	for _, key := range slices.Sorted(maps.Keys(wantByKey)) {
		if key != "" {
			wantList(r, rule+", in order along key "+show(key), gotByKey[key], wantByKey[key])
		}
	}
}

func (r *rig) wantHead(rule string, q outbox.HeadQuery, want ...outbox.Message) {
	r.wantOrder(rule, messagesOf(r.head(q).Entries), want)
}

func (r *rig) wantPending(rule string, want ...outbox.Message) {
	r.wantHead(rule, outbox.HeadQuery{}, want...)
}

func (r *rig) wantListed(rule string, q outbox.ShelfQuery, want ...string) {
	wantList(r, rule, shelfIDs(r.list(q)), want)
}

func (r *rig) wantShelf(rule string, want ...string) {
	r.wantListed(rule, outbox.ShelfQuery{}, want...)
}

// wantMessage compares every field. Nil and empty bodies and headers are alike.
func (r *rig) wantMessage(rule string, got, want outbox.Message) {
	rule += " for message " + show(want.ID)
	wantEqual(r, rule+": topic, key and id", got.Ref(), want.Ref())
	wantEqual(r, rule+": Type", got.Type, want.Type)
	wantEqual(r, rule+": ContentType", got.ContentType, want.ContentType)
	wantSet(r, rule+": Headers", pairs(got.Headers), pairs(want.Headers))
	r.wantBytes(rule+": Body", got.Body, want.Body)
	r.wantTime(rule+": CreatedAt", got.CreatedAt, want.CreatedAt)
	r.wantTime(rule+": DeliverAt", got.DeliverAt, want.DeliverAt)
}

func (r *rig) wantShelved(rule string, got, want outbox.Shelved) {
	wantEqual(r, rule+": Slot", got.Slot, want.Slot)
	wantEqual(r, rule+": Subscription", got.Subscription, want.Subscription)
	wantEqual(r, rule+": State", got.State, want.State)
	wantEqual(r, rule+": Attempts", got.Attempts, want.Attempts)
	wantEqual(r, rule+": Reason", got.Reason, want.Reason)
	wantEqual(r, rule+": LastError", got.LastError, want.LastError)
	wantEqual(r, rule+": Chain", got.Chain, want.Chain)
	wantEqual(r, rule+": Fingerprint", got.Fingerprint, want.Fingerprint)
	r.wantTime(rule+": ShelvedAt", got.ShelvedAt, want.ShelvedAt)
	r.wantTime(rule+": Due", got.Due, want.Due)
	r.wantMessage(rule, got.Message, want.Message)
}

func (r *rig) wantRecord(rule string, got, want outbox.Record) {
	wantEqual(r, rule+": Name", got.Name, want.Name)
	wantEqual(r, rule+": Version of "+show(want.Name), got.Version, want.Version)
	r.wantBytes(rule+": Value of "+show(want.Name), got.Value, want.Value)
}

// show formats a value for a failure, cut short if it is long.
func show[T any](value T) string {
	const most = 400
	text := fmt.Sprintf("%+v", value)
	switch v := any(value).(type) {
	case string, []string, []outbox.Ref, [][2]string:
		// Quoted, since a trailing space can be the whole difference.
		text = fmt.Sprintf("%q", v)
	}
	if len(text) > most {
		return fmt.Sprintf("%.*s...", most, text)
	}
	return text
}
