package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestARelayLeavesAReservedTopicAlone(t *testing.T) {
	s := newShell(t)
	s.send(`{"topic":"jobs"}`)
	s.fails("reserve --topic jobs", cli.ExitMisuse, "needs --topic and --subscription")
	s.says("reserve --topic jobs --subscription worker", "Reserved")
	s.fails("reserve --topic jobs --subscription other --log-level error", cli.ExitFailure, `reserved for subscription "worker"`)
	if out := s.says("status", "subscription worker"); strings.Contains(out, "no sweeper") {
		t.Error(out)
	}
	s.says("relay --once --to http://web.invalid", "Sent 0 messages")

	s.says("release --topic jobs", "Released")
	s.says("status", "no sweeper")
	s.fails("release --topic jobs", cli.ExitFailure, `topic "jobs" is not reserved`)
}

// park gives the subscription "billing" a quarantined message, and others that wait behind it.
func (s *shell) park(ids ...string) {
	s.t.Helper()
	s.says("migrate")
	store, err := stores.Open(s.t.Context(), stores.Options{URL: "sqlite:outfuse.db", TablePrefix: stores.DefaultTablePrefix})
	if err != nil {
		s.t.Fatal(err)
	}
	defer store.Close()
	label := outbox.Label{Subscription: "billing", State: outbox.Quarantined, ShelvedAt: time.Now(), Chain: strings.Repeat("a", 32)}
	for i, id := range ids {
		m := outbox.Message{Topic: "orders", Key: "ann", ID: id, CreatedAt: time.Now()}
		if err := store.PutShelved(s.t.Context(), outbox.Shelved{Slot: outbox.Slot{ShelfID: fmt.Sprint("shelf-", i)}, Label: label, Message: m}); err != nil {
			s.t.Fatal(err)
		}
		label.State = outbox.Waiting
	}
}

func TestAnOperatorSeesAndFreesAParkedKey(t *testing.T) {
	s := newShell(t)
	s.park("a1", "a2", "a3", "a4")
	status := strings.Join(strings.Fields(s.says("status")), " ")
	for _, want := range []string{"billing 0 1 3 1 closed", "billing orders ann a1 quarantined"} {
		if !strings.Contains(status, want) {
			t.Errorf("no %q in %s", want, status)
		}
	}
	s.says("dead list", "quarantined, blocks its key")
	s.says("dead show a1", "quarantined, blocks its key")
	s.says("dead list --state waiting", "a2", "a3", "a4")
	s.says("dead replay --all --state waiting --dry-run", "Would replay 0 messages")

	s.says("dead drop a1 a2 --yes", "Dropped 2 messages")
	s.says("dead show a3", "dead, blocks its key")
	s.says("skip --subscription billing --id a3")
	s.says("dead show a3", "quarantined\n", "skipped")
	s.says("dead show a4", "dead, blocks its key")
}
