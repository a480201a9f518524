//go:build unix

package command

import (
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func siteAt(t testing.TB, url string) *site {
	return &site{t: t, dir: t.TempDir(), env: []string{"OUTFUSE_STORE=" + url}}
}

// wantFlowing adds a message on the new primary, and wants it delivered and acknowledged within the
// 10 s that a failover may take. Delivery alone could come from reading a replica.
func wantFlowing(t *testing.T, who string, r *receiver, newPrimary *site) {
	t.Helper()
	began := time.Now()
	newPrimary.send(line("orders", "k", "after"))
	for len(r.accepted()) < 2 || newPrimary.topic("orders").Pending > 0 {
		if time.Since(began) > 10*time.Second {
			t.Errorf("%s is still stuck 10 s after the address moved", who)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Logf("%s delivered after %v", who, time.Since(began))
}

// busyRelay starts a relay, and waits until it has delivered and acknowledged one message.
func busyRelay(s *site, args ...string) (*process, *receiver) {
	s.t.Helper()
	s.run("migrate").says("up to date")
	relay, r := startRelay(s, args...)
	s.send(line("orders", "k", "before"))
	r.await(1)
	s.awaitEmpty()
	return relay, r
}

// The tests of this file don't run in parallel with others, since they check a promise about time.

func TestARelayFollowsPostgresToTheNewPrimary(t *testing.T) {
	pair := servers.PrivatePostgresPair(t)
	address := servers.NewProxy(t, pair.Primary().URL)
	// The pool fills up, as a busy relay's would. A listener that reconnects would renew it by chance.
	relay, r := busyRelay(siteAt(t, address.URL+"&pool_min_conns=16&pool_health_check_period=200ms"), "--disable-notify")

	pair.FailOver()
	siteAt(t, address.URL).pipe(strings.NewReader(line("orders", "k", "refused")), "send").fails(1, "connect to the primary")
	relay.awaitLog("connect to the primary")
	address.MoveTo(pair.Primary().URL)
	wantFlowing(t, "the relay", r, siteAt(t, pair.Primary().URL))
}

func TestARelayFollowsMongoDBToTheNewPrimary(t *testing.T) {
	pair := servers.PrivateMongoDBPair(t)
	address := servers.NewProxy(t, pair.Primary().URL)
	in := func(database, url string) *site { return siteAt(t, strings.Replace(url, "/?", "/"+database+"?", 1)) }
	_, discovering := busyRelay(in("discovering", pair.URL()))
	_, direct := busyRelay(in("direct", address.URL+"&minPoolSize=16"))

	pair.SwitchOver()
	wantFlowing(t, "the relay that knows the replica set", discovering, in("discovering", pair.URL()))

	in("direct", address.URL).run("status").says() // a secondary can still be inspected
	address.MoveTo(pair.Primary().URL)
	wantFlowing(t, "the relay with directConnection", direct, in("direct", pair.URL()))
}

// MariaDB lets root write to a read-only server, and the new primary would never hear of that.
func TestSendAddsNothingToADemotedMariaDB(t *testing.T) {
	url := servers.PrivateMariaDB(t).URL
	db, err := sql.Open("mysql", servers.MySQLDSN(url))
	check(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "CREATE DATABASE shop")
	check(t, err)
	s := siteAt(t, url+"shop")
	s.run("migrate").says("up to date")
	_, err = db.ExecContext(t.Context(), "SET GLOBAL read_only = ON")
	check(t, err)

	s.pipe(strings.NewReader(line("orders", "k", "lost")), "send").fails(1, "connect to the primary", "nothing was added")
	if pending := s.topic("orders").Pending; pending != 0 {
		t.Errorf("%d messages are pending", pending)
	}
}
