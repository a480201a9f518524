//go:build unix

package command

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/core/breaker"
)

// line is a message whose id is its body.
func line(topic, key, body string) string {
	return fmt.Sprintf(`{"topic":%q,"key":%q,"id":%q,"body":%[3]q}`+"\n", topic, key, body)
}

// startRelay returns a relay that is running on a migrated store.
func startRelay(s *site, args ...string) (*process, *receiver) {
	s.t.Helper()
	r := newReceiver(s.t)
	relay := s.relay(r.url, args...)
	relay.awaitLog("relay started")
	return relay, r
}

func TestAHoldLastsThroughARestartUntilReset(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		relay, r := startRelay(s)
		s.run("hold", "orders", "--reason", "moving house").says("Holding")
		relay.awaitTransitions("orders", "held", 1)
		s.send(line("orders", "k", "held") + line("other", "k", "first"))
		r.wantBodies("first")
		s.run("trip", "orders").fails(1, "reset it first")

		relay.stop()
		s.relay(r.url)
		s.send(line("other", "k", "second"))
		r.wantBodies("first", "second")
		if got := s.topic("orders"); got.Breaker != breaker.Held || got.Pending != 1 || got.LastError != "moving house" {
			t.Errorf("the status is %+v", got)
		}
		s.run("reset", "orders").says("closed")
		r.wantBodies("first", "second", "held")
	})
}

func TestADependencyIsNotTheTopicOfItsName(t *testing.T) {
	onEachStore(t, func(_ *testing.T, s *site) {
		_, r := startRelay(s)
		s.run("hold", "--dependency", "email").says(`dependency "email"`)
		s.run("status").says("DEPENDENCY", "held by an operator")
		s.send(line("email", "k", "hello"))
		r.wantBodies("hello")
		s.run("reset", "--dependency", "email").says()
		s.run("status", "--json").says(`"dependencies":[]`)
	})
}

func TestAnOperatorsTripEndsByItself(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		relay, r := startRelay(s, "--cooldown", "30")
		s.run("trip", "orders").says("Tripped")
		relay.awaitTransitions("orders", "open", 1)
		s.send(line("orders", "k", "waits"))
		r.wantBodies("waits")
		relay.awaitTransitions("orders", "closed", 1)
		if trial := relay.logged("breaker half-open", "orders"); len(trial) != 1 || r.all()[0].at.Before(trial[0]) {
			t.Errorf("it arrived at %v, with trials at %v", r.all()[0].at, trial)
		}
	})
}

func TestGoneHoldsTheTopic(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		relay, r := startRelay(s)
		r.failWhere(http.StatusGone, func(request) bool { return true })
		s.send(line("orders", "k", "kept"))
		relay.awaitTransitions("orders", "held", 1)
		eventually(t, "the status shows it", func() bool { return s.topic("orders").Breaker == breaker.Held })
		s.run("status").says("HTTP 410")
		s.wantDead()

		r.heal()
		s.run("reset", "orders").says()
		r.wantBodies("kept")
	})
}

func TestSkipLetsABlockedKeyGoOn(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		_, r := startRelay(s)
		r.failWhere(http.StatusInternalServerError, func(req request) bool { return strings.HasPrefix(req.id, "poison") })
		s.send(line("orders", "customer-7", "poison") + line("orders", "customer-7", "behind it") + line("audit", "", "poison-keyless"))
		eventually(t, "both are blocked", func() bool { return len(s.topic("orders").BlockedKeys)+len(s.topic("audit").BlockedKeys) == 2 })
		s.run("status").says("BLOCKED KEY", "customer-7", "poison-keyless", "HTTP 500")
		r.wantBodies()

		s.run("skip", "--topic", "orders", "--key", "customer-8").fails(1, "no pending message")
		s.run("skip", "--topic", "orders", "--key", "customer-7").says(`"poison"`)
		s.run("skip", "--topic", "audit", "--id", "poison-keyless").says()
		r.wantBodies("behind it")
		s.wantDead(deadLetter{"poison", "orders", "skipped"}, deadLetter{"poison-keyless", "audit", "skipped"})
	})
}

func TestPurgeRemovesOneTopicsBacklog(t *testing.T) {
	onEachStore(t, func(_ *testing.T, s *site) {
		relay, r := startRelay(s)
		for _, topic := range []string{"t0", "other"} {
			s.run("hold", topic).says()
			relay.awaitTransitions(topic, "held", 1)
		}
		s.send(newLoad("t", 1, 1500, 5).lines() + line("other", "k", "spared"))
		s.pipe(strings.NewReader("y\n"), "purge", "--topic", "t0").fails(2, "--yes")
		s.run("purge", "--topic", "t0", "--yes").says("Purged 1500 messages.")

		s.run("reset", "other").says()
		r.wantBodies("spared")
		s.run("reset", "t0").says()
		s.send(line("t0", "k0", "new"))
		r.wantBodies("spared", "new")
		s.wantDead()
	})
}

func TestDeadLettersCanBeListedShownReplayedAndDropped(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		// Ten refusals of each take 25 s, so they have no key, and wait together.
		_, r := startRelay(s)
		r.failWhere(http.StatusUnprocessableEntity, func(req request) bool { return req.id != "good" })
		for _, id := range []string{"bad-1", "bad-2", "good", "bad-3"} {
			s.send(line("orders", "", id))
			eventually(t, id+" has been tried", func() bool {
				return slices.ContainsFunc(r.all(), func(req request) bool { return req.id == id })
			})
		}
		s.awaitEmpty()
		// Messages with no key have no order, so any of them can be the first to die.
		listed := s.dead()
		byID := slices.SortedFunc(slices.Values(listed), func(a, b deadLetter) int { return strings.Compare(a.ID, b.ID) })
		refused := func(id string) deadLetter { return deadLetter{id, "orders", "refused"} }
		if want := []deadLetter{refused("bad-1"), refused("bad-2"), refused("bad-3")}; !slices.Equal(byID, want) {
			t.Fatalf("the dead letters are %v, want %v in any order", listed, want)
		}
		oldest, middle, newest := listed[0].ID, listed[1].ID, listed[2].ID
		if got := s.topic("orders"); got.Dead != 3 || got.Breaker != breaker.Closed {
			t.Errorf("the status is %+v", got)
		}
		s.run("dead", "list", "--topic", "orders", "--since", "1h").says("bad-1", "bad-3", "HTTP 422")
		s.run("dead", "show", "bad-2").says("refused", "HTTP 422", "\n    bad-2\n")

		r.heal()
		s.run("dead", "replay", "--all", "--dry-run").says("Would replay 3 messages.")
		s.run("dead", "replay", "--reason", "refused", "--limit", "1").says("Replayed 1 message.")
		r.wantBodies("good", oldest)
		s.run("dead", "drop", middle).fails(2, "--yes")
		s.run("dead", "drop", middle, "--yes").says("Dropped 1 message.")
		s.run("dead", "replay", newest).says("Replayed 1 message.")
		r.wantBodies("good", oldest, newest)
		s.wantDead()
	})
}

func TestRetainedAndScheduledMessagesCanBeReplayed(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		_, r := startRelay(s, "--retain", "1h")
		s.send(line("orders", "k", "now") + `{"topic":"orders","body":"one day","deliver_at":"2999-01-01T00:00:00Z"}`)
		s.awaitEmpty()
		s.wantDead()
		if kept := s.dead("--state", "dispatched,scheduled"); len(kept) != 2 {
			t.Errorf("the shelf has %v", kept)
		}
		s.run("dead", "replay", "--state", "dispatched", "now").says("Replayed 1 message.")
		r.wantBodies("now", "now")
		s.run("dead", "replay", "--state", "scheduled", "--all").says("Replayed 1 message.")
		r.wantBodies("now", "now", "one day")
	})
}
