//go:build unix

package command

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/matrix/servers/natsserver"
)

func TestTheCommandsWorkBehindPgBouncerWithNoSetting(t *testing.T) {
	t.Parallel()
	s := siteAt(t, servers.PgBouncer(t, servers.Postgres(t)))
	for _, migration := range []*process{s.run("migrate"), s.run("migrate"), s.run("migrate")} {
		migration.says("up to date")
	}
	l, broker, r := newLoad("t", 1, 40, 5), natsserver.New(t), newReceiver(t)
	broker.Client().Create("t0")
	running := []*process{
		s.relay(broker.URL), s.relay(broker.URL), s.consume(broker.URL, "t0", r.url),
	}
	s.send(l.lines())
	r.await(l.total())
	l.wantOnceInOrder(t, r.accepted())

	r.failWhere(http.StatusUnprocessableEntity, everything)
	s.send(line("t0", "k", "bad"))
	eventually(t, "it is quarantined", func() bool { return len(s.dead("--state", "quarantined")) == 1 })
	r.heal()
	s.run("dead", "replay", "--state", "quarantined", "--all").says("Replayed 1 message.")
	r.await(l.total() + 1)

	s.run("hold", "other").says("Holding")
	running[0].awaitTransitions("other", "held", 1)
	running[1].awaitTransitions("other", "held", 1)
	s.send(line("other", "k", "purged"))
	s.run("purge", "--topic", "other", "--yes").says("1 message")
	s.run("reset", "other").says("closed")
	for _, p := range running {
		if p.stop(); strings.Contains(p.stderr.String(), "SQLSTATE") {
			t.Errorf("%q met an error of the server's", p.cmd.Args[1:])
		}
	}
}

func TestSendWakesTheRelayAfterItsCommit(t *testing.T) {
	t.Parallel()
	s := migratedPostgres(t)
	// The commit takes a while, as that of a large batch does.
	check(t, s.exec(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON outfuse_messages INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()`))
	// A held topic's message stays to be counted. With no sweep to come, only a notification finds the other.
	s.run("hold", "held").says("Holding")
	r := newReceiver(t)
	s.run("relay", "--to", r.url, "--interval", "1h")

	conn, err := pgx.Connect(t.Context(), s.source)
	check(t, err)
	defer conn.Close(t.Context())
	var listen string
	eventually(t, "the relay listens", func() bool {
		return conn.QueryRow(t.Context(), `SELECT substring(query FROM 'LISTEN \w+') FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'`).Scan(&listen) == nil
	})
	_, err = conn.Exec(t.Context(), listen)
	check(t, err)

	send := s.pipe(strings.NewReader(line("held", "k", "counted")), "send")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = conn.WaitForNotification(ctx)
	check(t, err)
	var committed int
	check(t, conn.QueryRow(ctx, "SELECT count(*) FROM outfuse_messages").Scan(&committed))
	if send.says("Added"); committed != 1 {
		t.Error("the notification came before the commit")
	}

	s.send(line("orders", "k", "prompt"))
	r.wantBodies("prompt")
}

func TestARepeatedParameterInAURLIsRefused(t *testing.T) {
	t.Parallel()
	s := newSQLite(t)
	for _, url := range []string{
		"postgres://app:hunter2@127.0.0.1:1/shop?sslmode=require&sslmode=disable",
		"mysql://app:hunter2@127.0.0.1:1/shop?tls=true&tls=false",
		"sqlserver://app:hunter2@127.0.0.1:1?database=a&Database=b",
		"mongodb://app:hunter2@127.0.0.1:1/shop?w=majority&%77=1",
	} {
		p := s.run("migrate", "--print", "--store", url)
		if p.fails(2, "--store", "more than once"); strings.Contains(p.stderr.String(), "hunter2") {
			t.Errorf("the password is in %q", &p.stderr)
		}
	}
	s.run("migrate").says()
	s.run("status", "--breakers", "redis://127.0.0.1:1?key=a&key=b").fails(2, "--breakers", `"key"`, "more than once")
	// MongoDB's URLs list several sets of tags in this way.
	s.run("migrate", "--print", "--store", "mongodb://127.0.0.1:1/shop?readPreference=nearest&readPreferenceTags=a:1&readPreferenceTags=b:2").says("outfuse")
}

func TestADeleteThatIsSwallowedSendsNothingTwiceAndSaysWhy(t *testing.T) {
	t.Parallel()
	s := migratedPostgres(t)
	check(t, s.exec(`CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
		CREATE TRIGGER swallow BEFORE DELETE ON outfuse_messages FOR EACH ROW EXECUTE FUNCTION swallow()`))
	s.send(line("orders", "k", "1") + line("orders", "k", "2") + line("orders", "k", "3"))

	once := newReceiver(t)
	p := s.relay(once.url, "--once")
	eventually(t, "it gives up, or repeats itself", func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return len(once.all()) > 100
		}
	})
	once.wantBodies("1", "2", "3")
	wantTexts(t, p.exits(1).stderr.String(), []string{"trigger"})

	relay, r := startRelay(s)
	relay.awaitLog("trigger")
	check(t, s.exec("DROP TRIGGER swallow ON outfuse_messages"))
	s.awaitEmpty()
	relay.stop()
	r.wantBodies("1", "2", "3")
}
