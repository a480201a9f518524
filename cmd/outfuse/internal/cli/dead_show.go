package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

func (a *app) deadShow(cmd *cobra.Command) {
	cmd.Use = "show [ID...]"
	cmd.Short = "Show whole messages, with headers and body"
	cmd.Long = "Show whole messages. What doesn't print is spelt out; --json gives a body exactly."
	cmd.Example = `  outfuse dead show 0198c2f4-7b1e-7c3a-9d52-6f0e8a41b7c9
  outfuse dead show --topic orders --limit 1 --json | jq -j .body`

	selected := newSelection(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON Lines")
	cmd.RunE = a.action(func(ctx context.Context, ids []string) error {
		if err := selected.take(ids); err != nil {
			return err
		}
		return a.withAdminDespite(ctx, harmlessToLooking, func(operator *admin.Admin) error { return a.show(ctx, operator, selected, *asJSON) })
	})
}

func (a *app) show(ctx context.Context, operator *admin.Admin, selected *selection, asJSON bool) error {
	shown := 0
	for m, err := range selected.messages(ctx, operator) {
		if err == nil {
			m, err = operator.Show(ctx, m.ShelfID)
		}
		switch {
		case errors.Is(err, outbox.ErrNotFound): // replayed or dropped since it was listed
			continue
		case err != nil:
		case asJSON:
			err = display.NewEncoder(a.Stdout).Encode(admin.DetailsOf(m))
		case shown > 0:
			err = a.say("\n%s", formatMessage(m))
		default:
			err = a.say("%s", formatMessage(m))
		}
		if err != nil {
			return err
		}
		shown++
	}
	if shown == 0 {
		return errors.New("no messages match")
	}
	return nil
}

func formatMessage(m outbox.Shelved) string {
	var b strings.Builder
	field := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%-14s%s\n", label+":", display.Text(value))
		}
	}
	field("ID", m.ID)
	field("Topic", m.Topic)
	field("Key", m.Key)
	field("Type", m.Type)
	field("Content type", m.ContentType)
	field("Subscription", m.Subscription)
	field("State", stateOf(m))
	field("Reason", string(m.Reason))
	field("Attempts", strconv.Itoa(m.Attempts))
	field("Last error", m.LastError)
	field("Created", display.Time(m.CreatedAt))
	field("Since", display.Time(m.ShelvedAt))
	field("Due", display.Time(m.Due))
	field("Shelf ID", m.ShelfID)
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		field("Header", name+": "+m.Headers[name])
	}
	field("Body", display.Count(len(m.Body), "byte"))
	// The indent keeps a body from passing for the fields of another message.
	for line := range strings.Lines(string(m.Body)) {
		b.WriteString("    " + display.Escape(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return strings.TrimSuffix(b.String(), "\n")
}
