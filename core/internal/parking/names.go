package parking

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// What this file computes is stored, and so must never change.

// ChainOf names the chain in which a subscription parks a key's messages. It is empty for no key.
func ChainOf(subscription, topic, key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(subscription + "\x00" + topic + "\x00" + key))
	return hex.EncodeToString(sum[:16])
}

// Fingerprint is the same for each delivery of a message to a subscription. It takes in more than
// the id, since nothing makes a producer's ids unique, and a match means that a message is dropped.
func Fingerprint(subscription string, m *outbox.Message) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q%q%q%q%q", subscription, m.Topic, m.Key, m.ID, m.Type)
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		fmt.Fprintf(h, "%q%q", name, m.Headers[name])
	}
	h.Write([]byte{0})
	h.Write(m.Body)
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// A parked message's shelf id has the form of a UUIDv7, so that it is listed among the shelf's other
// messages by time. Its first 15 digits, apart from the version, are its place in its chain.
const placeLength = len("tttttttt-tttt-7ttt")

// idAfter returns a shelf id that sorts after last, whatever the clock of the process that made that one.
func idAfter(last string) string {
	place := uint64(time.Now().UnixMilli()) << 12
	if len(last) >= placeLength {
		digits := strings.ReplaceAll(last[:placeLength], "-", "")
		if before, err := strconv.ParseUint(digits[:12]+digits[13:], 16, 64); err == nil {
			place = max(place, before+1)
		}
	}
	return idAt(fmt.Sprintf("%08x-%04x-7%03x", place>>28, place>>12&0xffff, place&0xfff))
}

// idAt returns a new shelf id at the same place as another.
func idAt(id string) string { return id[:min(len(id), placeLength)] + outbox.NewID()[placeLength:] }
