package examples_test

import (
	"strconv"
	"strings"
	"testing"
)

func TestABreakerOfTheUsersOwn(t *testing.T) {
	out, _ := build(t, "breaker").run()
	const failed, published = "  payments: failed", "  payments: published"
	want := [][]string{
		{failed, failed, failed, "  payments: tripped, and sits out 1"},
		{},
		{failed, "  payments: tripped, and sits out 2"},
		{},
		{},
		{published},
	}
	sweeps := strings.Split(out, "sweep ")[1:]
	if len(sweeps) != len(want) {
		t.Fatalf("want %d sweeps in:\n%s", len(want), out)
	}
	for i, sweep := range sweeps {
		wantAll(t, "sweep "+strconv.Itoa(i+1), lines(sweep)[1:], append(want[i], "  emails: published")...)
	}
}
