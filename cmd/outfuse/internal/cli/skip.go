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

func (a *app) skip(cmd *cobra.Command) {
	cmd.Use = "skip --topic NAME --key KEY"
	cmd.Short = "Make a dead letter of a blocked key's first message"
	cmd.Long = "Make a dead letter of a key's first pending message, so that the rest go on.\nStatus lists the blocked keys.\n\n" +
		"With --subscription, quarantine a consumer's message so that it no longer blocks its key:\n" +
		"at once if it is in the store, and otherwise in place of its next try."
	cmd.Example = `  outfuse skip --topic orders --key 42
  outfuse skip --topic audit --id 0198c2f4-7b1e-7c3a-9d52-6f0e8a41b7c9
  outfuse skip --subscription emails --id order-42`

	var ref outbox.Ref
	var subscription string
	flags := cmd.Flags()
	flags.Var(name(&ref.Topic), "topic", "the message's topic")
	flags.Var(name(&ref.Key), "key", "the blocked `KEY`")
	flags.Var(name(&ref.ID), "id", "the `ID` of a message that has no key, or of one message of --key")
	flags.Var(name(&subscription), "subscription", "the consumer that keeps failing on --id")
	settings.Scope(cmd, "topic", "key", "id", "subscription")

	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if subscription != "" {
			return a.skipDelivery(ctx, subscription, ref)
		}
		if ref.Topic == "" || ref.Key == "" && ref.ID == "" {
			return misuse("skip needs --topic and --key, or --id for a message without a key")
		}
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			skipped, err := operator.Skip(ctx, ref)
			if errors.Is(err, outbox.ErrNotFound) {
				return notPending(ref)
			}
			if err != nil {
				return err
			}
			return a.say("Skipped message %q, which is now a dead letter.", skipped.ID)
		})
	})
}

func (a *app) skipDelivery(ctx context.Context, subscription string, ref outbox.Ref) error {
	if ref.ID == "" || ref != (outbox.Ref{ID: ref.ID}) {
		return misuse("skip --subscription needs --id, and takes neither --topic nor --key")
	}
	return a.withAdmin(ctx, func(operator *admin.Admin) error {
		if err := operator.SkipDelivery(ctx, subscription, ref.ID); err != nil {
			return err
		}
		return a.say("If subscription %q has message %q, it goes on without it, and the message is quarantined.", subscription, ref.ID)
	})
}

func notPending(ref outbox.Ref) error {
	switch {
	case ref.ID == "":
		return fmt.Errorf("topic %q has no pending message with the key %q", ref.Topic, ref.Key)
	case ref.Key == "":
		return fmt.Errorf("topic %q has no pending message with the id %q and no key: if it has one, give --key too", ref.Topic, ref.ID)
	default:
		return fmt.Errorf("topic %q has no pending message with the id %q and the key %q", ref.Topic, ref.ID, ref.Key)
	}
}
