package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/core/outbox"
)

func (a *app) migrate(cmd *cobra.Command) {
	cmd.Use = "migrate"
	cmd.Short = "Create or upgrade the schema"
	cmd.Long = `Create or upgrade the outbox's tables. Any number of processes can do so at once.
On SQLite, send and relay do it themselves.

It also mends what a relay refuses to run on, such as a sequence that is behind the pending messages.
Run it after every restore, before the writers start.`
	cmd.Example = `  outfuse migrate --store postgres://app@localhost/shop
  outfuse migrate --store postgres:// --schema outbox --print > outbox.sql
  outfuse migrate --store postgres:// --print --from-version 1 > upgrade.sql`

	printOnly := cmd.Flags().Bool("print", false, "print the script instead of running it, without connecting")
	from := cmd.Flags().Int("from-version", 0, "with --print, print only the steps that a schema at version `N` lacks")
	settings.Scope(cmd, "from-version")
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if *from != 0 && !*printOnly {
			return misuse("--from-version needs --print: without that, migrate finds the version itself")
		}
		a.store.Create = true
		return a.withStore(ctx, func(store stores.Store) error {
			if *printOnly {
				return a.printMigrations(store, *from)
			}
			slow := time.AfterFunc(3*time.Second, func() {
				a.log.Info("still migrating: a long transaction that has used the outbox may have to end first")
			})
			defer slow.Stop()
			if err := store.Migrate(ctx); err != nil {
				return storeError(ctx, store, err)
			}
			if err := store.Check(ctx); outbox.RisksOnly(err, outbox.RiskHidden|outbox.RiskHiddenRecords) {
				a.log.Warn("this role can't tell whether the pending messages need mending", "error", err)
			}
			return a.say("The schema is up to date.")
		})
	})
}

func (a *app) printMigrations(store stores.Store, from int) error {
	migrations, err := store.Migrations()
	if err != nil {
		return err
	}
	if from < 0 || from > len(migrations) {
		return misuse(fmt.Sprintf("--from-version must be from 0 to %d for this store", len(migrations)))
	}
	for _, m := range migrations[from:] {
		if err := a.say("%s\n", strings.TrimSpace(m.Script)); err != nil {
			return err
		}
	}
	return nil
}
