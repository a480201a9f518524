//go:build unix

package docs_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

// prelude puts a reader's module in a workspace with ours, in place of fetching a release, which
// package release tests. `make test` is what runs this, so it is only rehearsed.
const prelude = `set -euo pipefail
go() {
	case "$*" in
	"mod init "*) command go "$@" && command go work use . ;;
	"get "*) command go list -m "${@:2}" ;;
	*) command go "$@" ;;
	esac
}
make() { command make --dry-run "$@"; }
`

// shell is a reader's terminal, in an empty directory.
type shell struct {
	t   *testing.T
	dir string
	env []string
	// swaps pairs what a page says, such as an address, with what the test has in its place.
	swaps []string
}

func newShell(t *testing.T, swaps ...string) *shell {
	t.Helper()
	s := &shell{t: t, dir: t.TempDir(), swaps: swaps}
	checkout := absolute(t, root)
	work, err := os.ReadFile(filepath.Join(checkout, "go.work"))
	suite.Check(t, err)
	s.save("go.work", strings.ReplaceAll(string(work), "\t./", "\t"+checkout+"/"))
	if sums, err := os.ReadFile(filepath.Join(checkout, "go.work.sum")); err == nil {
		s.save("go.work.sum", string(sums))
	}
	s.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OUTFUSE_") })
	// With -race, builds reuse the packages that these tests were built from.
	s.env = append(s.env, "GOWORK="+filepath.Join(s.dir, "go.work"), "GOFLAGS=-race -buildvcs=false", "no_proxy=*")
	return s
}

func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	suite.Check(t, err)
	return path
}

func (s *shell) cd(dir string) { s.dir = filepath.Join(s.dir, dir) }

func (s *shell) swapped(text string) string { return strings.NewReplacer(s.swaps...).Replace(text) }

func (s *shell) save(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	suite.Check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	suite.Check(s.t, os.WriteFile(path, []byte(s.swapped(content)), 0o600))
}

func (s *shell) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "bash", "-c", prelude+s.swapped(script))
	cmd.Dir, cmd.Env = s.dir, s.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// try returns all that a script writes.
func (s *shell) try(script string) (string, error) {
	out, err := s.command(script).CombinedOutput()
	return string(out), err
}

// run returns the standard output of a script that must succeed.
func (s *shell) run(script string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := s.command(script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

func (s *shell) want(script, want string) {
	s.t.Helper()
	if got := s.run(script); got != want {
		s.t.Errorf("%s printed %q, want %q", script, got, want)
	}
}

// job is a script that runs until the test ends.
type job struct {
	t      *testing.T
	log    string
	exited chan struct{}
}

func (s *shell) start(script string) *job {
	s.t.Helper()
	log, err := os.CreateTemp(s.t.TempDir(), "")
	suite.Check(s.t, err)
	defer log.Close()
	j := &job{t: s.t, log: log.Name(), exited: make(chan struct{})}
	cmd := s.command(script)
	cmd.Stdout, cmd.Stderr = log, log
	suite.Check(s.t, cmd.Start())
	go func() {
		defer close(j.exited)
		_ = cmd.Wait() // the end of the context kills it
	}()
	s.t.Cleanup(func() { <-j.exited })
	return j
}

func (j *job) output() string {
	out, err := os.ReadFile(j.log)
	suite.Check(j.t, err)
	return string(out)
}

// await waits for something that needs the job to be running.
func (j *job) await(what string, happened func() bool) {
	j.t.Helper()
	for giveUp := time.After(5 * time.Minute); !happened(); {
		select {
		case <-j.exited:
			j.t.Fatalf("it ended before %s:\n%s", what, j.output())
		case <-giveUp:
			j.t.Fatalf("gave up waiting until %s:\n%s", what, j.output())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (j *job) awaitOutput(text string) {
	j.t.Helper()
	j.await(fmt.Sprintf("it printed %q", text), func() bool { return strings.Contains(j.output(), text) })
}

// awaitListener waits for an address that the page gives.
func (s *shell) awaitListener(j *job, addr string) {
	s.t.Helper()
	j.await("it listened", func() bool {
		conn, err := net.Dial("tcp", s.swapped(addr))
		return err == nil && conn.Close() == nil
	})
}
