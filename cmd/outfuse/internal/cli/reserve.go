package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

func (a *app) reserve(cmd *cobra.Command) {
	cmd.Use = "reserve --topic NAME --subscription NAME"
	cmd.Short = "Keep a topic for a consumer that reads it from the store"
	cmd.Long = `Keep a topic for the consumer that reads it straight from the store. Relays leave it alone
until it is released. A consumer does this when it first runs, so reserve a topic only
if its messages can come before that.`
	cmd.Example = `  outfuse reserve --topic jobs --subscription worker`

	var topic, subscription string
	cmd.Flags().Var(name(&topic), "topic", "the topic to reserve")
	cmd.Flags().Var(name(&subscription), "subscription", "the consumer that will read it")
	settings.Scope(cmd, "topic", "subscription")

	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if topic == "" || subscription == "" {
			return misuse("reserve needs --topic and --subscription")
		}
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			if err := operator.Reserve(ctx, topic, subscription); err != nil {
				return err
			}
			return a.say("Reserved topic %q for subscription %q. Running relays leave it alone within two sweeps.", topic, subscription)
		})
	})
}

func (a *app) release(cmd *cobra.Command) {
	cmd.Use = "release --topic NAME"
	cmd.Short = "Give a reserved topic back to the relays"
	cmd.Long = `Give a reserved topic back to the relays, which then send its pending messages.
Stop its consumers first. The messages that they have parked stay: see "outfuse dead".`
	cmd.Example = `  outfuse release --topic jobs`

	var topic string
	cmd.Flags().Var(name(&topic), "topic", "the topic to release")
	settings.Scope(cmd, "topic")

	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if topic == "" {
			return misuse("release needs --topic")
		}
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			err := operator.Release(ctx, topic)
			if errors.Is(err, outbox.ErrNotFound) {
				return fmt.Errorf("topic %q is not reserved", topic)
			}
			if err != nil {
				return err
			}
			return a.say("Released topic %q to the relays.", topic)
		})
	})
}
