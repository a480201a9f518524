package sweeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

// refusalsLast is how long an empty topic keeps its count of refusals. It is long, because a topic
// whose messages are further apart could be refused one by one and never trip.
const refusalsLast = 24 * time.Hour

// remembers reports whether a topic's state is worth keeping when nobody uses it.
func (t *topic) remembers() bool {
	// Drain leaves a topic between turns, and its next turn must know what the last one removed.
	return t.owes() || len(t.suspects.byStrand)+t.fruitless > 0 || t.sweeping.Load() && !t.removed.isEmpty()
}

// owes reports whether a topic has something to write or a rate to keep, even if it has no messages.
func (t *topic) owes() bool {
	return len(t.confirmed)+len(t.condemned)+t.suspects.unsavedRefusals() > 0 || time.Now().Before(t.notBefore)
}

// forgetUnused drops topics that nobody has used for an hour, whatever they remember.
func (s *Sweeper) forgetUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.topics, func(_ string, t *topic) bool { return t.references == 0 && time.Since(t.left) > time.Hour })
}

// forgetGone drops what is known of the failures of topics that have nothing pending. A sweeper
// that loses its lease can't do so, and such a topic may never have another holder.
func (s *Sweeper) forgetGone(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	records, err := trouble.List(ctx, s.store)
	maps.DeleteFunc(records, func(_ string, r record.Of[trouble.Topic]) bool {
		return len(r.Value.Suspects) == 0 && !lapsed(r.Value)
	})
	unused := s.unusedTopics()
	if err != nil || len(records)+len(unused) == 0 {
		return err
	}
	pending, err := s.store.Topics(ctx, outbox.TopicsQuery{})
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	for _, name := range pending {
		delete(records, name)
		delete(unused, name)
	}
	s.forgetTopics(unused)
	for name, r := range records {
		var kept trouble.Topic
		if !lapsed(r.Value) {
			kept.Refusals = r.Value.Refusals
		}
		if _, err := trouble.Save(ctx, s.store, name, r.Version, kept); err != nil && !errors.Is(err, outbox.ErrConflict) {
			return err
		}
	}
	return nil
}

// lapsed also holds far ahead of the record's time, so that a wrong clock can't keep one for good.
func lapsed(r trouble.Topic) bool { return time.Since(r.Written).Abs() > refusalsLast }

// unusedTopics returns the topics that are remembered only for their failures, and when each was left.
func (s *Sweeper) unusedTopics() map[string]time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	unused := make(map[string]time.Time)
	for name, t := range s.topics {
		if t.references == 0 && !t.owes() {
			unused[name] = t.left
		}
	}
	return unused
}

// forgetTopics spares those that have been used since they were left.
func (s *Sweeper) forgetTopics(left map[string]time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, at := range left {
		if t := s.topics[name]; t != nil && t.references == 0 && t.left.Equal(at) {
			delete(s.topics, name)
		}
	}
}
