package cli_test

import (
	"runtime"
	"testing"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

// Package conformance/matrix/release checks the builds that have a version.
func TestVersionAnswersWhateverTheSettings(t *testing.T) {
	s := newShell(t)
	s.env["OUTFUSE_CONFIG"] = "absent.yaml"
	want := "outfuse version (devel) " + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH + "\n"
	for _, line := range []string{"version", "--version"} {
		if got := s.says(line); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	s.fails("version 2", cli.ExitMisuse, `unexpected argument "2"`)
	s.wantNoFiles()
}
