package outboxtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
)

const pageSize = 1000

// sighting is a message, and where it was found.
type sighting struct {
	outbox.Message
	place string
}

// survey finds the test's messages wherever they are, by topic and then in the order added, with
// those on the shelf last. The empty topic stands for all.
func (o *Outbox) survey(ctx context.Context, topic string) ([]sighting, error) {
	// The reads follow a message's way, so that one which a sweeper is moving is seen at least once.
	pending, err := o.pending(ctx, topic)
	if err != nil {
		return nil, err
	}
	shelved, err := o.shelved(ctx, outbox.ShelfQuery{Topic: topic})
	if err != nil {
		return nil, err
	}
	delivered := o.destination.all()

	type identity struct {
		ref      outbox.Ref
		position int64
	}
	var entries []outbox.Entry
	places, refs := make(map[identity]string), make(map[outbox.Ref]bool)
	note := func(place string, found []outbox.Entry) {
		for _, e := range found {
			if id := (identity{e.Ref(), e.Position}); places[id] == "" && (topic == "" || e.Topic == topic) {
				entries, places[id], refs[id.ref] = append(entries, e), place, true
			}
		}
	}
	note("delivered", delivered)
	note("pending", pending)

	var all []sighting
	for _, e := range inOrder(entries) {
		all = append(all, sighting{o.destination.asAdded(e.Message), places[identity{e.Ref(), e.Position}]})
	}
	for _, m := range shelved {
		if !refs[m.Ref()] {
			all = append(all, sighting{o.destination.asAdded(m.Message), string(m.State)})
		}
	}
	slices.SortStableFunc(all, func(a, b sighting) int { return cmp.Compare(a.Topic, b.Topic) })
	return all, nil
}

// inOrder sorts entries by topic, and then in the order added.
func inOrder(entries []outbox.Entry) []outbox.Entry {
	slices.SortStableFunc(entries, func(a, b outbox.Entry) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Position, b.Position))
	})
	return entries
}

// pending returns the test's messages in the queue. The empty topic stands for all.
func (o *Outbox) pending(ctx context.Context, topic string) (entries []outbox.Entry, err error) {
	topics := []string{topic} // the list of topics may lag
	if topic == "" {
		if topics, err = o.store.Topics(ctx, outbox.TopicsQuery{}); err != nil {
			return nil, fmt.Errorf("list topics: %w", err)
		}
	}
	for _, topic := range topics {
		all, err := o.wholeTopic(ctx, topic)
		if err != nil {
			return nil, fmt.Errorf("read topic %q: %w", topic, err)
		}
		entries = append(entries, slices.DeleteFunc(all, func(e outbox.Entry) bool { return !o.filter(e.Message) })...)
	}
	return inOrder(entries), nil
}

// wholeTopic reads until one page holds it all, since a queue can be read only from its head.
func (o *Outbox) wholeTopic(ctx context.Context, topic string) ([]outbox.Entry, error) {
	q := outbox.HeadQuery{Topic: topic, Limit: pageSize, MaxBytes: math.MaxInt32}
	// A store may end a page early while others write.
	for range 20 {
		page, err := o.store.Head(ctx, q)
		switch {
		case err != nil:
			return nil, err
		case len(page.Entries) == q.Limit:
			q.Limit *= 4
		case page.NextSize == 0:
			return page.Entries, nil
		}
	}
	return nil, errors.New("it is too large, or changes too fast, to be read whole")
}

// shelved returns the test's messages on the shelf. A consumer's were received, not added.
func (o *Outbox) shelved(ctx context.Context, q outbox.ShelfQuery) (found []outbox.Shelved, err error) {
	q.Subscription, q.Limit, q.Content = new(""), pageSize, true
	for {
		page, err := o.store.ListShelved(ctx, q)
		if err != nil {
			return nil, fmt.Errorf("read the shelf: %w", err)
		}
		for _, m := range page {
			if q.After = m.ShelfID; o.filter(m.Message) {
				found = append(found, m)
			}
		}
		if len(page) < q.Limit {
			return found, nil
		}
	}
}
