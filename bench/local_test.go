package bench

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

// These benchmarks run handlers straight from the store, with no broker.

const (
	// localConcurrency is a consumer's default. Both contenders run so many handlers at once.
	localConcurrency = 16
	// localPool has a connection for each handler, and some for reading the queue.
	localPool = 24

	createLedger = "CREATE TABLE IF NOT EXISTS ledger (number bigint PRIMARY KEY, handled_at timestamptz NOT NULL DEFAULT now())"
	insertLine   = "INSERT INTO ledger (number) VALUES ($1)"
)

// BenchmarkLocal has each handler write a row in the transaction that completes its message.
func BenchmarkLocal(b *testing.B) {
	ours, rivers, w := newLocalDatabase(b, nil), newLocalDatabase(b, genericPlans), oneTopic(20_000)
	rates := inTurns(b, fewRounds, func() float64 { return ours.fillLedger(w) }, func() float64 { return rivers.fillLedgerWithRiver(w) })
	rates[0].report(b, "local_msg/s")
	rates[1].report(b, "local_river_msg/s")
	rates[0].over(rates[1]).reportTarget(b, "local_vs_river")
}

// BenchmarkLocalEmpty has handlers that do nothing, so both contenders complete messages in batches.
func BenchmarkLocalEmpty(b *testing.B) {
	ours, rivers, w := newLocalDatabase(b, nil), newLocalDatabase(b, nil), oneTopic(50_000)
	rates := inTurns(b, fewRounds, func() float64 {
		ours.load(w)
		return rate(b, w, ours.consumeOnly)
	}, func() float64 {
		rivers.loadRiver(w)
		defer rivers.exec("TRUNCATE river_job CASCADE")
		return rate(b, w, rivers.workOnly(riverForEmpty))
	})
	rates[0].report(b, "local_empty_msg/s")
	rates[1].report(b, "local_empty_river_msg/s")
	rates[0].over(rates[1]).report(b, "local_empty_vs_river")
}

// BenchmarkLocalLatency measures from a commit in another process to the start of the handler.
func BenchmarkLocalLatency(b *testing.B) {
	d := newLocalDatabase(b, nil)
	d.migrateRiver()
	orders := writerOrders{Messages: 1000, OneTopic: true, Idle: 2 * time.Second, Gap: time.Second / 200}
	var p50 [2]series
	measure := func(i int, orders writerOrders, r relay) func() float64 {
		return func() float64 {
			d.exec("TRUNCATE outfuse_messages, outfuse_records, river_job CASCADE")
			ms := d.latencies(orders, r)
			p50[i] = append(p50[i], ms.median())
			return ms.quantile(0.99)
		}
	}
	p99 := inTurns(b, longRounds, measure(0, orders, d.consumeOnly), measure(1, orders.river(), d.workOnly(riverForLatency)))
	p50[0].report(b, "local_p50_ms")
	p99[0].report(b, "local_p99_ms")
	p50[1].report(b, "local_river_p50_ms")
	p99[1].report(b, "local_river_p99_ms")
}

// BenchmarkLocalSharing has handlers that sleep, so that only sharing the topic can raise the rate.
func BenchmarkLocalSharing(b *testing.B) {
	d := newLocalDatabase(b, nil)
	rates := inTurns(b, longRounds, func() float64 { return d.sharedRate(3) }, func() float64 { return d.sharedRate(1) })
	rates[0].report(b, "local_three_msg/s")
	rates[1].report(b, "local_one_msg/s")
	rates[0].over(rates[1]).reportTarget(b, "local_three_vs_one")
}

func TestBothContendersWriteEachLineOnce(t *testing.T) {
	d, w := newLocalDatabase(t, nil), oneTopic(200)
	d.fillLedger(w)
	d.fillLedgerWithRiver(w)
}

// newLocalDatabase gives each connection the server settings.
func newLocalDatabase(tb testing.TB, settings map[string]string) *database {
	d := newDatabase(tb)
	d.pool, d.store = d.openLocal(settings)
	tb.Cleanup(d.pool.Close)
	d.exec(createLedger)
	return d
}

// openLocal returns a pool and a store such as one process has.
func (d *database) openLocal(settings map[string]string) (*pgxpool.Pool, *postgres.Store) {
	cfg, err := pgxpool.ParseConfig(d.url)
	check(d.tb, err)
	cfg.MaxConns = localPool
	maps.Copy(cfg.ConnConfig.RuntimeParams, settings)
	pool, err := pgxpool.NewWithConfig(d.tb.Context(), cfg)
	check(d.tb, err)
	store, err := postgres.New(pool, postgres.Config{})
	check(d.tb, err)
	return pool, store
}

// consume runs a consumer at its default settings, but for the log.
func consume(ctx context.Context, store *postgres.Store, handle consumer.HandlerFunc) error {
	c, err := consumer.New(store, consumer.FromStore(store, topicName(0)), consumer.Config{
		Name: "bench", Handlers: []consumer.Handler{{Handle: handle}}, Concurrency: localConcurrency, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

func (d *database) consumeOnly(ctx context.Context, to *sink) error {
	return consume(ctx, d.store, func(_ context.Context, m outbox.Message) error {
		to.take(m.Body)
		return nil
	})
}

func (d *database) workOnly(setUp riverSetUp) relay {
	return func(ctx context.Context, to *sink) error {
		return d.workRiver(ctx, setUp, func(_ context.Context, job *river.Job[riverMessage]) error {
			to.take(job.Args.Body)
			return nil
		})
	}
}

// fillLedger is the rate at which a consumer's transactions commit.
func (d *database) fillLedger(w workload) float64 {
	d.exec("TRUNCATE ledger, outfuse_inbox")
	d.load(w)
	defer d.wantLedger(w, "SELECT count(*) FROM outfuse_messages")
	write := consumer.Once(d.store, func(ctx context.Context, tx pgx.Tx, m outbox.Message) error {
		_, err := tx.Exec(ctx, insertLine, numberOf(m.Body))
		return err
	})
	return rate(d.tb, w, func(ctx context.Context, to *sink) error {
		return consume(ctx, d.store, func(ctx context.Context, m outbox.Message) error {
			err := write(ctx, m)
			if err == nil {
				to.take(m.Body)
			}
			return err
		})
	})
}

// fillLedgerWithRiver is the rate at which River's transactions commit.
func (d *database) fillLedgerWithRiver(w workload) float64 {
	d.exec("TRUNCATE ledger")
	d.loadRiver(w)
	defer d.exec("TRUNCATE river_job CASCADE")
	defer d.wantLedger(w, "SELECT count(*) FROM river_job WHERE state <> 'completed'")
	return rate(d.tb, w, func(ctx context.Context, to *sink) error {
		return d.workRiver(ctx, riverForLedger, func(ctx context.Context, job *river.Job[riverMessage]) error {
			err := pgx.BeginFunc(ctx, d.pool, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, insertLine, numberOf(job.Args.Body)); err != nil {
					return err
				}
				_, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
				return err
			})
			if err == nil {
				to.take(job.Args.Body)
			}
			return err
		})
	})
}

func (d *database) wantLedger(w workload, countLeft string) {
	d.tb.Helper()
	if lines, left := d.number("SELECT count(*) FROM ledger"), d.number(countLeft); lines != int64(w.messages) || left > 0 {
		d.tb.Fatalf("for %d messages the ledger has %d lines, and %d are not complete", w.messages, lines, left)
	}
}

// sharedRate is the rate of some consumers together, once each of them has been at work for a second.
// Each has its own pool and store, as a process would. A message that is handled twice counts once.
func (d *database) sharedRate(consumers int) float64 {
	const handling, settling, measuring = 20 * time.Millisecond, time.Second, 4 * time.Second
	w := oneTopic(60_000)
	d.load(w)
	stores, working := make([]*postgres.Store, consumers), make([]atomic.Bool, consumers)
	for i := range stores {
		var pool *pgxpool.Pool
		pool, stores[i] = d.openLocal(nil)
		defer pool.Close()
	}
	to := newSink(w)
	_, stop := to.start(d.tb, func(ctx context.Context, to *sink) error {
		return together(consumers, func(i int) error {
			return consume(ctx, stores[i], func(_ context.Context, m outbox.Message) error {
				working[i].Store(true)
				time.Sleep(handling)
				to.take(m.Body)
				return nil
			})
		})
	})
	defer stop()

	giveUp := time.Now().Add(15 * time.Second)
	for i := range working {
		for ; !working[i].Load(); time.Sleep(handling) {
			if time.Now().After(giveUp) {
				d.tb.Fatalf("consumer %d of %d has had no message", i+1, consumers)
			}
		}
	}
	time.Sleep(settling)
	missing, began := to.missing.Load(), time.Now()
	time.Sleep(measuring)
	return float64(missing-to.missing.Load()) / time.Since(began).Seconds()
}
