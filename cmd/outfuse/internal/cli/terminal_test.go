//go:build unix

package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

// terminal returns the person's end of a new terminal, and the command's.
func terminal(t *testing.T) (person, command *os.File) {
	t.Helper()
	person, command, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		command.Close()
		person.Close()
	})
	return person, command
}

func TestDeletingAsksFirst(t *testing.T) {
	for line, question := range map[string]string{
		"purge --topic a": `Delete 2 pending messages of topic "a" for good? [y/N]`,
		"dead drop --all": "Delete 2 messages for good? [y/N]",
	} {
		s := newShell(t)
		s.bury("a", "1", "2")
		s.send(`{"topic":"a"}`, `{"topic":"a"}`)
		person, command := terminal(t)
		s.stdin = command
		// The question shows each time that the refusal before it deleted nothing.
		for _, answer := range []string{"\n", "no\n", "\x04", "y\n"} {
			if _, err := io.WriteString(person, answer); err != nil {
				t.Fatal(err)
			}
			r := s.run(line)
			if agreed := answer == "y\n"; !strings.HasPrefix(r.stderr, question) ||
				agreed != (r.code == cli.ExitOK) || agreed != strings.HasSuffix(r.stdout, "ed 2 messages.\n") {
				t.Errorf("%s, answered %q: %+v", line, answer, r)
			}
		}
	}
}

func TestProgressIsShownOnATerminalOnly(t *testing.T) {
	s := newShell(t)
	s.write("in.jsonl", strings.Repeat(`{"topic":"a"}`+"\n", 1001))
	if r := s.run("send in.jsonl"); r.stdout != "Added 1001 messages.\n" || r.stderr != "" {
		t.Errorf("without a terminal: %+v", r)
	}

	person, command := terminal(t)
	shown := make(chan string)
	go func() {
		text, _ := bufio.NewReader(person).ReadString('$')
		shown <- text
	}()
	s.stderr = command
	if out := s.says("purge --topic a --yes"); out != "Purged 1001 messages.\n" {
		t.Errorf("standard output is %q", out)
	}
	if _, err := io.WriteString(command, "$"); err != nil {
		t.Fatal(err)
	}
	if text := <-shown; !strings.Contains(text, "Purging") || !strings.Contains(text, "99%") {
		t.Errorf("the terminal shows %q", text)
	}
}

func TestWatchRedrawsTheWorstThatFits(t *testing.T) {
	s := newShell(t)
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf(`{"topic":"t%02d"}`, i))
	}
	s.send(lines...)
	s.says("hold --dependency email")
	person, command := terminal(t)
	if err := pty.Setsize(person, &pty.Winsize{Rows: 12, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	exited := make(chan int)
	go func() {
		exited <- cli.Run(ctx, cli.Process{Args: []string{"status", "--watch"}, Getenv: func(string) string { return "" }, Stdout: command, Stderr: command})
	}()

	screens := bufio.NewReader(person)
	next := func() (screen string) {
		for !strings.HasSuffix(screen, "\x1b[J") {
			part, err := screens.ReadString('J')
			if err != nil {
				t.Fatal(err)
			}
			screen += part
		}
		return screen
	}
	if screen := next(); strings.Count(screen, "\n") != 11 || !strings.Contains(screen, "… and 97 more") || !strings.Contains(screen, "email") {
		t.Errorf("the screen is:\n%s", screen)
	}
	s.says("hold t99")
	next() // it may have been read before the hold
	if screen := next(); !strings.HasPrefix(strings.Split(screen, "\n")[2], "t99") {
		t.Errorf("the screen is:\n%s", screen)
	}
	if interrupt(); <-exited != cli.ExitOK {
		t.Error("an interruption counts as a failure")
	}
}
