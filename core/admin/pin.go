package admin

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Pin returns how many messages match, and the filter narrowed to exactly those, as they are now.
// An action with that filter leaves alone whatever is shelved or changes later, for instance while
// an operator is being asked. The filter takes 8 bytes for each message.
func (a *Admin) Pin(ctx context.Context, f Filter) (pinned Filter, n int, err error) {
	return a.pin(ctx, f, func(outbox.Shelved) {})
}

// pin also tells counted of each message.
func (a *Admin) pin(ctx context.Context, f Filter, counted func(outbox.Shelved)) (pinned Filter, n int, err error) {
	pinned = f
	// If nothing matches, a later read need not go past the start of the shelf.
	pinned.Through, pinned.Until = " ", time.Time{}
	var only fingerprints
	for m, err := range a.List(ctx, f) {
		if err != nil {
			return Filter{}, 0, err
		}
		counted(m)
		only = append(only, fingerprintOf(m.Slot))
		pinned.Through, pinned.Limit = m.ShelfID, len(only)
		if m.ShelvedAt.After(pinned.Until) {
			pinned.Until = m.ShelvedAt
		}
	}
	slices.Sort(only)
	pinned.only = &only
	return pinned, len(only), nil
}

// fingerprints is a set of messages on the shelf, each at one version. It is sorted before use.
//
// A range of shelf ids or of times can't stand for such a set. Both come from the clock of whoever
// shelves a message, so one whose clock is behind, or whose commit is slow, lands inside the range.
type fingerprints []uint64

func fingerprintOf(slot outbox.Slot) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", slot.Version, slot.ShelfID))
	return binary.BigEndian.Uint64(sum[:])
}

func (set fingerprints) has(slot outbox.Slot) bool {
	_, found := slices.BinarySearch(set, fingerprintOf(slot))
	return found
}

func (set fingerprints) MarshalText() ([]byte, error) {
	packed, err := binary.Append(nil, binary.BigEndian, []uint64(set))
	return base64.StdEncoding.AppendEncode(nil, packed), err
}

func (set *fingerprints) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(packed)%8 != 0 {
		return errors.New(`"only" must come unchanged from a dry run's batch`)
	}
	for one := range slices.Chunk(packed, 8) {
		*set = append(*set, binary.BigEndian.Uint64(one))
	}
	slices.Sort(*set)
	return nil
}
