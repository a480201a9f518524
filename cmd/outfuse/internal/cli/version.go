package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
)

// linkedVersion is set only by the linker, in scripts/dist.sh. Go reads no version from the tags of a
// repository that has no module at its root.
var linkedVersion string

// version reads no settings, so that it answers even where they are broken.
func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version, commit, Go version and platform",
		Example:           "  outfuse version",
		Args:              atMost(0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.started = true
			return a.say("outfuse version %s", cmd.Root().Version)
		},
	}
}

// thisBuild tells what is known of the binary. `go install` records no commit, and `go run` no version either.
func thisBuild() string {
	version, commit := linkedVersion, ""
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = fmt.Sprintf(" commit %.12s", setting.Value)
			}
		}
		if slices.Contains(info.Settings, debug.BuildSetting{Key: "vcs.modified", Value: "true"}) {
			commit += "+dirty"
		}
	}
	return fmt.Sprintf("%s%s %s %s/%s", cmp.Or(version, "(devel)"), commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
