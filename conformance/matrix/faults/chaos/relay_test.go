//go:build unix

package chaos

import (
	"fmt"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

const batchSize = 200

// relay is an `outfuse relay`, through all its restarts.
type relay struct {
	*process
	// toStore is nil if the store is a file.
	toStore, toDestination *link
	// addr is where it serves its metrics.
	addr string

	senders *senders
	path    string // by which senders knows the present process
}

func startRelay(t *testing.T, command string, s *site, way door, to destination) *relay {
	r := &relay{addr: servers.ReserveAddr(t), toDestination: newLink(t, to.url), senders: to.senders}
	var storeURL string
	storeURL, r.toStore = s.reach(t, way.url)
	r.process = newProcess(t, "the relay at "+r.addr, command, way.env(storeURL))
	r.start()
	return r
}

func (r *relay) start() {
	if r.senders != nil {
		r.path = r.senders.enrol()
	}
	r.run("relay", "--to", r.toDestination.url+r.path, "--listen", r.addr,
		"--batch-size", fmt.Sprint(batchSize), "--interval", "500ms", "--cooldown", "2", "--timeout", "5s")
}
