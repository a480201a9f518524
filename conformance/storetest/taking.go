package storetest

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

// These cases cover a consumer that reads the store's own queue, and so sets [outbox.InboxEntry.Pending].
func takingCases() []testCase {
	return []testCase{
		{"Inbox/a commit takes the message off the queue", commitTakesTheMessage},
		{"Inbox/a failed effect leaves the message in the queue", failureLeavesTheMessage},
		{"Inbox/nothing commits for a message that has gone", goneMessageCommitsNothing},
		{"Inbox/a recorded id leaves the message in the queue", recordedIDLeavesTheMessage},
		{"Inbox/one of many takers commits", oneTakerCommits},
		{"Inbox/either a taker or a mover gets the message", takerOrMoverWins},
	}
}

// taking returns the inbox entry that takes e off the queue.
func taking(e outbox.Entry) outbox.InboxEntry {
	in := entry(e.ID)
	in.Pending = &outbox.Pending{Topic: e.Topic, Handle: e.Handle()}
	return in
}

// receipt is what an effect adds. It has its own topic, apart from the messages that are taken.
func receipt(id string) outbox.Message { return onTopic("receipts", message("k", id))[0] }

func (r *rig) wantReceipts(rule string, ids ...string) {
	r.wantHead(rule, outbox.HeadQuery{Topic: "receipts"}, each(ids, receipt)...)
}

func commitTakesTheMessage(r *rig) {
	entries := r.enqueue(message("k", "first"), message("k", "second"), message("", "keyless"))
	twin, next := message("other", "first"), message("k", "next")
	r.add(twin)

	wantEqual(r, "Once commits for a message that is pending", r.once(taking(entries[0]), receipt("first")), true)
	r.wantPending("a commit takes its own message off the queue, and no other", entries[1].Message, entries[2].Message, twin)
	r.wantReceipts("the effect commits with the message's removal", "first")
	wantEqual(r, "the id is recorded too, since the message may be added again", r.known(entry("first")), true)

	wantEqual(r, "Once commits for a message that has no key", r.once(taking(entries[2]), receipt("keyless")), true)
	wantEqual(r, "an effect can add to the key that its message leaves", r.once(taking(entries[1]), next), true)
	r.wantPending("each commit takes its message off the queue", twin, next)
	r.wantShelf("a message that is taken is not shelved")
}

func failureLeavesTheMessage(r *rig) {
	e := r.enqueue(message("k", "first"))[0]
	for _, failure := range effectFailures() {
		ctx, cancel := context.WithCancel(r.ctx)
		committed, err := recovering(func() (bool, error) {
			return r.Inbox.Once(ctx, taking(e), adding(receipt(failure.name), func() error { return failure.fail(cancel) }))
		})
		cancel()
		r.wantError("Once passes on "+failure.name, err, failure.want)
		wantEqual(r, "Once returns false after "+failure.name, committed, false)
		wantList(r, "the message keeps its place in the queue after "+failure.name, handles(r.pending()), []outbox.Handle{e.Handle()})
	}
	wantEqual(r, "a message can be taken after failures", r.once(taking(e), receipt("done")), true)
	r.wantReceipts("only the effect that succeeded commits", "done")
}

func goneMessageCommitsNothing(r *rig) {
	entries := r.enqueue(message("k", "acknowledged"), message("k", "shelved"), message("k", "stays"), message("k", "stays too"))
	r.ack(topic, entries[0].Handle())
	r.shelve(toShelf(entries[1]))
	otherTopic, otherID, otherPosition := entries[2], entries[2], entries[2]
	otherTopic.Topic, otherID.ID, otherPosition.Position = "invoices", "STAYS", entries[3].Position

	for _, e := range []outbox.Entry{entries[0], entries[1], otherTopic, otherID, otherPosition} {
		wantEqual(r, "Once returns false unless topic, position and id all match a pending message", r.once(taking(e), receipt(e.ID)), false)
	}
	r.wantReceipts("no effect commits for a message that has gone")
	r.wantPending("a handle that matches nothing takes nothing", entries[2].Message, entries[3].Message)
	r.wantShelf("Once leaves the shelf alone", "shelved")
	for _, id := range []string{"acknowledged", "shelved", "stays", "STAYS"} {
		wantEqual(r, "no id is recorded for a message that has gone", r.known(entry(id)), false)
	}
}

func recordedIDLeavesTheMessage(r *rig) {
	e := r.enqueue(message("k", "first"))[0]
	r.known(entry(e.ID))
	wantEqual(r, "Once returns false for a pending message whose id is recorded", r.once(taking(e), receipt("again")), false)
	r.wantPending("a message whose id is recorded stays in the queue", e.Message)
	r.wantReceipts("no effect commits for an id that is recorded")
}

func oneTakerCommits(r *rig) {
	entries := r.enqueue(series("k", 6)...)
	for round, e := range entries {
		wantEqual(r, "of several calls at once for one message, only one commits", r.race(4, func(i int) int {
			in := taking(e)
			if round%2 == 1 { // the inbox's record can't decide between subscriptions, so the queue must
				in.Subscription = fmt.Sprint("subscription ", i)
			}
			return oneIf(r.once(in, receipt(e.ID)))
		}), 1)
	}
	r.wantPending("each message is taken")
	r.wantReceipts("each effect happens once", each(entries, func(e outbox.Entry) string { return e.ID })...)
}

// An operator skips a message while its handler is at work. A store may delete the message before the
// effect, so that the move waits and finds nothing, or after it, so that the effect is rolled back.
func takerOrMoverWins(r *rig) {
	e := r.enqueue(message("k", "first"))[0]
	var moved int
	var moving <-chan struct{}
	committed, err := r.Inbox.Once(r.ctx, taking(e), adding(receipt("first"), func() error {
		if moving == nil { // the effect may run again
			moving = r.meanwhile(func() { moved = r.shelve(toShelf(e)) })
		}
		return nil
	}))
	r.ok("Once", err)
	wantEqual(r, "Once runs the effect for a message that is pending", moving != nil, true)
	r.join(moving)

	wantEqual(r, "a message is either handled or moved, and never both", oneIf(committed)+moved, 1)
	r.wantPending("the message has left the queue either way")
	wantEqual(r, "the effect commits only if Once got the message", len(r.head(outbox.HeadQuery{Topic: "receipts"}).Entries), oneIf(committed))
	wantEqual(r, "the id is recorded only if Once got the message", r.known(entry(e.ID)), committed)
}
