//go:build unix

// Package docs_test follows the manual as a reader would.
package docs_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestMain(m *testing.M) { servers.Main(m) }

// Fragments of Go have TestEachFragmentCompiles.
func TestEachCodeBlockRuns(t *testing.T) {
	command := buildCommand(t)
	followers := map[string]func(*testing.T, *page){
		"README.md":               followReadme,
		"docs/command.md":         command.followItsPage,
		"docs/console.md":         command.followConsole,
		"docs/consumers.md":       followProgram,
		"docs/getting-started.md": followGettingStarted,
		"docs/moving-in.md":       followMovingIn,
		"docs/operations.md":      followOperations,
		"docs/stores.md":          followStores,
		"docs/writing-a-store.md": followWritingAStore,
	}
	for _, p := range manual(t) {
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			if follow := followers[p.path]; follow != nil {
				follow(t, p)
			}
			for _, b := range slices.DeleteFunc(p.blocks, block.isFragment) {
				if b.language != "text" {
					t.Errorf("no test runs this block:\n%s", b.code)
				}
			}
		})
	}
}

func followProgram(t *testing.T, p *page) { wantOutput(newShell(t), p.printed(t), p.take(t, "go")) }

// wantOutput builds a program from its files, and runs it twice: the second run must not send the
// first one's message again.
func wantOutput(s *shell, want string, files ...string) {
	s.t.Helper()
	for i, source := range files {
		s.save(fmt.Sprintf("%d.go", i), source)
	}
	s.run("go build -o program *.go")
	for range 2 {
		s.want("./program 2>&1", want)
	}
}

func followReadme(t *testing.T, p *page) {
	followProgram(t, p)
	s := newShell(t)
	s.dir = root
	s.run(p.take(t, "sh"))
}

func followOperations(t *testing.T, p *page) {
	followProgram(t, p)
	s := newShell(t, "alerts.yml", absolute(t, root+"/telemetry/prometheus/alerts.yml"))
	s.save("prometheus.yml", p.take(t, "yaml"))
	servers.Promtool(t, "", "check", "config", s.dir+"/prometheus.yml")
}

func followGettingStarted(t *testing.T, p *page) {
	s := newShell(t, "localhost:8080", servers.ReserveAddr(t), "localhost:9090", servers.ReserveAddr(t))
	s.run(p.take(t, "sh"))
	s.cd("shop")
	s.save("main.go", p.take(t, "go"))
	service := s.start(p.take(t, "sh"))
	s.awaitListener(service, "localhost:8080")

	s.want(p.take(t, "sh"), "placed\nplaced\n")
	service.awaitOutput("breaker open")
	health, degraded := p.take(t, "sh"), p.take(t, "json")
	service.await("its health was "+degraded, func() bool { return s.run(health) == degraded })

	s.save("receiver/main.go", p.take(t, "go"))
	s.start(p.take(t, "sh")).awaitOutput(p.take(t, "text"))
}
