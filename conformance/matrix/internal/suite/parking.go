package suite

import (
	"fmt"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// ParkingCostsHold checks that a consumer's reads of the shelf step over neither a long chain nor
// another subscription's messages. It does so under statistics of an empty shelf, of a shelf with one
// chain, and of the shelf as it is. No call may examine more than the given number.
//
// copyRow runs SQL that copies the one message of a chain many times over, which is far quicker than
// parking as many. [CopyShelved] writes that SQL.
func ParkingCostsHold(t *testing.T, store outbox.Shelf, most int, p Planner, copyRow func(shelfID string)) {
	t.Helper()
	r := parkingRig{Planner: p, t: t, store: store, most: most}
	p.Analyze()
	// A server may settle on a plan only after several calls.
	for range 8 {
		r.try("an empty shelf", 0)
	}

	r.put("b", "billing", outbox.Waiting, longChain)
	copyRow("b")
	r.try("statistics of an empty shelf", 1)

	p.Analyze()
	// These come before billing's, both by shelf id and by due time.
	r.put("a-waiting", "email", outbox.Waiting, chainName(1))
	r.put("a-dead", "email", outbox.Dead, "")
	copyRow("a-waiting")
	copyRow("a-dead")
	r.try("statistics of one chain", 1)

	p.Analyze()
	r.try("fresh statistics", 1)
}

// CopyShelved copies a message once for each row of numbers, a table whose one column is n.
// newID is the expression that joins shelf_id and n.
func CopyShelved(shelfID, newID, numbers string) string {
	const columns = "subscription, state, shelved_at, due, attempts, reason, last_error, chain, topic, message_key, id, type, content_type, created_at, body"
	return fmt.Sprintf("INSERT INTO outfuse_shelf (shelf_id, %[1]s) SELECT %[2]s, %[1]s FROM outfuse_shelf, %[3]s WHERE shelf_id = '%[4]s'",
		columns, newID, numbers, shelfID)
}

const longChain = "ffffffffffffffffffffffffffffffff"

func chainName(n int) string { return fmt.Sprintf("%032x", n) }

type parkingRig struct {
	Planner
	t     *testing.T
	store outbox.Shelf
	most  int
}

func (r parkingRig) put(shelfID, subscription string, state outbox.State, chain string) {
	r.t.Helper()
	m := outbox.Shelved{
		Slot:    outbox.Slot{ShelfID: shelfID},
		Label:   outbox.Label{Subscription: subscription, State: state, ShelvedAt: time.Now(), Chain: chain},
		Message: outbox.Message{Topic: "orders", ID: shelfID, CreatedAt: time.Now(), Body: make([]byte, 100)},
	}
	if state == outbox.Dead {
		m.Due = time.Now().Add(-time.Hour)
	}
	Check(r.t, r.store.PutShelved(r.t.Context(), m))
}

// try makes each of billing's reads. Those that can find a message of the long chain must find so many.
func (r parkingRig) try(statistics string, ofLongChain int) {
	r.t.Helper()
	waiting := []outbox.State{outbox.Waiting}
	for _, read := range []struct {
		name  string
		query outbox.ShelfQuery
		want  int
	}{
		{"first of unused chains", outbox.ShelfQuery{FirstOf: []string{chainName(2), chainName(3), chainName(4)}}, 0},
		{"first of a long chain and another", outbox.ShelfQuery{FirstOf: []string{chainName(2), longChain}}, ofLongChain},
		{"start of a long chain", outbox.ShelfQuery{Chain: longChain}, ofLongChain},
		{"end of a long chain", outbox.ShelfQuery{Chain: longChain, Backward: true}, ofLongChain},
		{"start of an unused chain", outbox.ShelfQuery{Chain: chainName(2)}, 0},
		{"end of an unused chain", outbox.ShelfQuery{Chain: chainName(2), Backward: true}, 0},
		{"due", outbox.ShelfQuery{States: []outbox.State{outbox.Dead}, DueBy: time.Now()}, 0},
		{"first that waits", outbox.ShelfQuery{States: waiting}, ofLongChain},
		{"next that waits", outbox.ShelfQuery{States: waiting, After: "b8"}, ofLongChain},
	} {
		read.query.Subscription, read.query.Limit = new("billing"), max(len(read.query.FirstOf), 1)
		before := r.Examined()
		found, err := r.store.ListShelved(r.t.Context(), read.query)
		Check(r.t, err)
		if examined := r.Examined() - before; len(found) != read.want || examined > r.most || examined == 0 && read.want > 0 {
			r.t.Errorf("%s, %s: found %d and examined %d, want %d and at most %d", statistics, read.name, len(found), examined, read.want, r.most)
		}
	}
}
