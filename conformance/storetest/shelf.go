package storetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

func shelfCases() []testCase {
	return []testCase{
		{"Shelve/moves messages under their labels", shelveMoves},
		{"Shelve/needs both position and id", shelveNeedsPositionAndID},
		{"PutShelved/adds at version 1", putAddsAtVersionOne},
		{"PutShelved/refuses a shelf id that is taken", putRefusesTakenID},
		{"Relabel/replaces the label and counts versions", relabelReplaces},
		{"Requeue/moves to the tail in the order given", requeueKeepsGivenOrder},
		{"Requeue/draws a new position and QueuedAt", requeueDrawsAnew},
		{"Requeue/ignores stale slots", requeueIgnoresStale},
		{"Discard/ignores stale slots", discardIgnoresStale},
	}
}

func shelveMoves(r *rig) {
	entries := r.enqueue(fullMessage("full"), message("", "keyless"), message("k", "stays"))
	wantEqual(r, "a Shelve with no moves makes none", r.shelve(), 0)
	moves := []outbox.Move{
		{Handle: entries[0].Handle(), ShelfID: outbox.NewID(), Label: fullLabel()},
		{Handle: entries[1].Handle(), ShelfID: outbox.NewID(), Label: deadLabel()},
	}
	wantEqual(r, "Shelve returns how many moves it made", r.shelve(moves...), 2)
	r.wantPending("Shelve takes out of the queue the messages named, and no others", entries[2].Message)
	for i, move := range moves {
		r.wantShelved("Shelve keeps the message under the move's label, at version 1", r.shelved(move.ShelfID),
			outbox.Shelved{Slot: firstSlot(move.ShelfID), Label: move.Label, Message: entries[i].Message})
	}

	wantEqual(r, "Shelve ignores a message that is gone, and goes on", r.shelve(moves[0], toShelf(entries[1]), toShelf(entries[2])), 1)
	r.wantShelf("a move that was ignored leaves no trace", moves[0].ShelfID, moves[1].ShelfID, "stays")
}

func shelveNeedsPositionAndID(r *rig) {
	entries, near := r.mismatches()
	const rule = "Shelve ignores a move unless its topic, position and id all match"
	wantEqual(r, rule, r.shelve(repeat(len(near), func(i int) outbox.Move {
		return outbox.Move{Handle: near[i], ShelfID: fmt.Sprint(i), Label: deadLabel()}
	})...), 0)
	_, err := r.Store.Shelve(r.ctx, outbox.ShelveRequest{Topic: "invoices", Moves: each(entries, toShelf)})
	r.ok("Shelve", err)
	r.wantPending(rule, messagesOf(entries)...)
	r.wantShelf(rule)
}

func putAddsAtVersionOne(r *rig) {
	full := outbox.Shelved{Slot: outbox.Slot{ShelfID: "full", Version: 7}, Label: fullLabel(), Message: fullMessage("same")}
	bare := outbox.Shelved{
		Slot:    outbox.Slot{ShelfID: "bare"},
		Label:   outbox.Label{State: outbox.Dead, ShelvedAt: at(0)},
		Message: outbox.Message{Topic: topic, ID: "same", CreatedAt: at(0)},
	}
	for _, s := range []outbox.Shelved{full, bare} {
		r.put(s)
		s.Version = 1
		r.wantShelved("PutShelved keeps the message and its label, at version 1", r.shelved(s.ShelfID), s)
	}
	r.wantPending("PutShelved leaves the queue alone")
}

func putRefusesTakenID(r *rig) {
	r.put(letter("taken"))
	rival := outbox.Shelved{Slot: firstSlot("taken"), Label: fullLabel(), Message: onTopic("invoices", fullMessage("rival"))[0]}
	r.wantError("PutShelved refuses a shelf id that is taken, under any subscription or topic", r.Store.PutShelved(r.ctx, rival), outbox.ErrConflict)
	r.wantShelved("a refused PutShelved changes nothing", r.shelved("taken"), letter("taken"))

	r.discard(firstSlot("taken"))
	r.put(rival)
	r.wantShelved("a shelf id is free again once discarded", r.shelved("taken"), rival)
}

func relabelReplaces(r *rig) {
	s, bystander := letter("a"), letter("A")
	r.put(s, bystander)
	// The second changes no field, and the third empties some.
	for _, label := range []outbox.Label{fullLabel(), fullLabel(), deadLabel()} {
		stale := s.Slot
		r.ok("Relabel", r.relabel(s.Slot, label))
		s.Label = label
		s.Version++
		r.wantError("Relabel refuses an old version", r.relabel(stale, deadLabel()), outbox.ErrConflict)
		r.wantShelved("Relabel replaces the whole label, and adds one to the version", r.shelved("a"), s)
		r.wantListed("a message is listed under its new label", outbox.ShelfQuery{
			States: []outbox.State{label.State}, Subscription: &label.Subscription, DueBy: label.Due, ID: s.ID,
		}, "a")
	}
	r.wantListed("a message is no longer listed under its old label", outbox.ShelfQuery{DueBy: fullLabel().Due})
	r.wantError("Relabel refuses a version that is still to come",
		r.relabel(outbox.Slot{ShelfID: "a", Version: s.Version + 1}, fullLabel()), outbox.ErrConflict)
	r.wantError("Relabel refuses a message that is gone", r.relabel(firstSlot("gone"), fullLabel()), outbox.ErrConflict)
	r.wantShelf("a refused Relabel adds nothing", "A", "a")
	r.wantShelved("Relabel leaves other messages alone", r.shelved("A"), bystander)
}

// There are more messages than some databases can write at once.
func requeueKeepsGivenOrder(r *rig) {
	entries := r.enqueue(interleaved("k", 2, 60)...)
	wantEqual(r, "Shelve makes every move", r.shelve(each(entries, toShelf)...), len(entries))
	waiting, abroad, later := message("k0", "waiting"), letter("abroad"), message("k0", "later")
	abroad.Topic = "invoices"
	r.add(waiting)
	r.put(abroad)

	seeded(0).Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	given := slices.Insert(each(entries, func(e outbox.Entry) outbox.Slot { return firstSlot(e.ID) }), 5, abroad.Slot)
	wantEqual(r, "Requeue returns how many it moved", r.requeue(given...), len(given))
	r.add(later)

	r.wantPending("Requeue moves messages to the tail, in the order given",
		slices.Concat([]outbox.Message{waiting}, messagesOf(entries), []outbox.Message{later})...)
	r.wantHead("Requeue moves each message to its own topic", outbox.HeadQuery{Topic: abroad.Topic}, abroad.Message)
	r.wantShelf("Requeue takes messages off the shelf")
}

func requeueDrawsAnew(r *rig) {
	old := r.enqueue(message("k", "replayed"))[0]
	r.shelve(toShelf(old))
	for range settlingReads {
		r.wantPending("a shelved message is out of the queue")
	}
	time.Sleep(clockTick)
	r.requeue(firstSlot(old.ID))
	r.wantPending("a requeued message is in the queue", old.Message)

	fresh := r.pending()[0]
	if fresh.Position <= old.Position || !fresh.QueuedAt.After(old.QueuedAt) {
		r.failf("Requeue gives a new position and QueuedAt: got %d at %s, after %d at %s", fresh.Position, fresh.QueuedAt, old.Position, old.QueuedAt)
	}
	r.wantRecent("QueuedAt is when the message was requeued", fresh.QueuedAt)
	r.ack(topic, old.Handle())
	r.wantPending("the handle from before a replay no longer matches", old.Message)
}

// takeAmongStale has take remove the message "current", named among slots that it must ignore.
func (r *rig) takeAmongStale(call string, take func(...outbox.Slot) int) {
	r.put(letter("behind"), letter("ahead"), letter("current"), letter("unnamed"))
	r.ok("Relabel", r.relabel(firstSlot("behind"), fullLabel()))
	wantEqual(r, call+" of no slots takes nothing", take(), 0)

	rule := call + " ignores messages that are gone or have another version"
	given := []outbox.Slot{
		firstSlot("gone"), firstSlot("behind"),
		{ShelfID: "ahead", Version: 2},
		firstSlot("UNNAMED"), firstSlot("unnamed "), firstSlot("current"),
	}
	wantEqual(r, rule+", and counts the rest", take(given...), 1)
	wantEqual(r, rule+", when repeated", take(given...), 0)
	r.wantShelf(rule, "ahead", "behind", "unnamed")
}

func requeueIgnoresStale(r *rig) {
	r.takeAmongStale("Requeue", r.requeue)
	r.wantPending("Requeue queues only what it takes off the shelf", letter("current").Message)
}

func discardIgnoresStale(r *rig) {
	r.takeAmongStale("Discard", r.discard)
	r.wantPending("Discard queues nothing")
}
