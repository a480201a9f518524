//go:build unix

package docs_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/admin"
)

// command is the directory in which outfuse is installed.
type command string

func buildCommand(t *testing.T) command {
	s := newShell(t)
	s.run("go build github.com/outfuse/outfuse/cmd/outfuse")
	return command(s.dir)
}

func (c command) shell(t *testing.T, swaps ...string) *shell {
	s := newShell(t, swaps...)
	s.env = append(s.env, "PATH="+string(c)+":"+os.Getenv("PATH"))
	return s
}

// receiver passes on each request's path and body.
func receiver(t *testing.T) (url string, requests chan string) {
	requests = make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			requests <- fmt.Sprintf("%s %s", r.URL.Path, body)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func (j *job) awaitRequest(requests chan string, want string) {
	j.t.Helper()
	j.await("a request came", func() bool { return len(requests) > 0 })
	if got := <-requests; got != want {
		j.t.Errorf("the request was %q, want %q", got, want)
	}
}

func (c command) followItsPage(t *testing.T, p *page) {
	const sendOne = `echo '{"topic":"partner.7","body":"hello"}' | outfuse send`
	relay, consume := p.take(t, "sh"), p.take(t, "sh")
	settings, routes, status := p.take(t, "yaml"), p.take(t, "yaml"), p.take(t, "text")

	t.Run("relay", func(t *testing.T) {
		url, requests := receiver(t)
		c.shell(t, "http://localhost:8080", url).start(relay).awaitRequest(requests, `/hooks/orders {"total":19}`)
	})
	t.Run("settings", func(t *testing.T) {
		url, _ := receiver(t)
		s := c.shell(t, "postgres://app@db.internal/shop", servers.Postgres(t), "https://example.com", url)
		s.save("outfuse.yml", settings)
		s.env = append(s.env, "OUTFUSE_CONFIG=outfuse.yml")
		s.run("outfuse migrate && " + sendOne)
		s.want("outfuse relay --once", "Sent 1 message.\n")
		s.run("outfuse dead replay --state dispatched --all")
		s.want("outfuse relay --once", "Sent 1 message.\n")
	})
	t.Run("routes", func(t *testing.T) {
		url, _ := receiver(t)
		unused := servers.ReserveAddr(t)
		s := c.shell(t, "kafka.internal:9092", unused, "mq.internal", unused, "https://partner.example.com", url)
		s.save("outfuse.yml", routes)
		s.env = append(s.env, "RABBIT_PASSWORD=secret", "PARTNER_SECRET=whsec_"+strings.Repeat("A", 32))
		s.run(sendOne)
		heads, _, _ := strings.Cut(s.run("outfuse status"), "\n")
		if want, _, _ := strings.Cut(status, "\n"); !slices.Equal(strings.Fields(heads), strings.Fields(want)) {
			t.Errorf("the status has the columns %q", heads)
		}
		s.want("outfuse relay --once --config outfuse.yml", "Sent 1 message.\n")
	})
	t.Run("consume", func(t *testing.T) {
		broker, queue := servers.RabbitMQ(t), rand.Text()
		conn, err := amqp.Dial(broker)
		suite.Check(t, err)
		defer conn.Close()
		channel, err := conn.Channel()
		suite.Check(t, err)
		_, err = channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-expires": 600_000})
		suite.Check(t, err)
		suite.Check(t, channel.PublishWithContext(t.Context(), "", queue, false, false, amqp.Publishing{Body: []byte("hello")}))

		url, requests := receiver(t)
		s := c.shell(t, "amqp://localhost", "'"+broker+"'", "emails", queue, "http://localhost:8080", url)
		s.start(consume).awaitRequest(requests, "/send hello")
	})
	t.Run("each flag is there", func(t *testing.T) { wantEachFlag(c.shell(t), p, "outfuse") })
}

// wantEachFlag walks the commands and their flags, as a shell's completion does.
func wantEachFlag(s *shell, p *page, path string) {
	complete := func(start string) (words []string) {
		for line := range strings.Lines(s.run(strings.Replace(path, "outfuse", "outfuse __complete", 1) + " " + start)) {
			if word, _, described := strings.Cut(line, "\t"); described && !slices.Contains([]string{"help", "completion", "--help", "--version"}, word) {
				words = append(words, word)
			}
		}
		return words
	}
	flags := complete("--")
	if len(flags) == 0 {
		s.t.Errorf("%s has no flags", path)
	}
	// Those that run for long have a table of their own.
	text, before := p.text, ""
	if name := strings.TrimPrefix(path, "outfuse "); name == "relay" || name == "consume" {
		text, before = p.sections()["flags-for-every-command"]+p.sections()[name], `(?m)^\|[^|]*`
	}
	for _, flag := range flags {
		if !regexp.MustCompile(before + flag + "[] `]").MatchString(text) {
			s.t.Errorf("%s lacks %s %s", p.path, path, flag)
		}
	}
	for _, word := range complete("''") {
		if !strings.HasPrefix(word, "-") {
			wantEachFlag(s, p, path+" "+word)
		}
	}
}

func (c command) followConsole(t *testing.T, p *page) {
	followProgram(t, p)

	s := c.shell(t, "localhost:8080", servers.ReserveAddr(t))
	s.env = append(s.env, "OUTFUSE_ADMIN_TOKEN="+rand.Text(), "TMPDIR="+s.dir)
	s.awaitListener(s.start(p.take(t, "sh")), "localhost:8080")
	s.run(p.take(t, "sh"))
	if status := s.run(`curl localhost:8080/api/status -H "Authorization: Bearer $OUTFUSE_ADMIN_TOKEN"`); !strings.Contains(status, "a drill") {
		t.Errorf("the hold is missing from %s", status)
	}

	health := json.NewDecoder(strings.NewReader(p.take(t, "json")))
	health.DisallowUnknownFields()
	suite.Check(t, health.Decode(new(admin.Health)))
}
