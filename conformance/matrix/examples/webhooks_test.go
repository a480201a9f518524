package examples_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/transports/webhook"
)

func TestWebhooks(t *testing.T) {
	app := build(t, "webhooks")
	acme, globex, down, gone := newCustomer(t, 200), newCustomer(t, 200), newCustomer(t, 503), newCustomer(t, 410)
	file := customersFile(t, map[string]webhook.Endpoint{"acme": acme.Endpoint, "globex": globex.Endpoint, "down": down.Endpoint, "gone": gone.Endpoint})

	app.run("-allow-private", file)
	out, _ := app.run("-allow-private", file)
	wantAll(t, "unreached", lines(out), "down: 2 pending, breaker open", "gone: 2 pending, breaker held")
	for name, c := range map[string]*customer{"acme": acme, "globex": globex} {
		event := `{"customer":"` + name + `","type":"invoice.paid"}`
		wantAll(t, name, c.received(), event, event)
	}
	if n := len(gone.received()); n != 1 {
		t.Errorf("the customer who has gone got %d requests, want 1", n)
	}

	// Without the flag, a URL on loopback is out of bounds.
	private := newCustomer(t, 200)
	out, log := app.run(customersFile(t, map[string]webhook.Endpoint{"private": private.Endpoint}))
	wantText(t, out, "private: 1 pending")
	wantText(t, log, webhook.ErrPrivateAddress.Error())
	wantAll(t, "private", private.received())
}

func TestTheCustomersFileIsUsable(t *testing.T) {
	text, err := os.ReadFile(examples + "/webhooks/customers.json")
	suite.Check(t, err)
	var customers map[string]webhook.Endpoint
	suite.Check(t, json.Unmarshal(text, &customers))
	suite.Check(t, customers["customer-1"].Validate())
	suite.Check(t, customers["customer-2"].Validate())
}

func customersFile(t *testing.T, customers map[string]webhook.Endpoint) string {
	text, err := json.Marshal(customers)
	suite.Check(t, err)
	path := filepath.Join(t.TempDir(), "customers.json")
	suite.Check(t, os.WriteFile(path, text, 0o600))
	return path
}

// customer is a server that checks signatures against a secret of its own.
type customer struct {
	webhook.Endpoint
	mu     sync.Mutex
	bodies []string
}

func newCustomer(t *testing.T, status int) *customer {
	c, secret := new(customer), "whsec_"+base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	verifier, err := standard.NewWebhook(secret)
	suite.Check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part would fail the check
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Errorf("%s: %v", body, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bodies = append(c.bodies, string(body))
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	c.Endpoint = webhook.Endpoint{URL: server.URL, Secrets: []string{secret}}
	return c
}

func (c *customer) received() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bodies
}
