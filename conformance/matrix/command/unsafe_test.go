//go:build unix

package command

import (
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/breaker"
)

func TestOperatorsAndWritersGoOnWhileTheSequenceIsBehind(t *testing.T) {
	t.Parallel()
	s, r := migratedPostgres(t), newReceiver(t)
	openPsql(t, s.source).do("ALTER SEQUENCE outfuse_positions RESTART 1000", insert("a", "old"), "ALTER SEQUENCE outfuse_positions RESTART 1")

	s.send(line("orders", "a", "new"))
	s.run("hold", "orders").says("Holding")
	if got := s.topic("orders"); got.Pending != 2 || got.Breaker != breaker.Held {
		t.Errorf("the status is %+v", got)
	}
	wantTexts(t, s.run("status").exits(0).stderr.String(), []string{"is behind", "outfuse migrate"})
	s.wantDead()
	s.run("reset", "orders").says("closed")
	// A purge goes by positions, so it could delete messages that were added after it had asked.
	s.run("purge", "--topic", "orders", "--yes").fails(1, "is behind")
	s.run("relay", "--to", r.url, "--once").fails(1, "is behind")

	s.run("migrate").says("up to date")
	s.relay(r.url, "--once").says("Sent 2 messages.")
	r.wantBodies("old", "new")
}

func TestARoleFromWhichRowsAreHiddenCanSendButGetsNoStatus(t *testing.T) {
	t.Parallel()
	s := migratedPostgres(t)
	owner := openPsql(t, s.source)
	owner.do("GRANT ALL ON ALL TABLES IN SCHEMA public TO pg_monitor", "ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY adding ON outfuse_messages FOR INSERT WITH CHECK (true)")
	limited := newPostgres(t, s.source+"&role=pg_monitor")
	limited.send(line("orders", "a", "hello"))
	limited.run("status").fails(1, "row security")
	limited.run("hold", "orders").says("Holding")

	// A reset that can't see the hold would say that the breaker is closed.
	owner.do("ALTER TABLE outfuse_records ENABLE ROW LEVEL SECURITY")
	limited.run("reset", "orders").fails(1, "row security")
	// A hazard that send may pass over doesn't hide one that could lose its messages.
	owner.do("ALTER TABLE outfuse_messages SET UNLOGGED")
	limited.pipe(strings.NewReader(line("orders", "a", "lost")), "send").fails(1, "unlogged")
}

func TestThePrintedStepsUpgradeAStore(t *testing.T) {
	t.Parallel()
	s, r := newPostgres(t, servers.Postgres(t)), newReceiver(t)
	version1, _, _ := strings.Cut(s.run("migrate", "--print").exits(0).stdout.String(), "-- Outfuse schema, version 2")
	session := openPsql(t, s.source)
	session.do(version1)
	session.do("BEGIN", s.run("migrate", "--print", "--from-version", "1").exits(0).stdout.String(), "COMMIT", insert("a", "hello"))
	s.relay(r.url, "--once").says("Sent 1 message.")

	s.run("migrate", "--print", "--from-version", "3").fails(2, "from 0 to 2")
	s.run("migrate", "--from-version", "1").fails(2, "--print")
}
