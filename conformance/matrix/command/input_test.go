//go:build unix

package command

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestABadLineIsNamedAndNothingIsAdded(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.run("migrate").says()
		good := newLoad("t", 1, 2500, 1).lines()
		for want, line := range map[string]string{
			"the JSON ends too soon":   `{"topic":"t","body":`,
			"the topic is empty":       `{"topic":""}`,
			"over the limit of 167772": `{"topic":"t","body":"` + strings.Repeat("x", outbox.MaxBodyBytes+1) + `"}`,
		} {
			s.pipe(strings.NewReader(good+line), "send").fails(1, "line 2501", want, "nothing was added")
		}
		if topics := s.status(); len(topics) > 0 {
			t.Errorf("found %+v", topics)
		}
	})
}

func TestFilesSavedOnWindowsWork(t *testing.T) {
	t.Parallel()
	s, r, dir := newSQLite(t), newReceiver(t), t.TempDir()
	// As Windows PowerShell's > does: UTF-16 with a byte order mark, and CRLF.
	save := func(name, text string) string {
		var saved []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
			saved = append(saved, byte(unit), byte(unit>>8))
		}
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, saved, 0o600))
		return path
	}
	s.run("send", save("new orders.jsonl", `{"topic":"zürich","key":"k","body":"thé 🫖"}`+"\n\n"+`{"topic":"zürich","key":"k","body":{"n":1}}`+"\n")).says("2 messages")
	s.run("relay", "--config", save("outfuse.yml", "once: yes\n\nroutes:\n  - topic: zürich\n    to: >\n      "+r.url+"\n")).says("2 messages")
	r.wantBodies("thé 🫖", `{"n":1}`)
}

func TestAStoreThatFailsMidwayNamesTheLastLineCommitted(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.run("migrate").says()
		check(t, s.exec("CREATE UNIQUE INDEX one_of_each ON outfuse_messages (id)"))
		l := newLoad("t", 1, 2500, 1)
		s.pipe(strings.NewReader("\n"+l.lines()+l.part(0, 1)), "send").fails(1, "line 2001 is the last one committed")
		if got := s.topic("t0").Pending; got != 2000 {
			t.Errorf("%d messages are pending", got)
		}
	})
}

func TestACommitThatFailsLeavesItsLinesInDoubt(t *testing.T) {
	t.Parallel()
	s, l := migratedPostgres(t), newLoad("t", 1, 1500, 1)
	check(t, s.exec("ALTER TABLE outfuse_messages ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED"))
	s.pipe(strings.NewReader(l.lines()+l.part(0, 1)), "send").fails(1, "line 1000 is the last one committed, unless lines 1001 to 1501 were too")
}

func TestAnInterruptedSendLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		s := newSQLite(t)
		stdin, feed, err := os.Pipe()
		check(t, err)
		send := s.pipe(stdin, "send")
		check(t, stdin.Close())
		// This is more than a pipe holds, so send is reading by the time it has been written.
		_, err = feed.WriteString(newLoad("t", 1, 10_000, 1).lines())
		check(t, err)

		if send.signal(signal); signal == syscall.SIGINT {
			send.fails(1, "interrupted; nothing was added")
		}
		send.kill()
		check(t, feed.Close())
		s.wantNoFiles()
	}
}

func TestANegativeIntervalIsMisuse(t *testing.T) {
	t.Parallel()
	s := newSQLite(t)
	s.relay(newReceiver(t).url, "--interval", "-1s").fails(2, "--interval", "at least 1ms")
	s.wantNoFiles()
}

// storeUsers returns one of each kind of command that needs a usable store.
func storeUsers(to string) [][]string {
	return [][]string{{"send"}, {"status"}, {"hold", "t"}, {"dead", "list"}, {"relay", "--to", to, "--once"}}
}

func TestAMissingSchemaSaysToMigrate(t *testing.T) {
	t.Parallel()
	s, r := newPostgres(t, servers.Postgres(t)), newReceiver(t)
	for _, args := range append(storeUsers(r.url), []string{"relay", "--to", r.url}) {
		s.run(args...).fails(1, "the tables are missing", "outfuse migrate")
	}
}

func TestANewerSchemaIsRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		r := newReceiver(t)
		s.send(`{"topic":"t"}`)
		check(t, s.exec("INSERT INTO outfuse_migrations (version) VALUES (99)"))
		for _, args := range append(storeUsers(r.url), []string{"relay", "--to", r.url}, []string{"migrate"}) {
			s.run(args...).fails(1, "version 99, too new")
		}
		r.wantBodies()
	})
}

func TestOnlyARelayWaitsForAnUnreachableStore(t *testing.T) {
	t.Parallel()
	server, r := servers.PrivatePostgres(t), newReceiver(t)
	u, err := url.Parse(server.URL)
	check(t, err)
	const password = "hunter2" // the server trusts anyone
	u.User = url.UserPassword(u.User.Username(), password)
	s := newPostgres(t, u.String())
	s.run("migrate").says()
	s.send(`{"topic":"t","body":"before"}`)
	server.Stop()

	relay := s.relay(r.url)
	processes := []*process{relay}
	for _, args := range append(storeUsers(r.url), []string{"migrate"}) {
		p := s.run(args...)
		p.fails(1, u.Host, "failed to connect")
		processes = append(processes, p)
	}
	relay.awaitLog("failed to connect")
	impatient := s.relay(r.url)
	impatient.awaitLog("failed to connect")
	impatient.stop()

	server.Start()
	r.wantBodies("before")
	s.awaitEmpty()
	server.Kill()
	server.Start()
	s.send(`{"topic":"t","body":"after a crash"}`)
	r.wantBodies("before", "after a crash")
	relay.stop()
	for _, p := range processes {
		if strings.Contains(p.stderr.String(), password) {
			t.Errorf("%q shows the password", p.cmd.Args[1:])
		}
	}
}

func TestAStoreThatNeverAnswersTimesOut(t *testing.T) {
	t.Parallel()
	proxy := servers.NewProxy(t, servers.Postgres(t))
	proxy.Stall()
	s := newPostgres(t, proxy.URL)
	s.env = append(s.env, "PGCONNECT_TIMEOUT=1")
	s.run("status").fails(1, "timeout")
}
