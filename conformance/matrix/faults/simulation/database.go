package simulation

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

var errStoreDown = errors.New("the store is down")

// database is the memory store, with the means to crash.
type database struct {
	world *world
	hints storekit.Hints
	// lasting has what a crash doesn't disturb: the records, the inbox and the consumer's shelf.
	lasting *memory.Store

	mu sync.Mutex
	// queue has the messages and the sweeper's shelf. A crash replaces it. In a schedule with no crash
	// it is the same store as lasting, so sweepers and consumers share one shelf.
	queue *memory.Store
	upAt  time.Duration
	// drawn is how many messages have been added, and newest the latest of them to have committed.
	drawn, newest int
	seen          map[int64]string // the id last read at each position
}

func newDatabase(w *world) *database {
	db := &database{world: w, lasting: memory.NewStore(memory.Config{}), seen: make(map[int64]string)}
	if db.queue = db.lasting; w.has(databaseCrash) {
		db.queue = memory.NewStore(memory.Config{})
	}
	return db
}

// onQueue keeps a crash from coming in the middle of a call.
func onQueue[T any](db *database, call func(*memory.Store) (T, error)) (T, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	return call(db.queue)
}

// downFor is positive until the database has come back from a crash.
func (db *database) downFor() time.Duration {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.upAt - db.world.now()
}

// ack is the worst moment for a crash: its reply is lost, and its positions are the next to be drawn.
func (db *database) ack(ctx context.Context, r outbox.AckRequest) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.queue.Ack(ctx, r); err != nil {
		return err
	}
	for _, h := range r.Handles {
		db.world.historyOf(r.Topic).Acknowledged(refOf(r.Topic, h))
	}
	f, crashes := db.world.active(databaseCrash, "")
	if !crashes {
		return nil
	}
	db.world.fire(databaseCrash)
	db.queue, db.upAt = db.recovered(r.Handles[0].Position), f.end()
	return errStoreDown
}

func refOf(topic string, h outbox.Handle) outbox.Ref {
	return outbox.Ref{Topic: topic, Key: h.Key, ID: h.ID}
}

// purge deletes messages for an operator, and records those that were still there.
func (db *database) purge(ctx context.Context, r outbox.AckRequest) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, e := range db.pendingIn(db.queue) {
		if slices.Contains(r.Handles, e.Handle()) {
			db.world.historyOf(r.Topic).Purged(e.Ref())
			db.world.ledger.removed(e.Ref())
			db.fireIfSending(purge, r.Topic)
		}
	}
	return db.queue.Ack(ctx, r)
}

func (db *database) fireIfSending(kind Kind, topic string) {
	if db.world.destination.calls[topic].Load() > 0 {
		db.world.fire(kind)
	}
}

// recovered copies what has committed into a store that draws next, or else the lowest position it can.
func (db *database) recovered(next int64) *memory.Store {
	ctx, fresh := context.Background(), memory.NewStore(memory.Config{})
	pending := make(map[int64]outbox.Message)
	for _, e := range db.pendingIn(db.queue) {
		pending[e.Position], next = e.Message, max(next, e.Position+1)
	}
	kept, burnt := fresh.Begin(), fresh.Begin()
	for position := int64(1); position < next; position++ {
		tx, m := kept, pending[position]
		if m.ID == "" {
			tx, m = burnt, outbox.Message{Topic: "gap", ID: "gap"}
		}
		_, err := fresh.Add(ctx, tx, m)
		db.world.complain(err)
	}
	db.world.complain(errors.Join(kept.Commit(), burnt.Rollback()))
	for _, m := range db.shelvedIn(db.queue) {
		db.world.complain(fresh.PutShelved(ctx, m))
	}
	return fresh
}

func (db *database) pendingIn(store *memory.Store) (entries []outbox.Entry) {
	for _, topic := range [...]string{orders, mail, calm} {
		page, err := store.Head(context.Background(), outbox.HeadQuery{Topic: topic, Limit: math.MaxInt, MaxBytes: math.MaxInt})
		db.world.complain(err)
		entries = append(entries, page.Entries...)
	}
	return entries
}

func (db *database) shelvedIn(store *memory.Store, states ...outbox.State) []outbox.Shelved {
	shelved, err := store.ListShelved(context.Background(), outbox.ShelfQuery{States: states, Limit: math.MaxInt, Content: true})
	db.world.complain(err)
	return shelved
}

// snapshot reads the head at one instant.
func (db *database) snapshot(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	return onQueue(db, func(queue *memory.Store) (outbox.Page, error) {
		page, err := queue.Head(ctx, q)
		for i := range page.Entries {
			e := &page.Entries[i]
			if id, ok := db.seen[e.Position]; ok && id != e.ID {
				db.world.fire(reusedPosition)
			}
			db.seen[e.Position] = e.ID
		}
		return page, err
	})
}

// scan reads the head as an index scan does: the lower positions now, and the higher a little later.
func (db *database) scan(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	limit, perKey := q.Limit, q.PerKey
	if q.Limit = math.MaxInt; perKey > 0 {
		q.PerKey = math.MaxInt
	}
	early, earlyErr := db.snapshot(ctx, q)
	longest := 20 * time.Millisecond
	if perKey > 0 && q.Topic != calm {
		longest *= 4 // few commits are of the keys that it reads
	}
	time.Sleep(db.world.dice.between(0, longest))
	late, lateErr := db.snapshot(ctx, q)
	if err := errors.Join(earlyErr, lateErr); err != nil || len(late.Entries) == 0 {
		return outbox.Page{}, err
	}
	cut := db.world.dice.below(len(late.Entries))
	passed, ahead := late.Entries[:cut], late.Entries[cut:]
	entries := slices.DeleteFunc(early.Entries, func(e outbox.Entry) bool { return e.Position >= ahead[0].Position })
	for _, e := range passed {
		missed := !slices.ContainsFunc(entries, func(other outbox.Entry) bool { return other.ID == e.ID })
		if missed && e.Key != "" && e.Key == ahead[0].Key {
			db.world.fire(tornRead)
		}
		if missed && perKey > 0 {
			db.world.fire(tornReadByKey)
		}
	}
	taken := make(map[outbox.Group]int)
	entries = slices.DeleteFunc(append(entries, ahead...), func(e outbox.Entry) bool {
		taken[e.Handle().Group()]++
		return perKey > 0 && taken[e.Handle().Group()] > perKey
	})
	return outbox.Page{Entries: entries[:min(len(entries), limit)]}, nil
}

// shelve makes its moves one by one, to learn which of them happen.
func (db *database) shelve(ctx context.Context, r outbox.ShelveRequest, byOperator bool) (int, error) {
	return onQueue(db, func(queue *memory.Store) (moved int, err error) {
		for _, move := range r.Moves {
			n, err := queue.Shelve(ctx, outbox.ShelveRequest{Topic: r.Topic, Moves: []outbox.Move{move}})
			if err != nil {
				return moved, err
			}
			moved += n
			switch ref := refOf(r.Topic, move.Handle); {
			case move.Label.State == outbox.Dispatched:
				db.world.historyOf(r.Topic).Acknowledged(ref)
			case n > 0 && move.Label.State == outbox.Scheduled && byOperator:
				// A sweeper that has read it since, or whose clock is ahead, may be sending it.
				db.world.historyOf(r.Topic).Fault(history.Fault{Name: "shelved by a purge", Topic: r.Topic, ID: ref.ID, Duplicates: 1, Linger: 2 * sendTimeout})()
			case n > 0 && move.Label.State == outbox.Dead:
				if byOperator {
					db.world.historyOf(r.Topic).Skipped(ref)
					db.world.ledger.removed(ref)
					db.fireIfSending(skip, r.Topic)
				}
				db.world.historyOf(r.Topic).DeadLettered(ref, move.Label)
			}
		}
		return moved, nil
	})
}

// tx is an application's transaction, which a crash aborts.
type tx struct {
	*memory.Tx
	db    *database
	queue *memory.Store
	// first and last number its messages among all that have been added.
	first, last int
}

func (db *database) begin() *tx {
	time.Sleep(db.downFor())
	db.mu.Lock()
	defer db.mu.Unlock()
	return &tx{Tx: db.queue.Begin(), db: db, queue: db.queue, first: db.drawn + 1}
}

func (t *tx) add(m outbox.Message) {
	t.db.mu.Lock()
	refs, err := t.queue.Add(context.Background(), t.Tx, m)
	t.db.drawn++
	t.last = t.db.drawn
	t.db.mu.Unlock()
	t.db.world.complain(err)
	if t.db.world.hints {
		t.db.hints.Hint(refs)
	}
}

func (t *tx) commit() error {
	t.db.mu.Lock()
	defer t.db.mu.Unlock()
	if t.queue != t.db.queue {
		return errStoreDown
	}
	if t.first < t.db.newest {
		t.db.world.fire(lateCommit)
	}
	t.db.newest = max(t.db.newest, t.last)
	return t.Commit()
}
