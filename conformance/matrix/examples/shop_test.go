package examples_test

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

func TestTheShopSurvivesEitherService(t *testing.T) {
	s := openShop(t)
	s.order(20)
	s.await("20 receipts", func(now status) bool { return now.Email.Done == 20 })

	s.post("/switch/email/off", "")
	s.order(100)
	s.await("payments to go on without email", func(now status) bool { return now.Paid == 120 && now.Email.Breaker == "open" })

	s.post("/switch/payments/off", "")
	s.post("/switch/email/on", "")
	s.order(100)
	s.await("email to catch up without payments", func(now status) bool { return now.Email.Done == 120 && now.Payments.Breaker == "open" })

	s.post("/switch/payments/on", "")
	end := s.await("every receipt", func(now status) bool { return now.Email.Done >= 220 && now.Paid == 220 })
	if end.Orders != 220 || end.Payments.Done != 220 || end.Email.Done != 220 || end.Email.Refused >= 100 || end.Payments.Refused >= 100 {
		t.Errorf("at the end: %+v", end)
	}
}

type status struct {
	Orders, Paid    int
	Payments, Email struct {
		Breaker       string
		Done, Refused int
	}
}

type shop struct {
	t   *testing.T
	url string
}

func openShop(t *testing.T) shop {
	args := []string{"-postgres", servers.Postgres(t), "-rabbitmq", servers.RabbitMQ(t), "-listen", "127.0.0.1:0", "-queues", rand.Text(), "-break", "2s"}
	cmd := exec.Command(build(t, "shop").path, args...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	suite.Check(t, err)
	suite.Check(t, cmd.Start())
	t.Cleanup(func() {
		suite.Check(t, cmd.Process.Signal(os.Interrupt))
		suite.Check(t, cmd.Wait())
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	suite.Check(t, err)
	return shop{t: t, url: strings.TrimSpace(strings.TrimPrefix(line, "The shop is open at"))}
}

func (s shop) order(n int) {
	for i := range n {
		s.post("/orders", fmt.Sprintf(`{"customer":"customer-%d","cents":1900}`, i%10))
	}
}

func (s shop) post(path, body string) {
	s.t.Helper()
	reply, err := http.Post(s.url+path, "application/json", strings.NewReader(body))
	suite.Check(s.t, err)
	if reply.Body.Close(); reply.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", path, reply.Status)
	}
}

func (s shop) await(what string, done func(status) bool) (now status) {
	s.t.Helper()
	suite.Eventually(s.t, what, func() bool {
		reply, err := http.Get(s.url + "/status")
		suite.Check(s.t, err)
		defer reply.Body.Close()
		suite.Check(s.t, json.NewDecoder(reply.Body).Decode(&now))
		return done(now)
	})
	return now
}
