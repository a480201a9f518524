package outboxtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/internal/panics"
	"github.com/outfuse/outfuse/core/internal/reserved"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// maxRounds ends a delivery in which each message leads to another.
const maxRounds = 1000

// Deliver publishes all that is pending or due, one message at a time and each key in order, and also
// what is added meanwhile. It returns the messages that were confirmed since it last returned, by topic
// and then in the order added.
//
// It waits for no backoff or cooldown: it trips no breaker, and resets a tripped one in the store before
// it sends to that topic. It passes over a topic that is held, or that [Outbox.Fail] has taken down.
// A message that [Config.Publisher] doesn't confirm is tried once, and stays pending or becomes a dead
// letter as in production. Whatever is left behind is logged. A panic in it, or an error of the store,
// ends the test.
func (o *Outbox) Deliver(tb testing.TB) []outbox.Message {
	tb.Helper()
	return o.deliver(tb, nil)
}

// DeliverBy is [Outbox.Deliver], and also sends at once the scheduled messages that are due by then.
// One that is scheduled during the call waits for the next, so a job that reschedules itself runs once.
func (o *Outbox) DeliverBy(tb testing.TB, then time.Time) []outbox.Message {
	tb.Helper()
	early := make(map[outbox.Ref]bool)
	for _, s := range o.look(tb, "") {
		early[s.Ref()] = s.DeliverAt.Sub(then) < time.Millisecond // a store may have rounded it up
	}
	return o.deliver(tb, early)
}

func (o *Outbox) deliver(tb testing.TB, early map[outbox.Ref]bool) []outbox.Message {
	tb.Helper()
	d := delivery{Outbox: o, early: early, left: make(map[outbox.Ref]string)}
	if err := d.run(context.Background()); err != nil {
		tb.Fatalf("outboxtest: deliver: %v", err)
	}
	for _, line := range d.summary() {
		tb.Logf("outboxtest: %s", line)
	}
	var messages []outbox.Message
	for _, e := range inOrder(o.destination.collect()) {
		messages = append(messages, o.destination.asAdded(e.Message))
	}
	return messages
}

// delivery is one call of Deliver or DeliverBy.
type delivery struct {
	*Outbox
	sweeper *sweeper.Sweeper
	// early has the messages to send before their time.
	early map[outbox.Ref]bool
	// left says why each message that has had its turn was not delivered.
	left map[outbox.Ref]string
}

func (d *delivery) run(ctx context.Context) (err error) {
	// A real sweeper keeps order, makes dead letters, and shares leases with the application's own.
	d.sweeper, err = sweeper.New(d.store, d.destination, sweeper.Config{
		Breaker: breaker.Config{Mode: breaker.Off},
		Limits:  func(string) sweeper.Limits { return sweeper.Limits{InFlight: 1, PassDead: d.passDead} },
		Name:    "outboxtest",
		Logger:  slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	for range maxRounds {
		if more, err := d.round(ctx); !more || err != nil {
			return err
		}
	}
	return fmt.Errorf("messages are still being added after %d rounds", maxRounds)
}

// round gives a turn to the messages that have had none, and reports whether there were any.
// Clear shelves a scheduled one, which the next round releases if it is due.
func (d *delivery) round(ctx context.Context) (bool, error) {
	refs, err := d.release(ctx)
	if err != nil {
		return false, err
	}
	pending, err := d.pending(ctx, "")
	if err != nil {
		return false, err
	}
	for _, e := range pending {
		refs = append(refs, e.Ref())
	}
	byTopic := make(map[string][]outbox.Ref)
	for _, ref := range refs {
		if d.left[ref] == "" {
			byTopic[ref.Topic] = append(byTopic[ref.Topic], ref)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(byTopic)) {
		if err := d.clear(ctx, topic, byTopic[topic]); err != nil {
			return false, err
		}
	}
	return len(byTopic) > 0, nil
}

// release moves the scheduled messages that are due to the queue. It returns their refs, since the
// list of topics may not show them yet.
func (d *delivery) release(ctx context.Context) (refs []outbox.Ref, err error) {
	scheduled, err := d.shelved(ctx, outbox.ShelfQuery{States: []outbox.State{outbox.Scheduled}})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(scheduled, func(a, b outbox.Shelved) int { return a.Due.Compare(b.Due) })
	var slots []outbox.Slot
	now := time.Now()
	for _, m := range scheduled {
		if d.early[m.Ref()] || !m.Due.After(now) {
			d.destination.released(m.Message)
			slots, refs = append(slots, m.Slot), append(refs, m.Ref())
		}
	}
	for page := range slices.Chunk(slots, pageSize) {
		if _, err := d.store.Requeue(ctx, outbox.SlotsRequest{Slots: page}); err != nil {
			return nil, fmt.Errorf("release scheduled messages: %w", err)
		}
	}
	return refs, nil
}

func (d *delivery) clear(ctx context.Context, topic string, refs []outbox.Ref) error {
	obstacle, err := d.prepare(ctx, topic)
	if err != nil {
		return err
	}
	if obstacle != "" {
		for _, ref := range refs {
			d.left[ref] = obstacle
		}
		return nil
	}
	cleared, err := d.sweeper.Clear(ctx, refs, sweeper.ClearOptions{Bulk: true})
	for _, c := range cleared {
		if errors.Is(c.Err, panics.ErrPublisher) {
			return fmt.Errorf("topic %q: %w", topic, c.Err)
		}
		switch c.Answer {
		case sweeper.Failed:
			d.left[c.Ref] = fmt.Sprintf("publishing failed: %v", c.Err)
		case sweeper.Blocked:
			d.left[c.Ref] = "an earlier message of the key is pending"
		}
	}
	return err
}

// prepare resets the topic's breaker if need be, or says why nothing can be sent to it.
func (d *delivery) prepare(ctx context.Context, topic string) (obstacle string, err error) {
	if d.destination.failing(topic) {
		return "the test has made it fail", nil
	}
	if readers, err := reserved.List(ctx, d.store); err != nil || readers[topic] != "" {
		return fmt.Sprintf("subscription %q reads it from the store", readers[topic]), err
	}
	breakers, name := d.sweeper.Breakers(), breaker.Topic(topic)
	if err := breakers.Refresh(ctx); err != nil {
		return "", err
	}
	switch status := breakers.Status(name); status.State {
	case breaker.Closed:
		return "", nil
	case breaker.Held:
		return "it is held: " + cmp.Or(status.Cause, "no reason given"), nil
	default:
		return "", breakers.Reset(ctx, name)
	}
}

// summary has a line for each topic and cause of leaving messages behind.
func (d *delivery) summary() (lines []string) {
	type group struct{ topic, cause string }
	counts := make(map[group]int)
	for ref, cause := range d.left {
		counts[group{ref.Topic, cause}]++
	}
	for g, n := range counts {
		lines = append(lines, fmt.Sprintf("topic %q: %d not delivered: %s", g.topic, n, g.cause))
	}
	slices.Sort(lines)
	return lines[:min(len(lines), maxListed)]
}
