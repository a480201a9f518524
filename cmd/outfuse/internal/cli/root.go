package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/breakers"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
)

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "outfuse",
		Short: "A transactional outbox with a circuit breaker for each topic",
		Long: `Outfuse relays the messages that an application commits to its own database.
Each topic has a circuit breaker, so one that fails doesn't hold up the others.

A flag that is not given comes from its variable, and then from the --config file:
--batch-size from OUTFUSE_BATCH_SIZE or "batch-size:". One that selects or confirms
needs its command's name too: OUTFUSE_PURGE_YES, or "yes:" under "purge:".
A flag may be given only once, except that a LIST adds up.

The exit code is 0 on success, 1 on failure and 2 on misuse.`,
		Example: `  outfuse demo
  echo '{"topic":"orders","key":"42","body":{"total":19}}' | outfuse send
  outfuse relay --to 'http://localhost:8080/hooks/{topic}'`,
		Version:       thisBuild(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetArgs(append([]string{}, a.Args...)) // given nil, cobra would read the real ones
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(flagError)

	flags := root.PersistentFlags()
	flags.String(settings.ConfigFlag, "", "read settings from this YAML `FILE`")
	flags.StringVar(&a.store.URL, "store", "sqlite:outfuse.db", "the database's `URL`: "+stores.Forms)
	flags.StringVar(&a.store.Schema, "schema", "", "the `NAME` of the SQL schema that holds the tables")
	flags.StringVar(&a.store.TablePrefix, "table-prefix", stores.DefaultTablePrefix, "the `TEXT` that starts each table's name")
	flags.BoolVar(&a.store.DisableNotify, "disable-notify", false, "do without PostgreSQL's LISTEN and NOTIFY")
	flags.StringVar(&a.breakersURL, "breakers", "", "keep the breakers' state at this `URL`, and not in the store: "+breakers.Forms)
	settings.Expand(flags, "store", "breakers")
	choiceFlag(root, flags, &a.logLevel, "log-level", "info", "debug", "warn", "error")
	choiceFlag(root, flags, &a.logFormat, "log-format", "text", "json")

	addGroup(root, "Move messages:", a.demo, a.migrate, a.send, a.relay, a.consume)
	addGroup(root, "Operate:", a.status, a.trip, a.hold, a.reset, a.dead, a.skip, a.purge, a.reserve, a.release)
	root.AddCommand(a.version())
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	refuseUnknownCommands(root)
	watchRepeats(root)
	root.PersistentPreRunE = refuseRepeats
	return root
}

// refuseUnknownCommands covers the places where cobra would print help and succeed.
func refuseUnknownCommands(root *cobra.Command) {
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		if cmd.HasSubCommands() {
			cmd.Args, cmd.RunE = unknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		if cmd.Name() == "help" {
			cmd.Args = func(_ *cobra.Command, args []string) error {
				found, rest, err := root.Find(args)
				return cmp.Or(err, unknownCommand(found, rest))
			}
		}
	}
}

// A definition describes a command that already has its place in the tree.
type definition func(cmd *cobra.Command)

func addGroup(parent *cobra.Command, title string, definitions ...definition) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, define := range definitions {
		cmd := &cobra.Command{GroupID: title, Args: atMost(0), ValidArgsFunction: cobra.NoFileCompletions}
		parent.AddCommand(cmd)
		define(cmd)
	}
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], similar[0])
	}
	return fmt.Errorf("unknown command %q; see `%s --help`", args[0], cmd.CommandPath())
}

func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return fmt.Errorf("unexpected argument %q; see `%s --help`", args[n], cmd.CommandPath())
		}
		return nil
	}
}

func flagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return settings.Invalid(invalid.GetFlag(), invalid.GetValue(), invalid.Unwrap())
	}
	// Its own text would repeat the value in -secret=….
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%s; a flag's full name takes two dashes", unknown.GetSpecifiedName())
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}
