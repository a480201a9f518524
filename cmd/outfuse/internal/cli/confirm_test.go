//go:build unix

package cli_test

import (
	"bufio"
	"database/sql"
	"io"
	"strings"
	"testing"
)

func TestPurgeAsksAgainIfItsBacklogHasGrown(t *testing.T) {
	s := newShell(t)
	s.send(`{"topic":"elsewhere","id":"uncounted"}`, `{"topic":"a","id":"counted"}`)
	person, command := terminal(t)
	s.stdin, s.stderr = command, command
	done := make(chan result)
	go func() { done <- s.run("purge --topic a") }()
	screen := bufio.NewReader(person)
	awaitQuestion := func(want string) {
		t.Helper()
		if shown, err := screen.ReadString(']'); err != nil || !strings.Contains(shown, want) {
			t.Fatalf("the terminal shows %q (%v), want %q", shown, err, want)
		}
	}

	awaitQuestion("Delete 1 pending message")
	// SQLite has one writer at a time, so this stands for the late commit of an earlier position.
	execute(t, "UPDATE outfuse_messages SET topic = 'a'")
	if _, err := io.WriteString(person, "y\ny\n"); err != nil {
		t.Fatal(err)
	}
	if r := <-done; r.stdout != "Purged 2 messages.\n" {
		t.Fatalf("got %+v", r)
	}
	awaitQuestion("Delete 2 pending messages")
}

func TestDropCountsAndDeletesNothingThatAConsumerWillRetry(t *testing.T) {
	s := newShell(t)
	s.bury("a", "refused", "retrying")
	execute(t, "UPDATE outfuse_shelf SET subscription = 'mail' WHERE id = 'retrying'")
	person, command := terminal(t)
	s.stdin = command
	if _, err := io.WriteString(person, "y\n"); err != nil {
		t.Fatal(err)
	}
	if r := s.run("dead drop --topic a"); !strings.HasPrefix(r.stderr, "Delete 1 message ") || r.stdout != "Dropped 1 message.\n" {
		t.Errorf("got %+v", r)
	}
	s.says("dead drop --topic a --yes", "Dropped 0 messages.", "--state dead")
	s.says("dead drop retrying --yes", "Dropped 1 message.")
}

// execute changes the default store behind the command's back.
func execute(t *testing.T, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", "outfuse.db")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(statement); err != nil {
		t.Fatal(err)
	}
}
