package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// recoveryTime outlasts the longest retry, of a minute, and the longest claim on a dead letter.
	recoveryTime = 3 * time.Minute
	lookEvery    = 200 * time.Millisecond
)

// drain checks that, once the faults have stopped, all goes out and is handled that no poison blocks. It then
// cures the poison and replays the dead letters and the quarantine, after which nothing may be left or tripped.
func (w *world) drain() error {
	if err := eventually(w.unsent); err != nil {
		return err
	}
	if w.consumers > 0 && w.has(purge, skip) {
		// A message that has left the queue may still be on its way, and must then be handled too.
		time.Sleep(2*interval + sendTimeout + leaseTTL)
	}
	if err := eventually(w.heldUpByPoison); err != nil {
		return err
	}
	w.cure()
	return eventually(func() error {
		w.replay()
		if err := w.unsent(); err != nil {
			return err
		}
		return errors.Join(w.unhandled(), w.tripped())
	})
}

func eventually(remaining func() error) error {
	deadline := time.Now().Add(recoveryTime)
	err := remaining()
	for ; err != nil && time.Now().Before(deadline); err = remaining() {
		time.Sleep(lookEvery)
	}
	if err != nil {
		return fmt.Errorf("stuck: %s after the last fault, %w", recoveryTime, err)
	}
	return nil
}

// unsent leaves out the keys of poison messages, which wait for the cure. With a setting that
// lets them die, only those wait that may lack other traffic to be judged by.
func (w *world) unsent() error {
	db := w.database
	db.mu.Lock()
	defer db.mu.Unlock()
	pending := slices.DeleteFunc(db.pendingIn(db.queue), func(e outbox.Entry) bool { return w.readsFromStore(e.Topic) })
	for i, e := range pending {
		ahead := pending[:i]
		if !e.DeliverAt.IsZero() {
			ahead = pending // it may be passed, and then waits for what has passed it
		}
		blocksIt := func(other outbox.Entry) bool {
			return e.Key != "" && other.Topic == e.Topic && other.Key == e.Key && w.staysUntilCured(other)
		}
		if !w.staysUntilCured(e) && !slices.ContainsFunc(ahead, blocksIt) {
			return fmt.Errorf("message %s is pending", e.ID)
		}
	}
	if scheduled := db.shelvedIn(db.queue, outbox.Scheduled); len(scheduled) > 0 {
		return fmt.Errorf("message %s is scheduled", scheduled[0].ID)
	}
	return nil
}

func (w *world) staysUntilCured(e outbox.Entry) bool {
	p := w.poisonOf(e.Ref())
	return p == ambiguous || p == refused || p == hanging || p == unsendable && e.Key != "" && !w.passesDead()
}

// heldUpByPoison wants the keys without poison handled, and each message that has killed a process quarantined.
func (w *world) heldUpByPoison() error {
	poisons := make(map[string]int) // by key
	for ref, p := range w.poisons {
		if ref.Topic == orders && ref.Key != "" && p.forHandler() {
			poisons[ref.Key]++
		}
	}
	for _, ref := range w.ledger.killersAtLarge() {
		// In the store, other poison that commits late can take its place at the head of its key.
		if !w.fromStore || poisons[ref.Key] < 2 {
			return fmt.Errorf("message %s has killed a process, and is not quarantined", ref.ID)
		}
	}
	for _, ref := range w.notHandled() {
		// A good message is quarantined too if it is skipped, or fails often enough while others succeed.
		isQuarantined := func(m outbox.Shelved) bool { return m.Ref() == ref || m.Key != "" && m.Key == ref.Key }
		if poisons[ref.Key] == 0 && !w.poisons[ref].forHandler() && !slices.ContainsFunc(w.parked(outbox.Quarantined), isQuarantined) {
			return fmt.Errorf("message %s is not handled, though its key has no poison", ref.ID)
		}
	}
	return nil
}

func (w *world) replay() {
	ctx, db := context.Background(), w.database
	quarantine := admin.Filter{Subscription: subscription, States: []outbox.State{outbox.Quarantined}}
	_, err := w.newAdmin(db.lasting).Replay(ctx, quarantine, admin.ReplayOptions{})
	w.complain(err)

	db.mu.Lock()
	defer db.mu.Unlock()
	for _, m := range db.shelvedIn(db.queue, outbox.Dead) {
		if m.Subscription == "" {
			w.historyOf(m.Topic).Replayed(m.Ref())
			_, err := db.queue.Requeue(ctx, outbox.SlotsRequest{Slots: []outbox.Slot{m.Slot}})
			w.complain(err)
		}
	}
}

func (w *world) unhandled() error {
	if parked := w.parked(outbox.Dead, outbox.Waiting, outbox.Quarantined); len(parked) > 0 {
		return fmt.Errorf("message %s is still parked, as %s", parked[0].ID, parked[0].State)
	}
	if refs := w.notHandled(); len(refs) > 0 {
		return fmt.Errorf("message %s is not handled", refs[0].ID)
	}
	if w.fromStore { // there is then only one store
		for _, e := range w.database.pendingIn(w.database.lasting) {
			if e.Topic == orders {
				return fmt.Errorf("message %s is still in the queue", e.ID)
			}
		}
	}
	return nil
}

func (w *world) notHandled() (refs []outbox.Ref) {
	for _, v := range w.handled.Check().Violations {
		if v.Kind == history.Lost {
			refs = append(refs, v.Ref)
		}
	}
	return refs
}

// tripped is about topics alone, since a consumer's breakers need a message to close.
func (w *world) tripped() error {
	tripped, err := w.database.lasting.ListRecords(context.Background(), outbox.RecordsQuery{Prefix: "breaker/topic/"})
	if len(tripped) > 0 {
		return fmt.Errorf("%s is %s", tripped[0].Name, tripped[0].Value)
	}
	return err
}

// awaitExit also lets what is stuck in the network arrive. The time is free, since nothing polls any more.
func (w *world) awaitExit() {
	time.Sleep(recoveryTime)
	if w.running.Load() > 0 {
		// Its goroutines would keep the bubble from ending, and so a failure from being shown.
		panic(fmt.Sprintf("stuck: seed %d: a process has not stopped after %s", w.seed, recoveryTime))
	}
}
