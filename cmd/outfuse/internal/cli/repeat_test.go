package cli_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/cli"
)

func TestASecondStoreIsRefusedAndNotPreferred(t *testing.T) {
	s := newShell(t)
	s.says("migrate --store sqlite:a.db")
	s.fails("relay --once --to http://127.0.0.1:1 --store sqlite:a.db --store sqlite:b.db", cli.ExitMisuse, "--store is given 2 times")
	s.fails("--store sqlite:a.db dead --store sqlite:b.db list", cli.ExitMisuse, "--store is given 2 times")
	s.fails("dead drop --all -y --yes=false", cli.ExitMisuse, "--yes is given 2 times")
}

func TestEveryFlagThatTakesOneValueRefusesASecond(t *testing.T) {
	s := newShell(t)
	// The context has ended, so a command that wrongly starts does not go on running.
	s.interrupted = true
	var tried int
	var try func(*cobra.Command)
	try = func(cmd *cobra.Command) {
		path := strings.TrimPrefix(cmd.CommandPath(), "outfuse")
		tryFlag := func(flag *pflag.Flag) {
			_, isSlice := flag.Value.(pflag.SliceValue)
			if kind, _ := pflag.UnquoteUsage(flag); kind == "LIST" || isSlice {
				return
			}
			tried++
			given := " --" + flag.Name + "=" + validValue(t, flag)
			if r := s.fails(path+given+given, cli.ExitMisuse, "--"+flag.Name+" is given 2 times"); strings.Contains(r.stderr, "hunter2") {
				t.Errorf("%s%s: %s", path, given, r.stderr)
			}
		}
		cmd.LocalFlags().VisitAll(tryFlag)
		cmd.InheritedFlags().VisitAll(tryFlag)
		for _, sub := range cmd.Commands() {
			try(sub)
		}
	}
	try(cli.Grammar())
	if tried < 200 {
		t.Errorf("only %d flags were tried", tried)
	}
	s.wantNoFiles()
}

func validValue(t *testing.T, flag *pflag.Flag) string {
	for _, value := range []string{"hunter2", flag.DefValue, "1", "1s", "1GB"} {
		if value != "" && flag.Value.Set(value) == nil {
			return value
		}
	}
	t.Fatalf("no value suits --%s", flag.Name)
	return ""
}

func TestARepeatedListAddsUp(t *testing.T) {
	s := newShell(t)
	s.bury("a", "buried")
	s.send(`{"topic":"a","id":"later","deliver_at":"2999-01-01T00:00:00Z"}`)
	s.says("purge --topic a --yes") // which shelves the scheduled message
	s.says("dead list --state dead --state scheduled", "buried", "later")
	s.says("dead replay --all --dry-run --state dead --state dead", "1 message.")

	// The command line replaces the variable's list, and does not add to it.
	s.env["OUTFUSE_DEAD_LIST_STATE"] = "dead"
	if out := s.says("dead list --state scheduled --state dispatched", "later"); strings.Contains(out, "buried") {
		t.Error(out)
	}
	s.says("__complete dead list --topic a --state ''", "dispatched")
}

func TestTheListsOfConsumeAddUp(t *testing.T) {
	consume, _, err := cli.Grammar().Find([]string{"consume"})
	if err != nil {
		t.Fatal(err)
	}
	var lists int
	consume.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(flag); kind != "LIST" {
			return
		}
		lists++
		err := consume.ParseFlags([]string{"--" + flag.Name, "a,b", "--" + flag.Name, "c"})
		if got := flag.Value.String(); err != nil || !strings.Contains(got, "a,b,c") {
			t.Errorf("--%s is %q (%v)", flag.Name, got, err)
		}
	})
	if lists < 2 {
		t.Errorf("consume has only %d lists", lists)
	}
}
