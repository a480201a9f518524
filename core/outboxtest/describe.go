package outboxtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Bounds on a failure's text.
const (
	maxListed    = 20
	maxBodyShown = 200
)

// contents says what there is in place of want, with the nearest misses first.
func contents(all []sighting, want outbox.Message) string {
	if len(all) == 0 {
		return "The outbox holds nothing. Has the transaction committed?"
	}
	slices.SortStableFunc(all, func(a, b sighting) int {
		return cmp.Compare(len(differences(a.Message, want)), len(differences(b.Message, want)))
	})
	return fmt.Sprintf("The outbox holds %d, nearest first:%s", len(all), list(all, want))
}

// list starts a line for each message.
func list(all []sighting, want outbox.Message) string {
	var b strings.Builder
	for _, s := range all[:min(len(all), maxListed)] {
		if want.CreatedAt.IsZero() {
			s.CreatedAt = time.Time{} // every message has one, and it seldom matters
		}
		fmt.Fprintf(&b, "\n  %s %s", s.place, describe(s.Message))
		if names := differences(s.Message, want); len(names) > 0 {
			fmt.Fprintf(&b, " differs in %s", strings.Join(names, ", "))
		}
	}
	if len(all) > maxListed {
		fmt.Fprintf(&b, "\n  and %d more", len(all)-maxListed)
	}
	return b.String()
}

// describe shows the fields that are set.
func describe(m outbox.Message) string {
	var fields []string
	text := func(name, value string) {
		if value != "" {
			fields = append(fields, fmt.Sprintf("%s: %q", name, value))
		}
	}
	instant := func(name string, value time.Time) {
		if !value.IsZero() {
			fields = append(fields, name+": "+value.UTC().Format(time.RFC3339Nano))
		}
	}
	text("Topic", m.Topic)
	text("Key", m.Key)
	text("Type", m.Type)
	text("ContentType", m.ContentType)
	if len(m.Headers) > 0 {
		fields = append(fields, fmt.Sprintf("Headers: %q", m.Headers))
	}
	if len(m.Body) > maxBodyShown {
		fields = append(fields, fmt.Sprintf("Body: %#q... (%d bytes)", m.Body[:maxBodyShown], len(m.Body)))
	} else if m.Body != nil {
		fields = append(fields, fmt.Sprintf("Body: %#q", m.Body))
	}
	instant("CreatedAt", m.CreatedAt)
	instant("DeliverAt", m.DeliverAt)
	text("ID", m.ID)
	return "{" + strings.Join(fields, ", ") + "}"
}
