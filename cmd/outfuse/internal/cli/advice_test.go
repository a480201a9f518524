package cli_test

import (
	"strings"
	"testing"
)

func TestAnOrderToAnIdleTopicPointsToItsNamesake(t *testing.T) {
	s := newShell(t)
	s.says("migrate")
	s.says("hold --dependency email")
	s.says("hold --subscription receipts")
	s.says("reset email", "add --dependency")
	s.says("hold receipts", "add --subscription")

	s.stdin = strings.NewReader(`{"topic":"email"}`)
	s.says("send")
	for _, line := range []string{"reset email", "reset orders", "hold --dependency email"} {
		if out := s.says(line); strings.Contains(out, "add --") {
			t.Errorf("%s: %s", line, out)
		}
	}
}

func TestTheStatusSaysWhenNothingSweeps(t *testing.T) {
	s := newShell(t)
	s.says("migrate")
	if out := s.says("status"); strings.Contains(out, "no sweeper") {
		t.Errorf("with no messages: %s", out)
	}
	s.stdin = strings.NewReader(`{"topic":"orders"}`)
	s.says("send")
	s.says("status", "no sweeper")
}

func TestAnOrderSaysWhatItDidToAnEarlierHold(t *testing.T) {
	s := newShell(t)
	s.says("migrate")
	s.says("hold orders --reason migration")
	s.says("hold orders --reason drill", "already held", `"migration"`)
	s.says("reset orders", "lifted a hold", `"migration"`)
	s.says("trip orders")
	if out := s.says("reset orders"); strings.Contains(out, "hold") {
		t.Error(out)
	}
}
