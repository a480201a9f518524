package examples_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestTheMonolithBooksEachTransferOnceAndInOrderThroughAKill(t *testing.T) {
	built := build(t, "monolith", "DATABASE_URL="+servers.Postgres(t))
	const accounts, rounds = 5, 20
	first := openBank(t, built)
	for range rounds {
		for account := range accounts {
			// Out of order, the withdrawal would be declined.
			first.post(fmt.Sprint("/accounts/", account), `{"cents": 101}`)
			first.post(fmt.Sprint("/accounts/", account), `{"cents": -101}`)
		}
	}
	suite.Check(t, first.process.Process.Kill())

	second := openBank(t, built)
	for account := range accounts {
		path := fmt.Sprint("/accounts/", account)
		second.post(path, `{"cents": 7}`)
		suite.Eventually(t, "every booking", func() bool { return second.get(path) == "7 cents, after 41 of 41 transfers\n" })
	}
	second.post("/accounts/0", `{"cents": -8}`)
	letter, err := second.stdout.ReadString('\n')
	suite.Check(t, err)
	wantText(t, letter, "Dear 0, you don't have 8 cents.")
}

type bank struct {
	shop
	process *exec.Cmd
	stdout  *bufio.Reader
}

func openBank(t *testing.T, p program) bank {
	cmd := exec.CommandContext(t.Context(), p.path, "-listen", "127.0.0.1:0")
	cmd.Env, cmd.Stderr = p.env, t.Output()
	pipe, err := cmd.StdoutPipe()
	suite.Check(t, err)
	suite.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	stdout := bufio.NewReader(pipe)
	line, err := stdout.ReadString('\n')
	suite.Check(t, err)
	return bank{shop{t: t, url: strings.TrimSpace(strings.TrimPrefix(line, "The bank is open at"))}, cmd, stdout}
}

func (b bank) get(path string) string {
	reply, err := http.Get(b.url + path)
	suite.Check(b.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	suite.Check(b.t, err)
	return string(body)
}
