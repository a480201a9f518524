package storetest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

func moveCases() []testCase {
	return []testCase{
		{"Moves/a message is always in exactly one place", movesAreAtomic},
		{"Moves/a cancelled move loses nothing", cancelledMovesAreAtomic},
		{"Moves/a clash of shelf ids loses nothing", clashLosesNothing},
		{"Moves/one of several movers succeeds", oneMoverSucceeds},
		{"Moves/one of several claims on a slot succeeds", oneClaimSucceeds},
		{"Moves/three purgers fail no writer", purgersFailNoWriter},
	}
}

// contenders is how many callers race for one thing.
const contenders = 6

// journey is one message's move from one place to the other.
type journey struct {
	call     string
	move     func(context.Context) (int, error)
	from, to func() bool
}

// journeys returns e's move to the shelf and its move back.
func (r *rig) journeys(e outbox.Entry) []journey {
	queued := func() bool { return len(r.lookup(e.Ref())) > 0 }
	shelved := func() bool { return len(r.list(outbox.ShelfQuery{ShelfID: e.ID})) > 0 }
	return []journey{
		{"Shelve", func(ctx context.Context) (int, error) {
			return r.Store.Shelve(ctx, outbox.ShelveRequest{Topic: topic, Moves: []outbox.Move{toShelf(e)}})
		}, queued, shelved},
		{"Requeue", func(ctx context.Context) (int, error) {
			return r.Store.Requeue(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{firstSlot(e.ID)}})
		}, shelved, queued},
	}
}

// wantOnePlace orders its reads so that an atomic move passes whenever it takes effect.
func (r *rig) wantOnePlace(j journey) {
	const rule = "a move is atomic: %s left a message in %s of queue and shelf"
	arrived := j.to()
	switch left := !j.from(); {
	case arrived && !left:
		r.failf(rule, j.call, "both")
	case left && !j.to():
		r.failf(rule, j.call, "neither")
	}
}

func (r *rig) finish(j journey) {
	_, err := j.move(r.ctx)
	r.ok(j.call, err)
}

func movesAreAtomic(r *rig) {
	messages := series("k", 10)
	for _, e := range r.enqueue(messages...) {
		for _, j := range r.journeys(e) {
			for moving := r.start(func() { r.finish(j) }); !ended(moving); time.Sleep(100 * time.Microsecond) {
				r.wantOnePlace(j)
			}
		}
	}
	r.wantPending("each message is back in the queue, once", messages...)
}

func cancelledMovesAreAtomic(r *rig) {
	messages := series("k", 6)
	for i, e := range r.enqueue(messages...) {
		for _, j := range r.journeys(e) {
			ctx, cancel := context.WithTimeout(r.ctx, 100*time.Microsecond<<i)
			_, _ = j.move(ctx) // It may or may not fail, and may or may not take effect.
			cancel()
			r.wantOnePlace(j)
			r.finish(j)
		}
	}
	r.wantPending("repeating a cancelled move completes it, once", messages...)
	r.wantShelf("repeating a cancelled move leaves nothing behind")
}

func clashLosesNothing(r *rig) {
	r.put(letter("taken"))
	e := r.enqueue(message("k", "mover"))[0]
	// The store may fail the request or ignore the move.
	moved, _ := r.Store.Shelve(r.ctx, outbox.ShelveRequest{
		Topic: topic, Moves: []outbox.Move{{Handle: e.Handle(), ShelfID: "taken", Label: fullLabel()}},
	})
	r.wantPending("a message that cannot enter the shelf stays in the queue", e.Message)
	r.wantShelved("the message that has the shelf id keeps it", r.shelved("taken"), letter("taken"))
	wantEqual(r, "Shelve counts only the moves it made", moved, 0)
}

func oneMoverSucceeds(r *rig) {
	messages := interleaved("k", 4, 5)
	for batch := range slices.Chunk(r.enqueue(messages...), 4) {
		moved := r.race(contenders, func(i int) int {
			return r.shelve(each(batch, func(e outbox.Entry) outbox.Move {
				return outbox.Move{Handle: e.Handle(), ShelfID: fmt.Sprint(e.ID, "-by-", i), Label: deadLabel()}
			})...)
		})
		wantEqual(r, "of callers that shelve a message at once only one succeeds, so their counts add up", moved, len(batch))
	}
	wantSet(r, "each message is on the shelf once",
		each(r.list(outbox.ShelfQuery{}), func(s outbox.Shelved) outbox.Ref { return s.Ref() }), refsOf(messages))
	r.wantPending("no shelved message stays in the queue")
}

func oneClaimSucceeds(r *rig) {
	const requeue, discard, relabel = "Requeue", "Discard", "Relabel"
	for round, calls := range [][]string{
		{requeue}, {discard}, {relabel}, {requeue, discard}, {requeue, relabel}, {discard, relabel}, {requeue, discard, relabel},
	} {
		s := letter(fmt.Sprint(round))
		wantEqual(r, "of callers that put one shelf id at once, only one succeeds",
			r.race(contenders, func(int) int { return r.wins("PutShelved", r.Store.PutShelved(r.ctx, s)) }), 1)

		won := make([]int, contenders)
		wantEqual(r, fmt.Sprintf("of callers that %v one slot at once, only one succeeds", calls), r.race(contenders, func(i int) int {
			switch calls[i%len(calls)] {
			case requeue:
				won[i] = r.requeue(s.Slot)
			case discard:
				won[i] = r.discard(s.Slot)
			case relabel:
				won[i] = r.wins(relabel, r.relabel(s.Slot, fullLabel()))
			}
			return won[i]
		}), 1)

		winner := calls[slices.Index(won, 1)%len(calls)]
		places := slices.Concat(
			slices.Repeat([]string{"queue"}, len(r.lookup(s.Ref()))),
			slices.Repeat([]string{"shelf"}, len(r.list(outbox.ShelfQuery{ID: s.ID}))),
		)
		wantList(r, "a message is where the winning "+winner+" left it", places,
			map[string][]string{requeue: {"queue"}, relabel: {"shelf"}}[winner])
	}
}

func purgersFailNoWriter(r *rig) {
	const purgers, writers, expired = 3, 2, 300
	r.shelve(each(r.enqueue(interleaved("old", 30, expired/30)...), func(e outbox.Entry) outbox.Move {
		return outbox.Move{Handle: e.Handle(), ShelfID: e.ID, Label: outbox.Label{State: outbox.Dispatched, ShelvedAt: at(0), Due: at(1)}}
	})...)
	retained := letter("retained")
	retained.State, retained.Due = outbox.Dispatched, at(2)
	r.put(retained)

	live := repeat(writers, func(w int) []outbox.Message { return series(fmt.Sprint("live", w), 15) })
	writing := r.startTogether(writers, func(w int) {
		for _, m := range live[w] {
			r.add(m)
		}
	})
	due := outbox.ShelfQuery{States: []outbox.State{outbox.Dispatched}, Subscription: new(""), DueBy: at(1), Limit: 50}
	purged := r.race(purgers, func(p int) (n int) {
		random := seeded(p)
		for list := slots(r.list(due)); len(list) > 0; list = slots(r.list(due)) {
			// Each takes its own order, which invites a deadlock.
			random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
			n += r.discard(list...)
		}
		return n
	})
	r.join(writing)

	wantEqual(r, "each message is discarded by one purger, so their counts add up", purged, expired)
	r.wantShelf("what is not due is kept", retained.ShelfID)
	r.wantPending("purging leaves the queue alone", slices.Concat(live...)...)
}
