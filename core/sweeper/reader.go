package sweeper

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/internal/judge"
	"github.com/outfuse/outfuse/core/internal/lease"
	"github.com/outfuse/outfuse/core/internal/notify"
	"github.com/outfuse/outfuse/core/internal/record"
	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/observe"
	"github.com/outfuse/outfuse/core/outbox"
)

// reader makes one topic's calls to the store, one at a time. It decides nothing.
type reader struct {
	topic  string
	store  Store
	keys   outbox.KeyReader // nil if the store isn't one
	leases *lease.Keeper
	retain time.Duration

	log         *slog.Logger
	faults      *faultLog
	notifier    *notify.Notifier
	deadLetters *atomic.Int64

	ackFailed bool
}

type troubleRecord = record.Of[trouble.Topic]

// holding is the result of asking for the lease.
type holding struct {
	held    bool
	trouble troubleRecord
	// failing is read only if the record is not the version that the caller knows.
	failing []trouble.Message
}

// acquire takes the lease if it is free. Otherwise, if it insists, it asks the holder to hand it over.
func (r *reader) acquire(ctx context.Context, known int64, insist bool) (h holding, err error) {
	if h.held, err = ask(ctx, r.leases.Acquire, r.topic); !h.held {
		if err == nil && insist {
			err = bounded(ctx, func(ctx context.Context) error { return r.leases.Want(ctx, r.topic) })
		}
		return h, err
	}
	if h.trouble, err = r.loadTrouble(ctx, r.topic); err == nil && h.trouble.Version != known && h.trouble.Version != 0 {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		h.failing, err = trouble.LoadMessages(ctx, r.store, r.topic, h.trouble.Value)
	}
	return h, err
}

func (r *reader) release(ctx context.Context) error {
	return bounded(ctx, func(ctx context.Context) error { return r.leases.Release(ctx, r.topic) })
}

func (r *reader) loadTrouble(ctx context.Context, topic string) (troubleRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return trouble.Load(ctx, r.store, topic)
}

func (r *reader) head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	page, err := ask(ctx, r.store.Head, q)
	if err != nil {
		return outbox.Page{}, fmt.Errorf("read messages: %w", err)
	}
	return page, nil
}

func (r *reader) list(ctx context.Context, q listQuery) (found listing, err error) {
	if q.newest {
		found.newest, err = ask(ctx, r.keys.Newest, outbox.ListQuery{Topic: r.topic, Limit: newestRead})
	}
	for more := q.keys; more && err == nil; q.skipPages-- {
		found.keys, err = ask(ctx, r.keys.Keys, outbox.KeysQuery{Topic: r.topic, After: q.cursor, Limit: maxKeysRead})
		q.cursor, more = found.keys.Next, q.skipPages > 0 && found.keys.Next != ""
	}
	if q.timed && err == nil {
		found.timed, err = ask(ctx, r.keys.Timed, outbox.ListQuery{Topic: r.topic, Limit: timedAtOnce})
	}
	if err != nil {
		return listing{}, fmt.Errorf("list keys: %w", err)
	}
	return found, nil
}

// lookUp returns the pending messages that match the refs.
func (r *reader) lookUp(ctx context.Context, refs []outbox.Ref) (found []outbox.Handle, err error) {
	for chunk := range slices.Chunk(refs, outbox.MaxSelection) {
		handles, err := ask(ctx, r.store.Lookup, outbox.LookupQuery{Topic: r.topic, Refs: chunk})
		if err != nil {
			return nil, fmt.Errorf("look up messages: %w", err)
		}
		found = append(found, handles...)
	}
	return found, nil
}

// missing returns those of the messages that have left the queue.
func (r *reader) missing(ctx context.Context, handles []outbox.Handle) ([]outbox.Handle, error) {
	refs := make([]outbox.Ref, len(handles))
	for i, h := range handles {
		refs[i] = outbox.Ref{Topic: r.topic, Key: h.Key, ID: h.ID}
	}
	found, err := r.lookUp(ctx, refs)
	pending := setOf(found)
	return slices.DeleteFunc(handles, func(h outbox.Handle) bool { return pending[h] }), err
}

// writes is what one step stores.
type writes struct {
	settlements
	// notes, unless nil, replace that version of the topic's trouble record.
	notes   *judge.Notes
	version int64
}

// receipt is how far a write got.
type receipt struct {
	settlements
	// version is that of the topic's trouble record afterwards.
	version    int64
	notesSaved bool
	// changed is set if someone else has written that record. The notes and dead letters then weren't stored.
	changed *troubleRecord
}

func (r *reader) write(ctx context.Context, w writes) (done receipt, err error) {
	done.version = w.version
	n, err := r.acknowledge(ctx, w.confirmed)
	done.confirmed = w.confirmed[:n]
	if err != nil {
		return done, fmt.Errorf("acknowledge: %w", err)
	}
	if len(w.scheduled) > 0 {
		if _, err := ask(ctx, r.store.Shelve, outbox.ShelveRequest{Topic: r.topic, Moves: w.scheduled}); err != nil {
			return done, fmt.Errorf("shelve scheduled messages: %w", err)
		}
		done.scheduled = w.scheduled
	}
	if w.notes != nil {
		if err := r.saveNotes(ctx, *w.notes, &done); !done.notesSaved {
			return done, err
		}
	}
	if err := r.bury(ctx, w.dead); err != nil {
		return done, err
	}
	done.dead = w.dead
	return done, nil
}

// acknowledge goes on in small pieces after a failure. A store that is short of capacity would
// otherwise spend it on the same first messages in every try.
func (r *reader) acknowledge(ctx context.Context, handles []outbox.Handle) (done int, err error) {
	const piece = 25
	for done < len(handles) {
		next := handles[done:]
		if r.ackFailed {
			next = next[:min(len(next), piece)]
		}
		if err := r.dequeue(ctx, next); err != nil {
			r.ackFailed = true
			return done, err
		}
		done += len(next)
	}
	r.ackFailed = false
	return done, nil
}

// dequeue deletes delivered messages, or retains them.
func (r *reader) dequeue(ctx context.Context, handles []outbox.Handle) error {
	if r.retain == 0 {
		return bounded(ctx, func(ctx context.Context) error {
			return r.store.Ack(ctx, outbox.AckRequest{Topic: r.topic, Handles: handles})
		})
	}
	now := time.Now()
	moves := make([]outbox.Move, len(handles))
	for i, h := range handles {
		moves[i] = newMove(h, outbox.Label{State: outbox.Dispatched, ShelvedAt: now, Due: now.Add(r.retain)})
	}
	_, err := ask(ctx, r.store.Shelve, outbox.ShelveRequest{Topic: r.topic, Moves: moves})
	return err
}

// notesAtOnce is how many failing messages' records one step writes, since no read runs meanwhile.
func (r *reader) notesAtOnce() int {
	if _, ok := r.store.(outbox.BulkRecords); ok {
		return outbox.MaxWrites
	}
	return 25
}

// saveNotes writes the topic's record first and deletes it last, so that no message's record is left without it.
func (r *reader) saveNotes(ctx context.Context, notes judge.Notes, done *receipt) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if notes.Topic == nil {
		err := trouble.SaveMessages(ctx, r.store, r.topic, notes.Messages)
		done.notesSaved = err == nil
		return err
	}
	if notes.Topic.IsEmpty() {
		if err := trouble.SaveMessages(ctx, r.store, r.topic, notes.Messages); err != nil {
			return err
		}
		notes.Messages = trouble.Changes{}
	}
	version, err := trouble.Save(ctx, r.store, r.topic, done.version, *notes.Topic)
	if errors.Is(err, outbox.ErrConflict) {
		var current troubleRecord
		if current, err = r.loadTrouble(ctx, r.topic); err == nil {
			done.changed = &current
		}
		return err
	}
	if err == nil {
		done.version, err = version, trouble.SaveMessages(ctx, r.store, r.topic, notes.Messages)
	}
	done.notesSaved = err == nil
	return err
}

func (r *reader) bury(ctx context.Context, dead []outbox.Move) error {
	if len(dead) == 0 {
		return nil
	}
	moved, err := ask(ctx, r.store.Shelve, outbox.ShelveRequest{Topic: r.topic, Moves: dead})
	if err != nil {
		return fmt.Errorf("shelve dead letters: %w", err)
	}
	if first := dead[0]; moved > 0 {
		r.deadLetters.Add(int64(moved))
		r.log.WarnContext(ctx, "made dead letters", "count", moved,
			"first_id", first.Handle.ID, "reason", first.Label.Reason, "error", first.Label.LastError)
	}
	// The store doesn't say which it moved. All, unless an operator or another sweeper was first.
	for _, m := range dead[:min(moved, len(dead))] {
		r.notifier.SetAside(ctx, observe.SetAside{Topic: r.topic, State: outbox.Dead, Reason: m.Label.Reason})
	}
	return nil
}
