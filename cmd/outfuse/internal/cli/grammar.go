package cli

import "github.com/spf13/cobra"

// Grammar returns the commands and their flags, to be read and not run.
func Grammar() *cobra.Command { return new(app).root() }
