//go:build unix

package chaos

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

const (
	// readerVariable gives a child process its database, and tells it to be a consumer instead of running tests.
	readerVariable = "OUTFUSE_TEST_READER"
	// inHandler is what such a process prints from within each handler's transaction.
	inHandler  = "in a handler"
	readerKeys = 60
)

// TestChaosOfConsumersOfTheStore kills and stops three processes that share a topic in PostgreSQL, while
// their handlers fail and messages are quarantined and replayed. Each effect must happen once, and in its key's order.
func TestChaosOfConsumersOfTheStore(t *testing.T) {
	t.Parallel()
	strikes, seed := 6, seed(t)
	if long() {
		strikes = 100
	}
	t.Logf("for the same faults, set OUTFUSE_SEED=%d", seed)
	r, d := newReaderRound(t), newDice(seed)
	stopWriting := suite.Start(t, r.write)
	for i := range strikes {
		p := pick(d, r.readers)
		before := bytes.Count(p.logged(), []byte(inHandler))
		if !within(t.Context(), patience, func(context.Context) bool { return bytes.Count(p.logged(), []byte(inHandler)) > before+20 }) {
			t.Fatalf("%s handles nothing", p.name)
		}
		if i%3 == 2 {
			p.stop()
		} else {
			p.kill()
		}
		p.run()
	}
	stopWriting()

	report := r.drain()
	t.Logf("%d messages, %d kills and stops, %d replays", report.Committed, strikes, r.operator.replays.Load())
	check(t, report.Err())
	if r.operator.replays.Load() == 0 {
		t.Error("no message was quarantined, so the round proves too little")
	}
}

// readerRound is a database, and the processes that read one of its topics.
type readerRound struct {
	t        *testing.T
	db       *sql.DB
	store    *postgres.SQLStore
	history  *history.History
	operator *replayer
	readers  []*process
}

func newReaderRound(t *testing.T) *readerRound {
	r, url := &readerRound{t: t, history: history.New()}, servers.Postgres(t)
	var err error
	r.db, r.store, err = openPostgres(url)
	check(t, err)
	t.Cleanup(func() { check(t, r.db.Close()) })
	check(t, r.store.Migrate(t.Context()))
	suite.Exec(t, r.db, "CREATE TABLE effects (turn bigserial PRIMARY KEY, key text NOT NULL, id text NOT NULL)")
	suite.Exec(t, r.db, "CREATE TABLE mended (id text NOT NULL)")
	r.operator = startReplayer(t, r.store, func(id string) {
		_, _ = r.db.ExecContext(t.Context(), "INSERT INTO mended VALUES ($1)", id) // or else it is quarantined again
	})
	self, err := os.Executable()
	check(t, err)
	for i := range 3 {
		p := newProcess(t, fmt.Sprint("consumer ", i+1), self, []string{readerVariable + "=" + url})
		p.run()
		r.readers = append(r.readers, p)
	}
	return r
}

func openPostgres(url string) (*sql.DB, *postgres.SQLStore, error) {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	store, err := postgres.NewSQL(db, postgres.Config{Logger: slog.New(slog.DiscardHandler)})
	return db, store, err
}

// write commits a few messages at a time until stop ends. They come in runs of one key.
func (r *readerRound) write(stop context.Context) error {
	ctx := context.WithoutCancel(stop) // so that no commit is left in doubt
	for n := 0; sleep(stop, 50*time.Millisecond); {
		tx, err := r.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		recorded := r.history.Begin()
		for range 6 {
			n++
			m := outbox.Message{Topic: consumed, Key: strconv.Itoa(n / 3 % readerKeys), ID: strconv.Itoa(n)}
			if n%40 == 0 {
				m.Type = "poison"
			}
			recorded.Add(history.Message{Ref: m.Ref()})
			if _, err := r.store.Add(ctx, tx, m); err != nil {
				return errors.Join(err, tx.Rollback())
			}
		}
		if err := recorded.Commit(tx.Commit); err != nil {
			return err
		}
	}
	return nil
}

// drain waits until neither the queue nor the shelf has a message, and judges the effects.
func (r *readerRound) drain() history.Report {
	if !within(r.t.Context(), patience, func(ctx context.Context) bool {
		// A message is parked before it leaves the queue, so in this order one of the two reads sees it.
		page, headErr := r.store.Head(ctx, outbox.HeadQuery{Topic: consumed, Limit: 1, MaxBytes: 1 << 20})
		parked, shelfErr := r.store.ListShelved(ctx, outbox.ShelfQuery{States: parkedStates(), Limit: 1})
		return headErr == nil && shelfErr == nil && len(page.Entries)+len(parked) == 0
	}) {
		r.t.Error("messages are stuck")
	}
	rows, err := r.db.QueryContext(r.t.Context(), "SELECT key, id FROM effects ORDER BY turn")
	check(r.t, err)
	defer rows.Close()
	for rows.Next() {
		ref := outbox.Ref{Topic: consumed}
		check(r.t, rows.Scan(&ref.Key, &ref.ID))
		r.history.Received(ref)
	}
	check(r.t, rows.Err())
	return r.history.Check()
}

// runReader is the main function of a child process.
func runReader(url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	db, store, err := openPostgres(url)
	if err != nil {
		return err
	}
	defer db.Close()
	c, err := consumer.New(store, consumer.FromStore(store, consumed), consumer.Config{
		Name: "billing", Handlers: []consumer.Handler{{Handle: consumer.Once(store, recordEffect)}},
		Concurrency: 4, RetryDelay: 100 * time.Millisecond, Breaker: consumer.BreakerConfig{Cooldown: time.Second},
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

// recordEffect fails now and then after its write, and always for poison that hasn't been mended.
func recordEffect(ctx context.Context, tx *sql.Tx, m outbox.Message) error {
	var mended bool
	err := tx.QueryRowContext(ctx, "INSERT INTO effects (key, id) VALUES ($1, $2) RETURNING EXISTS (SELECT FROM mended WHERE id = $2)", m.Key, m.ID).Scan(&mended)
	fmt.Println(inHandler)
	sleep(ctx, 10*time.Millisecond) // so that a kill is likely to find a transaction open
	switch {
	case err != nil:
		return err
	case m.Type == "poison" && !mended:
		return consumer.Permanent(errors.New("poison"))
	case rand.N(10) == 0:
		return errors.New("not this time")
	default:
		return nil
	}
}
