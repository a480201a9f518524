package history_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/outbox"
)

// script writes a history of the topic "orders". A message's key is its id without the last
// character: "a1" has the key "a", and "1" has none.
type script struct{ *history.History }

func ref(id string) outbox.Ref { return outbox.Ref{Topic: "orders", Key: id[:len(id)-1], ID: id} }

func works() error { return nil }

func (s script) add(ids ...string) *history.Tx {
	tx := s.Begin()
	for _, id := range ids {
		tx.Add(history.Message{Ref: ref(id)})
	}
	return tx
}

func (s script) commit(ids ...string) { _ = s.add(ids...).Commit(works) }

func (s script) commitAs(m history.Message) {
	tx := s.Begin()
	tx.Add(m)
	_ = tx.Commit(works)
}

// poison commits a message that deserves to be a dead letter, and that a setting allows to be one.
func (s script) poison(id string) {
	s.commitAs(history.Message{Ref: ref(id), Poison: true, Passable: true})
}

func (s script) passable(id string) { s.commitAs(history.Message{Ref: ref(id), Passable: true}) }

func (s script) skip(id string) {
	s.Skipped(ref(id))
	s.DeadLettered(ref(id), outbox.Label{Reason: outbox.ReasonSkipped})
}

func (s script) doubt(ids ...string) *history.Tx {
	tx := s.add(ids...)
	_ = tx.Commit(func() error { return errors.New("connection reset") })
	return tx
}

func (s script) receive(ids ...string) {
	for _, id := range ids {
		s.Received(ref(id))
	}
}

func (s script) refuse(ids ...string) {
	for _, id := range ids {
		s.DeadLettered(ref(id), outbox.Label{Reason: outbox.ReasonRefused, Attempts: 1})
	}
}

func (s script) exhaust(id string, attempts int) {
	s.DeadLettered(ref(id), outbox.Label{Reason: outbox.ReasonExhausted, Attempts: attempts})
}

func (s script) retryLater(id string, attempts int) {
	s.Parked(ref(id), outbox.Label{State: outbox.Dead, Reason: outbox.ReasonFailed, Attempts: attempts, Due: time.Now()})
}

func (s script) quarantine(id string, reason outbox.Reason, attempts int) {
	s.Parked(ref(id), outbox.Label{State: outbox.Quarantined, Reason: reason, Attempts: attempts})
}

// cases has, by name, a history and the violations in it, each as its kind and id.
type cases map[string]struct {
	write func(s script)
	want  []string
}

func (cs cases) run(t *testing.T) {
	for name, c := range cs {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := script{history.New()}
				c.write(s)
				report := s.Check()
				var got []string
				for _, v := range report.Violations {
					got = append(got, fmt.Sprint(v.Kind, " ", v.Ref.ID))
				}
				if !slices.Equal(got, c.want) || (report.Err() == nil) != (c.want == nil) {
					t.Errorf("found %q (%v), want %q, in:\n%s", got, report.Err(), c.want, s)
				}
			})
		})
	}
}
