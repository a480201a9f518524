//go:build unix

package command

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// psql is a session of the real client.
type psql struct {
	t      *testing.T
	in     io.Writer
	out    *bufio.Reader
	stderr output
}

func openPsql(t *testing.T, url string) *psql {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), servers.Psql(t), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", url)
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	p := &psql{t: t, in: in, out: bufio.NewReader(out)}
	cmd.Stderr = &p.stderr
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the context has killed it
	return p
}

// do returns once the statements have run.
func (p *psql) do(statements ...string) {
	p.t.Helper()
	_, err := fmt.Fprintf(p.in, "%s;\n\\echo done\n", strings.Join(statements, ";\n"))
	check(p.t, err)
	if line, err := p.out.ReadString('\n'); line != "done\n" {
		p.t.Fatalf("psql said %q, %v: %s", line, err, &p.stderr)
	}
}

func insert(key, body string) string {
	return fmt.Sprintf("INSERT INTO outfuse_messages (topic, message_key, body_text) VALUES ('orders', '%s', '%s')", key, body)
}

func TestRowsFromPsqlAreDeliveredOnlyIfCommitted(t *testing.T) {
	t.Parallel()
	s, r := migratedPostgres(t), newReceiver(t)
	slow, doomed, quick := openPsql(t, s.source), openPsql(t, s.source), openPsql(t, s.source)
	relay := s.relay(r.url)

	slow.do("BEGIN", insert("a", "late"))
	doomed.do("BEGIN", insert("b", "rolled back"))
	// Each round makes the relay read again past the positions that are still open.
	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprint("quick ", i))
		quick.do(insert("c", want[i]))
		r.wantBodies(want...)
	}
	doomed.do("ROLLBACK")
	slow.do("COMMIT")
	quick.do(insert("a", "after the late one"))

	s.awaitEmpty()
	relay.stop()
	r.wantBodies(append(want, "late", "after the late one")...)
}

func TestJSONFromPsqlArrivesByteForByte(t *testing.T) {
	t.Parallel()
	s, r := migratedPostgres(t), newReceiver(t)
	const body = `{"a":"C:\\new\\table \"é\"\n🫖"}`
	openPsql(t, s.source).do(insert("a", body))
	s.relay(r.url, "--once").says("Sent 1 message.")
	r.wantBodies(body)
}

func TestARelayFromWhichRowsAreHiddenFails(t *testing.T) {
	t.Parallel()
	s, r := migratedPostgres(t), newReceiver(t)
	// Every server has the role pg_monitor, so there is none to create and drop.
	openPsql(t, s.source).do(insert("a", "hidden"), "GRANT ALL ON ALL TABLES IN SCHEMA public TO pg_monitor",
		"ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY")
	newPostgres(t, s.source+"&role=pg_monitor").run("relay", "--to", r.url, "--once").fails(1, "row security", "outfuse_messages")
}

func TestMigrateMendsARestoreOfOnlyTheMessages(t *testing.T) {
	t.Parallel()
	from, to, r := migratedPostgres(t), migratedPostgres(t), newReceiver(t)
	openPsql(t, from.source).do("ALTER SEQUENCE outfuse_positions RESTART 1000", insert("a", "restored"))
	dump, err := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(servers.Psql(t)), "pg_dump"),
		"--data-only", "--table=outfuse_messages", from.source).Output()
	check(t, err)
	withoutSequence := regexp.MustCompile(`(?m)^SELECT pg_catalog.setval.*$`).ReplaceAllString(string(dump), "SELECT 1;")
	openPsql(t, to.source).do("\\o /dev/null\n" + withoutSequence)
	openPsql(t, to.source).do(insert("a", "new"))

	to.run("relay", "--to", r.url, "--once").fails(1, "is behind", "outfuse migrate")
	to.run("migrate").says("up to date")
	to.relay(r.url, "--once").says("Sent 2 messages.")
	r.wantBodies("restored", "new")
}

func TestMigrateSaysWhatItMayBeWaitingFor(t *testing.T) {
	t.Parallel()
	s := migratedPostgres(t)
	long := openPsql(t, s.source)
	long.do("ALTER SEQUENCE outfuse_positions CACHE 100", "BEGIN", insert("a", "open"))
	migrate := s.run("migrate")
	eventually(t, "migrate explains its wait", func() bool { return strings.Contains(migrate.stderr.String(), "a long transaction") })
	long.do("COMMIT")
	migrate.exits(0)
}

func TestThePrintedSchemaWorksThroughPsql(t *testing.T) {
	t.Parallel()
	s, r := newPostgres(t, servers.Postgres(t)), newReceiver(t)
	s.env = append(s.env, "OUTFUSE_SCHEMA=box", "OUTFUSE_TABLE_PREFIX=my_", "OUTFUSE_DISABLE_NOTIFY=true")
	script := s.run("migrate", "--print").exits(0).stdout.String()
	openPsql(t, s.source).do(script, "INSERT INTO box.my_messages (topic, body) VALUES ('orders', 'hello')")
	s.relay(r.url, "--once").says("Sent 1 message.")
	r.wantBodies("hello")
}

// By default psql goes on after an error, and so runs whatever follows a CREATE TABLE that fails.
func TestThePrintedSchemaRunAgainKeepsTheMessages(t *testing.T) {
	t.Parallel()
	s, r := migratedPostgres(t), newReceiver(t)
	script := s.run("migrate", "--print").exits(0).stdout.String()
	openPsql(t, s.source).do(insert("a", "hello"), "\\unset ON_ERROR_STOP\n"+script)
	s.relay(r.url, "--once").says("Sent 1 message.")
}

func TestADumpIsRestoredWithItsMessagesAndItsChecks(t *testing.T) {
	t.Parallel()
	from, to, r := migratedPostgres(t), newPostgres(t, servers.Postgres(t)), newReceiver(t)
	openPsql(t, from.source).do(insert("a", "before"))
	dump, err := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(servers.Psql(t)), "pg_dump"), from.source).Output()
	check(t, err)
	openPsql(t, to.source).do("\\o /dev/null\n" + string(dump))
	openPsql(t, to.source).do(insert("a", "after"), "\\unset ON_ERROR_STOP\n"+insert(strings.Repeat("k", 256), "past a limit"))
	to.relay(r.url, "--once").says("Sent 2 messages.")
	r.wantBodies("before", "after")
}
