package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

func (a *app) purge(cmd *cobra.Command) {
	cmd.Use = "purge --topic NAME"
	cmd.Short = "Delete a topic's backlog"
	cmd.Long = `Delete a topic's pending messages for good, but none that are added after it has asked.
Unless the topic is held, a relay may send some of them meanwhile.`
	cmd.Example = `  outfuse hold orders && sleep 2 && outfuse purge --topic orders`

	var topic string
	cmd.Flags().Var(name(&topic), "topic", "the topic to empty")
	settings.Scope(cmd, "topic")
	consent := a.consent(cmd)

	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if topic == "" {
			return misuse("purge needs --topic")
		}
		if err := consent.possible(); err != nil {
			return err
		}
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			backlog, err := agreedBacklog(ctx, operator, topic, consent)
			if err != nil {
				return err
			}
			total := backlog.Count
			if total == 0 {
				return a.say("Topic %q has no pending messages.", topic)
			}
			bar := a.progress("Purging", total)
			purged, err := operator.Purge(ctx, backlog, admin.PurgeOptions{Progress: func(done, _ int) { bar.Set(done) }})
			bar.Close()
			if err != nil {
				return partly(ctx, "purged", purged, total, err)
			}
			return a.say("Purged %s.", display.Count(purged, "message"))
		})
	})
}

// agreedBacklog counts and asks, and does both again if the backlog has gained messages while it asked.
func agreedBacklog(ctx context.Context, operator *admin.Admin, topic string, consent *consent) (outbox.Backlog, error) {
	for {
		backlog, err := operator.Backlog(ctx, topic)
		if err != nil || backlog.Count == 0 || consent.given {
			return backlog, err
		}
		if err := consent.ask(ctx, fmt.Sprintf("Delete %s of topic %q for good?", display.Count(backlog.Count, "pending message"), topic)); err != nil {
			return backlog, err
		}
		if err := operator.CheckBacklog(ctx, backlog); !errors.Is(err, admin.ErrChanged) {
			return backlog, err
		}
		fmt.Fprintln(consent.Stderr, "More messages were committed into that backlog meanwhile, so nothing was deleted.")
	}
}
