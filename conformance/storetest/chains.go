package storetest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// These cases cover what a consumer needs to park a key's messages in order.
func chainCases() []testCase {
	return []testCase{
		{"Chains/a chain is listed from either end", chainIsListedFromEitherEnd},
		{"Chains/FirstOf finds the first of each", firstOfFindsTheFirst},
		{"Chains/FirstOf takes as many as MaxChains", firstOfTakesMany},
		{"Chains/a message that leaves the shelf leaves its chain", leavingTheShelfLeavesTheChain},
		{"Chains/Relabel moves a message out of a chain and into one", relabelChangesTheChain},
		{"Chains/waiting messages are listed, and never due", waitingIsListedAndNeverDue},
		{"Fingerprints/a second copy is refused", secondCopyIsRefused},
		{"Fingerprints/one is free again once its message has left", fingerprintIsFreedWithItsMessage},
		{"Fingerprints/one of many copies at once is kept", oneOfManyCopiesIsKept},
		{"Fingerprints/any number of messages have none", manyHaveNoFingerprint},
	}
}

// parker is the subscription that owns the chains.
const parker = "billing"

// digest makes a chain or a fingerprint of a name.
func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// parked returns a message that waits in the named chain, and has a fingerprint of its own.
func parked(chain, id string) outbox.Shelved {
	s := letter(id)
	s.Label = outbox.Label{Subscription: parker, State: outbox.Waiting, ShelvedAt: at(1000), Reason: outbox.ReasonBehind, Chain: digest(chain)}
	s.Fingerprint = digest("message " + id)
	return s
}

func inChain(chain string) outbox.ShelfQuery {
	return outbox.ShelfQuery{Subscription: new(parker), Chain: digest(chain)}
}

func firstOf(chains ...string) outbox.ShelfQuery {
	return outbox.ShelfQuery{Subscription: new(parker), FirstOf: each(chains, digest), Limit: len(chains)}
}

// wantChain reads a chain in each of the three ways.
func (r *rig) wantChain(rule, chain string, want ...string) {
	q := inChain(chain)
	r.wantListed(rule+", by Chain", q, want...)
	r.wantListed(rule+", by FirstOf", firstOf(chain), want[:min(1, len(want))]...)
	lastFirst := slices.Clone(want)
	slices.Reverse(lastFirst)
	q.Backward = true
	r.wantListed(rule+", Backward", q, lastFirst...)
}

// wantWholeOrOutline checks every field of the one message that q finds, with Content and without.
func (r *rig) wantWholeOrOutline(rule string, q outbox.ShelfQuery, want outbox.Shelved) {
	for _, content := range []bool{true, false} {
		if q.Content = content; !content {
			want.Body, want.Headers = nil, nil
		}
		list := r.list(q)
		wantList(r, rule, shelfIDs(list), []string{want.ShelfID})
		r.wantShelved(fmt.Sprintf("%s, where Content is %t", rule, content), list[0], want)
	}
}

func chainIsListedFromEitherEnd(r *rig) {
	// Neither the order of putting, nor a state or a due time, decides a place in the chain.
	due, held := parked("one", "c"), parked("one", "a")
	due.State, due.Due = outbox.Dead, at(1)
	held.State = outbox.Quarantined
	first, last := parked("one", "B"), parked("one", "d")
	first.Message, last.Message = fullMessage("first"), fullMessage("last")
	r.put(due, last, first, held, parked("other", "A"), parked("other", "e"), letter("b"))

	r.wantChain("a chain has its own messages, in the byte order of their shelf ids", "one", "B", "a", "c", "d")
	r.wantChain("a chain that was never used has no messages", "unused")
	q := inChain("one")
	q.Limit = 1
	r.wantWholeOrOutline("Limit keeps the start of a chain", q, first)
	q.Backward = true
	r.wantWholeOrOutline("with Backward, Limit keeps the end of a chain", q, last)
}

func firstOfFindsTheFirst(r *rig) {
	r.wantListed("FirstOf finds nothing on an empty shelf", firstOf("one", "two"))
	first, due := parked("one", "B"), parked("one", "a")
	first.Message = fullMessage("first")
	due.State, due.Due = outbox.Dead, at(1)
	r.put(due, parked("one", "c"), first, parked("two", "y"), parked("two", "x"), parked("not asked for", "A"), letter("0"))

	wantSet(r, "FirstOf matches the lowest shelf id of each chain that has any",
		shelfIDs(r.list(firstOf("two", "unused", "one"))), []string{"B", "x"})
	r.wantWholeOrOutline("FirstOf returns messages as any query does", firstOf("one"), first)
}

func firstOfTakesMany(r *rig) {
	chains := repeat(outbox.MaxChains, func(i int) string { return fmt.Sprint("chain ", i) })
	var want []string
	// Among these are the last one, and those on each side of every hundredth.
	for i, chain := range chains {
		if i%100 == 0 || i%100 == 99 {
			r.put(parked(chain, chain+" b"), parked(chain, chain+" a"))
			want = append(want, chain+" a")
		}
	}
	wantSet(r, "FirstOf looks at every chain that it is given", shelfIDs(r.list(firstOf(chains...))), want)
}

func leavingTheShelfLeavesTheChain(r *rig) {
	r.put(parked("one", "a"), parked("one", "b"), parked("one", "c"), parked("one", "d"))
	r.discard(outbox.Slot{ShelfID: "a", Version: 2})
	r.requeue(outbox.Slot{ShelfID: "d", Version: 2})
	r.wantChain("a stale slot takes nothing out of a chain", "one", "a", "b", "c", "d")
	r.discard(firstSlot("a"))
	r.wantChain("Discard takes a message out of its chain", "one", "b", "c", "d")
	r.requeue(firstSlot("d"))
	r.wantChain("Requeue takes a message out of its chain", "one", "b", "c")
	r.discard(firstSlot("b"), firstSlot("c"))
	r.wantChain("a chain ends with its last message", "one")
	r.put(parked("one", "A"))
	r.wantChain("a chain that has ended can start again", "one", "A")
}

func relabelChangesTheChain(r *rig) {
	s := parked("one", "a")
	r.put(s, parked("one", "b"), parked("two", "c"))
	change := func(state outbox.State, due time.Time, chain string) {
		s.State, s.Due, s.Chain = state, due, chain
		r.ok("Relabel", r.relabel(s.Slot, s.Label))
		s.Version++
		r.wantShelved("Relabel replaces the chain with the rest of the label, and keeps the fingerprint", r.shelved("a"), s)
	}

	change(outbox.Dead, at(1), digest("one"))
	r.wantChain("a message keeps its place when its label keeps the chain", "one", "a", "b")
	r.wantWholeOrOutline("FirstOf returns the new label and version", firstOf("one"), s)
	r.wantError("Relabel refuses an old version", r.relabel(firstSlot("a"), deadLabel()), outbox.ErrConflict)
	r.wantChain("a refused Relabel leaves a message in its chain", "one", "a", "b")

	change(outbox.Quarantined, time.Time{}, "")
	r.wantChain("Relabel with no chain takes a message out of its chain", "one", "b")
	change(outbox.Dead, at(2), digest("one"))
	r.wantChain("Relabel puts a message back in its old place", "one", "a", "b")
	change(outbox.Dead, at(2), digest("two"))
	r.wantChain("a message is in one chain at a time", "one", "b")
	r.wantChain("Relabel moves a message to another chain", "two", "a", "c")
}

func waitingIsListedAndNeverDue(r *rig) {
	due, foreign := parked("one", "a"), parked("theirs", "bb")
	due.State, due.Due = outbox.Dead, at(1)
	foreign.Subscription = "email"
	r.put(due, foreign, parked("one", "d"), parked("two", "c"), parked("one", "b"))

	q := outbox.ShelfQuery{States: []outbox.State{outbox.Waiting}, Subscription: new(parker), Limit: 2}
	r.wantListed("a subscription's waiting messages are listed by shelf id, whatever their chains", q, "b", "c")
	q.After = "c"
	r.wantListed("waiting messages are listed page by page", q, "d")
	r.wantListed("a waiting message is never due", outbox.ShelfQuery{Subscription: new(parker), DueBy: time.Now()}, "a")
	wantSet(r, "CountShelved counts waiting messages", r.tally(outbox.Waiting, 100), []outbox.Tally{
		{Subscription: parker, Topic: topic, Count: 3}, {Subscription: "email", Topic: topic, Count: 1},
	})
}

// copyOf returns another delivery of s, which a consumer would park under a new shelf id.
func copyOf(s outbox.Shelved, shelfID string) outbox.Shelved {
	s.Slot = firstSlot(shelfID)
	return s
}

func secondCopyIsRefused(r *rig) {
	s := parked("one", "a")
	r.put(s)
	stranger := letter("stranger")
	stranger.Topic, stranger.Fingerprint = "invoices", s.Fingerprint
	for _, rival := range []outbox.Shelved{copyOf(s, "b"), stranger} {
		r.wantError("PutShelved refuses a fingerprint that is taken, under any label", r.Store.PutShelved(r.ctx, rival), outbox.ErrConflict)
	}
	r.wantShelf("a refused copy is not on the shelf", "a")
	r.wantChain("a refused copy is in no chain", "one", "a")
	r.wantShelved("a refused copy leaves the first as it was", r.shelved("a"), s)

	r.ok("Relabel", r.relabel(s.Slot, deadLabel()))
	r.wantError("a fingerprint stays taken through Relabel", r.Store.PutShelved(r.ctx, copyOf(s, "b")), outbox.ErrConflict)

	other := parked("two", "c")
	r.wantError("PutShelved refuses a shelf id that is taken, whatever the fingerprint", r.Store.PutShelved(r.ctx, copyOf(other, "a")), outbox.ErrConflict)
	r.ok("PutShelved of a fingerprint that only a refused message had", r.Store.PutShelved(r.ctx, other))
	r.wantChain("a refused message is in no chain", "two", "c")
}

func fingerprintIsFreedWithItsMessage(r *rig) {
	for _, way := range []struct {
		call string
		take func(...outbox.Slot) int
	}{{"Discard", r.discard}, {"Requeue", r.requeue}} {
		s := parked("one", way.call)
		again := copyOf(s, way.call+" again")
		r.put(s)
		// What frees the fingerprint can't depend on the label.
		r.ok("Relabel", r.relabel(s.Slot, deadLabel()))
		way.take(s.Slot)
		r.wantError("a fingerprint stays taken after "+way.call+" of a stale slot", r.Store.PutShelved(r.ctx, again), outbox.ErrConflict)
		wantEqual(r, way.call+" takes a message that has a fingerprint", way.take(outbox.Slot{ShelfID: s.ShelfID, Version: 2}), 1)
		r.ok("PutShelved of a fingerprint that is free again after "+way.call, r.Store.PutShelved(r.ctx, again))
	}

	r.shelve(toShelf(r.pending()[0]))
	r.wantShelved("a message loses its chain and fingerprint in the queue", r.shelved("Requeue"), letter("Requeue"))
}

func oneOfManyCopiesIsKept(r *rig) {
	for round := range 5 {
		chain := fmt.Sprint("chain ", round)
		s := parked(chain, chain)
		wantEqual(r, "of several puts of one fingerprint at once, only one succeeds", r.race(6, func(i int) int {
			return r.wins("PutShelved", r.Store.PutShelved(r.ctx, copyOf(s, fmt.Sprint(chain, " copy ", i))))
		}), 1)
		wantEqual(r, "puts of one fingerprint at once leave one copy on the shelf", len(r.list(outbox.ShelfQuery{ID: s.ID})), 1)
		wantEqual(r, "puts of one fingerprint at once leave one copy in the chain", len(r.list(inChain(chain))), 1)
	}
}

func manyHaveNoFingerprint(r *rig) {
	const rule = "PutShelved of one more message with no fingerprint"
	for _, id := range []string{"put 1", "put 2", "put 3"} {
		r.ok(rule, r.Store.PutShelved(r.ctx, letter(id)))
	}
	entries := r.enqueue(series("k", 3)...)
	wantEqual(r, "Shelve moves any number of messages, though none has a fingerprint", r.shelve(each(entries, toShelf)...), len(entries))

	// A chain and a fingerprint don't need each other.
	keyless, a, b := parked("one", "keyless"), parked("one", "a"), parked("one", "b")
	keyless.Chain, a.Fingerprint, b.Fingerprint = "", "", ""
	r.put(keyless, a, b)
	r.wantChain("a message with no chain is in none", "one", "a", "b")
	for _, s := range []outbox.Shelved{letter("put 1"), letter(entries[0].ID), keyless, a} {
		r.wantShelved("an empty chain or fingerprint is read back empty", r.shelved(s.ShelfID), s)
	}
	r.wantError("a fingerprint is taken by a message with no chain too", r.Store.PutShelved(r.ctx, copyOf(keyless, "copy")), outbox.ErrConflict)
}
