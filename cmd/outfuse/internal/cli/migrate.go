package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
)

func (a *app) migrate(cmd *cobra.Command) {
	cmd.Use = "migrate"
	cmd.Short = "Create or upgrade the schema"
	cmd.Long = `Create or upgrade the outbox's tables. Any number of processes can do so at once.
On SQLite, send and relay do it themselves.

It also mends what a relay refuses to run on, such as a sequence that is behind the pending messages.
Run it after every restore, before the writers start.`
	cmd.Example = `  outfuse migrate --store postgres://app@localhost/shop
  outfuse migrate --store postgres:// --schema outbox --print > outbox.sql`

	printOnly := cmd.Flags().Bool("print", false, "print the script instead of running it, without connecting")
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		a.store.Create = true
		return a.withStore(ctx, func(store stores.Store) error {
			if *printOnly {
				return a.printMigrations(store)
			}
			slow := time.AfterFunc(3*time.Second, func() {
				a.log.Info("still migrating: a long transaction that has used the outbox may have to end first")
			})
			defer slow.Stop()
			if err := store.Migrate(ctx); err != nil {
				return storeError(ctx, store, err)
			}
			return a.say("The schema is up to date.")
		})
	})
}

func (a *app) printMigrations(store stores.Store) error {
	migrations, err := store.Migrations()
	if err != nil {
		return err
	}
	for _, m := range migrations {
		if err := a.say("%s\n", strings.TrimSpace(m.Script)); err != nil {
			return err
		}
	}
	return nil
}
