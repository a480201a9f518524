package cli_test

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

// shell runs commands in this process, in an empty directory.
type shell struct {
	t     *testing.T
	env   map[string]string
	stdin io.Reader
	// stderr, if set, replaces the one that a result has.
	stderr io.Writer
	// interrupted runs each command as if a signal had already come.
	interrupted bool
}

type result struct {
	code           int
	stdout, stderr string
}

func newShell(t *testing.T) *shell {
	t.Chdir(t.TempDir())
	return &shell{t: t, env: make(map[string]string), stdin: strings.NewReader("")}
}

// run splits line at spaces. A pair of single quotes is an empty argument.
func (s *shell) run(line string) result {
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	var stdout, stderr strings.Builder
	p := cli.Process{Args: args, Getenv: func(name string) string { return s.env[name] }, Stdin: s.stdin, Stdout: &stdout, Stderr: &stderr}
	if s.stderr != nil {
		p.Stderr = s.stderr
	}
	ctx, interrupt := context.WithCancel(s.t.Context())
	defer interrupt()
	if s.interrupted {
		interrupt()
	}
	code := cli.Run(ctx, p)
	return result{code, stdout.String(), stderr.String()}
}

// says runs a command that must succeed with each of the texts in its output, and returns that.
func (s *shell) says(line string, texts ...string) string {
	s.t.Helper()
	r := s.run(line)
	if r.code != cli.ExitOK {
		s.t.Fatalf("%s: %+v", line, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout, text) {
			s.t.Errorf("%s: no %q in\n%s", line, text, r.stdout)
		}
	}
	return r.stdout
}

// fails runs a command that must print nothing but one line of error, with text in it.
func (s *shell) fails(line string, code int, text string) result {
	s.t.Helper()
	r := s.run(line)
	if r.code != code || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, text) {
		s.t.Errorf("%s: got %+v, want exit code %d and one line with %q", line, r, code, text)
	}
	return r
}

func (s *shell) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *shell) send(lines ...string) {
	s.t.Helper()
	s.write("in.jsonl", strings.Join(lines, "\n"))
	s.says("send in.jsonl")
}

// bury makes a dead letter for each id.
func (s *shell) bury(topic string, ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.send(`{"topic":"` + topic + `","id":"` + id + `"}`)
		s.says("skip --topic " + topic + " --id " + id)
	}
}

func (s *shell) wantNoFiles() {
	s.t.Helper()
	if files, err := os.ReadDir("."); len(files) > 0 || err != nil {
		s.t.Errorf("found %v, %v", files, err)
	}
}
