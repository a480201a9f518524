// Grammar prints a line for each command and flag of outfuse. `make api` keeps them in the snapshot.
package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

func main() {
	root := cli.Grammar()
	root.InitDefaultHelpFlag()
	root.InitDefaultVersionFlag()
	describe(root)
}

func describe(cmd *cobra.Command) {
	fmt.Println(cmd.CommandPath())
	for _, alias := range cmd.Aliases {
		fmt.Println(cmd.CommandPath(), "is also", alias)
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := cmd.CommandPath() + " --" + flag.Name
		fmt.Println(name, flag.Value.Type())
		if flag.Shorthand != "" {
			fmt.Println(name, "is also -"+flag.Shorthand)
		}
		if cmd.PersistentFlags().Lookup(flag.Name) != nil {
			fmt.Println(name, "is inherited")
		}
	})
	for _, sub := range cmd.Commands() {
		describe(sub)
	}
}
