package simulation

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/outbox"
)

// transaction is one of the application's.
type transaction struct {
	at, lasts time.Duration
	messages  []message
	// mishap is rollback, commitInDoubt or nothing.
	mishap Kind
	// clearer is the sweeper that is asked to Clear the messages, or -1.
	clearer int
}

type message struct {
	outbox.Ref
	delay time.Duration
}

// poison is how a message always fails, until the world is cured.
type poison string

const (
	wholesome poison = ""
	// These fail at the broker.
	refused    poison = "refused"
	unsendable poison = "unsendable"
	ambiguous  poison = "ambiguous"
	// hanging gets no answer. A timeout is the destination's fault, so it must never be a dead letter.
	hanging poison = "hanging"
	// These fail in the handler.
	permanent      poison = "permanent"
	panicking      poison = "panicking"
	failingItsCall poison = "failing its call"
	killing        poison = "killing its process"
)

func (p poison) forBroker() bool { return p == refused || p == unsendable || p == ambiguous }

func (p poison) forHandler() bool {
	return p == permanent || p == panicking || p == failingItsCall || p == killing
}

// The keys that have long backlogs. Each message of the second is slow to send.
const (
	busyKey     = "busy"
	sluggishKey = "sluggish"
)

func (s *schedule) drawWorkload(d *dice) {
	keys := pick(d, []string{"a"}, []string{"a", "b", ""}, []string{"a", "b", "c", "d", "e", ""})
	poisonEvery := pick(d, 0, 0, 20, 5)
	// A delay is measured by the sweeper's clock.
	delays := d.oneIn(4) && !slices.ContainsFunc(s.roles, func(r role) bool { return r.skew < -time.Minute })
	var at time.Duration
	for range 6 + d.below(14) {
		if at += d.between(0, 30*time.Millisecond); d.oneIn(2) {
			at = d.between(0, workTime)
		}
		tx := transaction{
			at: at, lasts: d.between(0, pick(d, 5*time.Millisecond, 30*time.Millisecond, time.Second)),
			mishap: pick(d, rollback, commitInDoubt, "", "", "", "", "", "", "", ""), clearer: -1,
		}
		if s.clears && d.oneIn(3) {
			tx.clearer = d.below(s.sweepers)
		}
		for range 1 + d.below(5) {
			m := s.newMessage(pick(d, orders, orders, orders, orders, mail, calm), pick(d, keys...))
			if m.Topic != calm && delays && d.oneIn(6) {
				m.delay = d.between(time.Millisecond, 2*time.Second)
			}
			if m.Topic != calm && poisonEvery > 0 && d.oneIn(poisonEvery) {
				s.poisons[m.Ref] = pick(d, refused, unsendable, ambiguous, hanging, permanent, panicking, failingItsCall)
			}
			tx.messages = append(tx.messages, m)
		}
		s.transactions = append(s.transactions, tx)
	}
	if d.oneIn(4) {
		// One key's backlog, among the other transactions.
		key := pick(d, busyKey, sluggishKey, keys[0])
		crowd := s.drawCrowd(d, pick(d, orders, mail), func() string { return key })
		if s.crowds = append(s.crowds, crowd); !s.snapshots {
			s.drawTrickle(d, crowd)
		}
	}
	if d.oneIn(4) {
		// Enough keys to fill the destination.
		crowd := s.drawCrowd(d, pick(d, orders, mail, mail), func() string { return "k" + strconv.Itoa(d.below(100)) })
		if s.crowds = append(s.crowds, crowd); d.oneIn(3) {
			s.faults = append(s.faults, fault{kind: pick(d, full, full, throttling), target: crowd.messages[0].Topic, at: crowd.at, lasts: 2 * time.Second})
		}
	}
	if s.steady {
		s.drawNeighbour(d)
	}
}

func (s *schedule) newMessage(topic, key string) message {
	ref := outbox.Ref{Topic: topic, Key: key, ID: strconv.Itoa(len(s.refs) + 1)}
	s.refs[ref.ID] = ref
	return message{Ref: ref}
}

// drawCrowd adds a transaction of many messages, shortly before one of the others.
func (s *schedule) drawCrowd(d *dice, topic string, key func() string) transaction {
	at := max(pick(d, s.transactions...).at-d.between(0, 200*time.Millisecond), 0)
	tx := transaction{at: at, lasts: d.between(0, 30*time.Millisecond), clearer: -1}
	for range 12 + d.below(35) {
		tx.messages = append(tx.messages, s.newMessage(topic, key()))
	}
	s.transactions = append(s.transactions, tx)
	return tx
}

// drawTrickle has another key commit again and again behind a crowd, so that some commits fall within a read by key.
func (s *schedule) drawTrickle(d *dice, crowd transaction) {
	at, topic := crowd.at+crowd.lasts, crowd.messages[0].Topic
	for range 12 {
		at += d.between(5*time.Millisecond, 50*time.Millisecond)
		s.transactions = append(s.transactions, transaction{at: at, clearer: -1, messages: []message{s.newMessage(topic, "t"), s.newMessage(topic, "t")}})
	}
}

// drawNeighbour gives the calm topic a key with a backlog, which is slow or is blocked by its first message.
func (s *schedule) drawNeighbour(d *dice) {
	key, p := busyKey, pick(d, wholesome, wholesome, refused, unsendable, ambiguous, hanging)
	if p == wholesome {
		key = sluggishKey
	}
	s.neighbour = s.drawCrowd(d, calm, func() string { return key }).messages[0].Ref
	s.poisons[s.neighbour] = p
}

var errReplyLost = errors.New("the reply was lost")

// write plays a transaction.
func (w *world) write(planned transaction) {
	w.sleepUntil(planned.at)
	// One transaction can have messages for both histories.
	toPublish, toHandle, tx := w.published.Begin(), w.handled.Begin(), w.database.begin()
	var refs []outbox.Ref
	for _, m := range planned.messages {
		if w.readsFromStore(m.Topic) {
			toHandle.Add(w.describeForConsumers(m))
		} else {
			toPublish.Add(w.describe(m))
		}
		added := outbox.Message{Topic: m.Topic, Key: m.Key, ID: m.ID}
		if m.delay > 0 {
			added.DeliverAt = time.Now().Add(m.delay)
		}
		tx.add(added)
		refs = append(refs, m.Ref)
		time.Sleep(planned.lasts / time.Duration(len(planned.messages)))
	}
	if planned.mishap != "" {
		w.fire(planned.mishap)
	}
	switch planned.mishap {
	case rollback:
		w.complain(tx.Rollback())
		toPublish.Rollback()
		toHandle.Rollback()
	case commitInDoubt:
		// Only the writer is in doubt. A history that was, too, could not show the loss of all its messages.
		fallthrough
	default:
		if toPublish.Commit(func() error { return toHandle.Commit(tx.commit) }) != nil {
			toPublish.Rollback()
			toHandle.Rollback()
		}
	}
	if planned.clearer >= 0 {
		w.processes[planned.clearer].clear(refs)
	}
}

func (w *world) describe(m message) history.Message {
	described := history.Message{Ref: m.Ref, Poison: w.poisons[m.Ref].forBroker(), Unordered: m.delay > 0, Passable: w.passesDead()}
	if m.Topic == calm && (w.neighbour.ID == "" || m.Key != w.neighbour.Key) {
		if described.Within = w.patience(); described.Within > 0 && w.neighbour.ID != "" {
			w.fire(noisyNeighbour)
		}
	}
	return described
}

func (w *world) describeForConsumers(m message) history.Message {
	return history.Message{Ref: m.Ref, Poison: w.poisons[m.Ref].forHandler(), Unordered: m.delay > 0, Passable: w.passQuarantined}
}
