package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/core/admin"
)

func (a *app) dead(cmd *cobra.Command) {
	cmd.Use = "dead"
	cmd.Short = "List, show, replay or drop dead letters"
	cmd.Long = `Work with the messages that are out of the queue: dead and quarantined ones, and with
--state those that are waiting behind these, scheduled, or dispatched and kept by relay --retain.`
	cmd.Example = `  outfuse dead list --topic orders
  outfuse dead replay --topic orders --since 2h`
	addGroup(cmd, "Commands:", a.deadList, a.deadShow, a.deadReplay, a.deadDrop)
}

func (a *app) deadReplay(cmd *cobra.Command) {
	cmd.Use = "replay [ID...]"
	cmd.Short = "Send messages again"
	cmd.Long = "Put the selected messages at the tail of their topics, with their own ids.\nA consumer's go back to that consumer alone, each in its old place in its key."
	cmd.Example = `  outfuse dead replay --topic orders --reason refused --dry-run
  outfuse dead replay --all --limit 1000 --rate 50
  outfuse dead replay --state dispatched --since 30m`

	var perSecond float64
	selected := newSelection(cmd)
	cmd.Flags().Var(rate(&perSecond), "rate", "most messages replayed per second")
	settings.Scope(cmd, "rate")
	dryRun := cmd.Flags().Bool("dry-run", false, "say how many would be replayed, and change nothing")

	cmd.RunE = a.action(func(ctx context.Context, ids []string) error {
		if err := selected.take(ids); err != nil {
			return err
		}
		selected.filter = selected.filter.ForReplay()
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			filters, total, err := selected.pin(ctx, operator)
			if err != nil {
				return err
			}
			if *dryRun {
				return a.say("Would replay %s.", display.Count(total, "message"))
			}
			done, err := a.each(ctx, "Replaying", filters, total, perSecond, func(f admin.Filter, progress admin.Progress) (int, error) {
				return operator.Replay(ctx, f, admin.ReplayOptions{Rate: perSecond, Progress: progress})
			})
			if err != nil {
				return partly(ctx, "replayed", done, total, err)
			}
			return a.say("Replayed %s.", display.Count(done, "message"))
		})
	})
}

const sparedByDrop = "Those that a consumer has yet to handle are spared, unless you give their ids, --state dead or --state waiting."

func (a *app) deadDrop(cmd *cobra.Command) {
	cmd.Use = "drop [ID...]"
	cmd.Short = "Delete messages for good"
	cmd.Long = "Delete the selected messages for good.\n" + sparedByDrop
	cmd.Example = `  outfuse dead drop --topic orders --reason expired
  outfuse dead drop --all --yes`

	selected, consent := newSelection(cmd), a.consent(cmd)
	cmd.RunE = a.action(func(ctx context.Context, ids []string) error {
		if err := cmp.Or(selected.take(ids), consent.possible()); err != nil {
			return err
		}
		selected.filter = selected.filter.ForDrop()
		return a.withAdmin(ctx, func(operator *admin.Admin) error {
			filters, total, err := selected.pin(ctx, operator)
			if total > 0 {
				err = consent.ask(ctx, fmt.Sprintf("Delete %s for good?", display.Count(total, "message")))
			}
			if err != nil {
				return err
			}
			// Dropping a key's first message wakes the next, which may be one that is still to be dropped.
			slices.SortFunc(filters, func(x, y admin.Filter) int { return cmp.Compare(y.Through, x.Through) })
			done, err := a.each(ctx, "Dropping", filters, total, 0, func(f admin.Filter, progress admin.Progress) (int, error) {
				return operator.Drop(ctx, f, admin.DropOptions{All: true, Progress: progress})
			})
			if err != nil {
				return partly(ctx, "dropped", done, total, err)
			}
			if total == 0 && len(selected.filter.States) == 0 {
				return a.say("Dropped 0 messages. " + sparedByDrop)
			}
			return a.say("Dropped %s.", display.Count(done, "message"))
		})
	})
}

// each acts on one filter after another under one progress bar, and returns how many messages it
// changed. A rate other than zero holds between the filters, as act must make it hold within one.
func (a *app) each(ctx context.Context, label string, filters []admin.Filter, total int, perSecond float64, act func(admin.Filter, admin.Progress) (int, error)) (done int, _ error) {
	bar := a.progress(label, total)
	defer bar.Close()
	for i, f := range filters {
		if i > 0 && perSecond > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(float64(time.Second) / perSecond)):
			}
		}
		n, err := act(f, func(n, _ int) { bar.Set(done + n) })
		if done += n; err != nil {
			return done, err
		}
	}
	return done, nil
}
