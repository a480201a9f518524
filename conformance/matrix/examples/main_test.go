// Package examples_test runs the programs in examples/, and outboxtest on the real stores.
package examples_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

const examples = "../../../examples"

func TestMain(m *testing.M) { servers.Main(m) }

// program is an example that has been built.
type program struct {
	t    *testing.T
	path string
	// env is all that it gets, so that it can reach none of the developer's own servers.
	env []string
}

func build(t *testing.T, name string, env ...string) program {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	// With -race it can reuse the packages that these tests were built from. Without symbols it links faster.
	cmd := exec.CommandContext(t.Context(), "go", "build", "-race", "-buildvcs=false", "-ldflags=-s -w", "-o", path, examples+"/"+name)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	return program{t: t, path: path, env: append(env, "GORACE=atexit_sleep_ms=0")}
}

// run returns what it printed and logged. It must succeed.
func (p program) run(args ...string) (stdout, stderr string) {
	p.t.Helper()
	var out, log strings.Builder
	cmd := exec.CommandContext(p.t.Context(), p.path, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = filepath.Dir(p.path), p.env, &out, &log
	if err := cmd.Run(); err != nil {
		p.t.Fatalf("%s: %v\n%s%s", filepath.Base(p.path), err, &out, &log)
	}
	return out.String(), log.String()
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// wantAll ignores order.
func wantAll(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("want %q in:\n%s", want, got)
	}
}
