package cli

import (
	"context"
	"io"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

func (a *app) deadList(cmd *cobra.Command) {
	cmd.Use = "list [ID...]"
	cmd.Short = "List messages, oldest first"
	cmd.Example = `  outfuse dead list
  outfuse dead list --topic orders --since 24h --json
  outfuse dead list --state scheduled`

	selected := newSelection(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON Lines")
	cmd.RunE = a.action(func(ctx context.Context, ids []string) error {
		selected.all = true
		if err := selected.take(ids); err != nil {
			return err
		}
		return a.withAdminDespite(ctx, harmlessToLooking, func(operator *admin.Admin) error {
			if *asJSON {
				return a.listJSON(selected.messages(ctx, operator))
			}
			return a.listTable(selected.messages(ctx, operator))
		})
	})
}

func (a *app) listJSON(messages iter.Seq2[outbox.Shelved, error]) error {
	encoder := display.NewEncoder(a.Stdout)
	for m, err := range messages {
		if err == nil {
			err = encoder.Encode(admin.SummaryOf(m))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) listTable(messages iter.Seq2[outbox.Shelved, error]) error {
	table := display.NewTable("ID", "TOPIC", "KEY", "SUBSCRIPTION", "STATE", "REASON", "ATTEMPTS", "SINCE", "DUE", "LAST ERROR")
	for m, err := range messages {
		if err != nil {
			return err
		}
		table.Add(m.ID, m.Topic, m.Key, m.Subscription, stateOf(m), string(m.Reason), strconv.Itoa(m.Attempts),
			display.Time(m.ShelvedAt), display.Time(m.Due), m.LastError)
	}
	if table.Len() == 0 {
		return a.say("No messages match.")
	}
	_, err := io.WriteString(a.Stdout, table.String())
	return err
}

func stateOf(m outbox.Shelved) string {
	if admin.SummaryOf(m).BlocksKey {
		return string(m.State) + ", blocks its key"
	}
	return string(m.State)
}
