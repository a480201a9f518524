package bench

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/outfuse/outfuse/core/outbox"
)

type riverMessage struct {
	Topic string `json:"topic"`
	Key   string `json:"key"`
	Body  []byte `json:"body"`
}

func (riverMessage) Kind() string { return "publish" }

// drainRiver is the rate of a tuned River client, with a job for each message. A queue for each topic was slower.
func drainRiver(d *database, w workload) float64 {
	d.loadRiver(w)
	defer d.exec("TRUNCATE river_job CASCADE")
	return rate(d.tb, w, func(ctx context.Context, to *sink) error {
		return d.runRiver(ctx, 2000, func(_ context.Context, body []byte) error {
			to.take(body)
			return nil
		})
	})
}

func (d *database) migrateRiver() {
	migrator, err := rivermigrate.New(riverpgxv5.New(d.pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	check(d.tb, err)
	_, err = migrator.Migrate(d.tb.Context(), rivermigrate.DirectionUp, nil)
	check(d.tb, err)
}

// newRiverInserter has the shortest cooldown, since River sends one notification at most in each.
func newRiverInserter(pool *pgxpool.Pool) (*river.Client[pgx.Tx], error) {
	return river.NewClient(riverpgxv5.New(pool), &river.Config{FetchCooldown: river.FetchCooldownMin, Logger: slog.New(slog.DiscardHandler)})
}

func addToRiver(inserter *river.Client[pgx.Tx]) adder {
	return func(ctx context.Context, tx pgx.Tx, m outbox.Message) error {
		_, err := inserter.InsertTx(ctx, tx, riverMessage{Topic: m.Topic, Key: m.Key, Body: m.Body}, nil)
		return err
	}
}

func (d *database) loadRiver(w workload) {
	d.migrateRiver()
	inserter, err := newRiverInserter(d.pool)
	check(d.tb, err)
	jobs := make([]river.InsertManyParams, w.messages)
	for n := range jobs {
		m := w.message(n)
		jobs[n].Args = riverMessage{Topic: m.Topic, Key: m.Key, Body: m.Body}
	}
	_, err = inserter.InsertManyFast(d.tb.Context(), jobs)
	check(d.tb, err)
	d.settle("river_job")
}

// runRiver passes the jobs to send, until ctx ends.
func (d *database) runRiver(ctx context.Context, maxWorkers int, send func(ctx context.Context, body []byte) error) error {
	setUp := riverSetUp{maxWorkers: maxWorkers, cooldown: time.Millisecond, poll: 100 * time.Millisecond}
	return d.workRiver(ctx, setUp, func(ctx context.Context, job *river.Job[riverMessage]) error { return send(ctx, job.Args.Body) })
}

type riverSetUp struct {
	maxWorkers     int
	cooldown, poll time.Duration
	// concurrency, if set, makes the other workers wait while so many are in their handlers. River fetches
	// only as many jobs as it has free workers, so this is how it can read ahead as a consumer does.
	concurrency int
}

// Each of these did best, among those that were tried, in its benchmark of local handlers.
var (
	riverForLedger  = riverSetUp{maxWorkers: 2000, cooldown: 100 * time.Millisecond, poll: 100 * time.Millisecond, concurrency: localConcurrency}
	riverForEmpty   = riverSetUp{maxWorkers: 2000, cooldown: time.Millisecond, poll: 100 * time.Millisecond, concurrency: localConcurrency}
	riverForLatency = riverSetUp{maxWorkers: localConcurrency, cooldown: time.Millisecond, poll: time.Millisecond}
)

// genericPlans is for River's connections. Without it, the server plans JobCompleteTx afresh for each
// job, which is over a third of its work.
var genericPlans = map[string]string{"plan_cache_mode": "force_generic_plan"}

// workRiver runs a client until ctx ends.
func (d *database) workRiver(ctx context.Context, setUp riverSetUp, work func(context.Context, *river.Job[riverMessage]) error) error {
	workers, places := river.NewWorkers(), make(chan struct{}, setUp.concurrency)
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[riverMessage]) error {
		if setUp.concurrency > 0 {
			places <- struct{}{}
			defer func() { <-places }()
		}
		return work(ctx, job)
	}))
	client, err := river.NewClient(riverpgxv5.New(d.pool), &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: setUp.maxWorkers}},
		FetchCooldown: setUp.cooldown, FetchPollInterval: setUp.poll, Logger: slog.New(slog.DiscardHandler),
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err == nil {
		<-client.Stopped()
	}
	return err
}
