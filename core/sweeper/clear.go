package sweeper

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/outfuse/outfuse/core/outbox"
)

// Answer is what [Sweeper.Clear] did with a message.
type Answer string

// The answers of [Sweeper.Clear]. After the last three the message is left to the sweeps.
const (
	// Sent means that this call published it.
	Sent Answer = "sent"
	// Gone means that it is not in the queue: it was sent already, is scheduled or dead, or has
	// not been committed.
	Gone Answer = "gone"
	// Blocked means that an earlier message of its key is still pending.
	Blocked Answer = "blocked"
	// Held means that its topic is held, is reserved for a consumer or, in a bulk clear, is tripped
	// or paused by a Retry-After. The message was not looked for.
	Held Answer = "held"
	// Failed means that sending it, or the store, failed. A message that was refused or unsendable
	// may have become a dead letter.
	Failed Answer = "failed"
)

// Cleared is the answer for one message.
type Cleared struct {
	Ref    outbox.Ref
	Answer Answer
	// Err says why it failed.
	Err error
}

// ClearOptions changes how [Sweeper.Clear] works.
type ClearOptions struct {
	// Bulk sends each topic's messages together and all topics at once, and skips tripped topics.
	// Without it they go one at a time in the order given, even through an open breaker.
	Bulk bool
}

// Clear publishes committed messages now, whether or not the sweeper is running, and answers for
// each in the order given. It keeps to each key's order, and waits if another sweeper holds the
// topic. Its error is the store's or the context's, and comes with a full set of answers.
func (s *Sweeper) Clear(ctx context.Context, refs []outbox.Ref, opts ClearOptions) ([]Cleared, error) {
	cleared := make([]Cleared, len(refs))
	for i, ref := range refs {
		cleared[i].Ref = ref
	}
	err := s.clear(ctx, cleared, opts)
	for i, c := range cleared {
		if c.Answer == "" {
			cleared[i].Answer, cleared[i].Err = Failed, err
		}
	}
	return cleared, err
}

func (s *Sweeper) clear(ctx context.Context, cleared []Cleared, opts ClearOptions) (err error) {
	if len(cleared) == 0 {
		return nil
	}
	if err := s.join(ctx); err != nil {
		return err
	}
	defer s.leases.Leave(ctx)
	life, end := newLifetime(ctx, s.cfg.Grace)
	defer end()

	if !opts.Bulk {
		return s.clearInOrder(life, cleared)
	}
	byTopic := make(map[string][]*Cleared)
	for i, c := range cleared {
		byTopic[c.Ref.Topic] = append(byTopic[c.Ref.Topic], &cleared[i])
	}
	var wg sync.WaitGroup
	var mu sync.Mutex
	for name, group := range byTopic {
		wg.Go(func() {
			topicErr := s.clearTopic(life, name, group, true)
			mu.Lock()
			defer mu.Unlock()
			err = cmp.Or(err, topicErr)
		})
	}
	wg.Wait()
	return err
}

func (s *Sweeper) clearInOrder(life lifetime, cleared []Cleared) error {
	for i := 0; i < len(cleared); {
		name := cleared[i].Ref.Topic
		var singles []*Cleared
		for ; i < len(cleared) && cleared[i].Ref.Topic == name; i++ {
			singles = append(singles, &cleared[i])
		}
		if err := s.clearTopic(life, name, singles, false); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sweeper) clearTopic(life lifetime, topic string, messages []*Cleared, bulk bool) error {
	done := make(chan struct{})
	c := &caller{goal: clearSome, life: life, onDone: func(*caller) { close(done) }}
	s.enter(topic).clear(&clearing{caller: c, bulk: bulk, routed: s.routes(topic), rest: messages})
	<-done
	s.topics.leave(topic, s.sweeping.Load())
	if slices.ContainsFunc(messages, func(m *Cleared) bool { return m.Answer == "" }) {
		return cmp.Or(c.err, life.work.Err())
	}
	return c.err
}
