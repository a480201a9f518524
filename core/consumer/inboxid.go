package consumer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

var errNoID = errors.New("the inbox needs an id that stays the same on each delivery, and this message came with none: " +
	"have its producer set one, or take one from the message in Config.Identify")

// eventID returns the name under which the inbox records a CloudEvent. An event's id is unique only
// within its source, so two shops can each send an event 1001.
//
// It reports false for any other message, and for an event that goes by another id than its own.
func eventID(m outbox.Message) (string, bool) {
	source, id := m.Headers["ce-source"], m.Headers["ce-id"]
	if source == "" || id == "" || id != m.ID && id != m.Headers[fullFieldPrefix+"id"] {
		return "", false
	}
	return fmt.Sprintf("event:%x", sha256.Sum256([]byte(source+"\x00"+id))), true
}

// isRecorded reports whether the inbox has the entry, and leaves it as it is.
func isRecorded[Tx any](ctx context.Context, inbox outbox.Inbox[Tx], entry outbox.InboxEntry) (bool, error) {
	absent := errors.New("it is not recorded")
	_, err := inbox.Once(ctx, entry, func(context.Context, Tx) error { return absent })
	if errors.Is(err, absent) {
		return false, nil
	}
	return err == nil, err
}
