package bench

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/postgres"
)

// database is one of its own on the shared PostgreSQL server, with Outfuse's tables in it.
type database struct {
	tb    testing.TB
	url   string
	pool  *pgxpool.Pool
	store *postgres.Store
	// queries counts those of the pool.
	queries atomic.Int64
}

func newDatabase(tb testing.TB) *database {
	tb.Helper()
	d := &database{tb: tb, url: servers.Postgres(tb)}
	cfg, err := pgxpool.ParseConfig(d.url)
	check(tb, err)
	// Every contender gets a connection for each topic, and a few more.
	cfg.MaxConns, cfg.ConnConfig.Tracer = 16, d
	d.pool, err = pgxpool.NewWithConfig(tb.Context(), cfg)
	check(tb, err)
	tb.Cleanup(d.pool.Close)
	d.store, err = postgres.New(d.pool, postgres.Config{})
	check(tb, err)
	check(tb, d.store.Migrate(tb.Context()))
	return d
}

func (d *database) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	d.queries.Add(1)
	return ctx
}

func (*database) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (d *database) exec(statements ...string) {
	d.tb.Helper()
	for _, statement := range statements {
		_, err := d.pool.Exec(d.tb.Context(), statement)
		check(d.tb, err)
	}
}

func (d *database) number(query string) (n int64) {
	d.tb.Helper()
	check(d.tb, d.pool.QueryRow(d.tb.Context(), query).Scan(&n))
	return n
}

// settle gives each contender the same start: fresh statistics, and no writes left over.
func (d *database) settle(table string) { d.exec("VACUUM ANALYZE "+table, "CHECKPOINT") }

func (d *database) add(w workload) {
	d.exec("INSERT INTO outfuse_messages (topic, message_key, body) SELECT * FROM " + w.rows())
	d.settle("outfuse_messages")
}

func (d *database) load(w workload) {
	d.exec("TRUNCATE outfuse_messages, outfuse_records")
	d.add(w)
}

// drain is the rate of one sweeper.
func (d *database) drain(w workload) float64 {
	d.load(w)
	return d.drainLoaded(w, d.sweep)
}

func (d *database) drainLoaded(w workload, r relay) float64 {
	d.tb.Helper()
	perSecond := rate(d.tb, w, r)
	if left := d.number("SELECT count(*) FROM outfuse_messages WHERE topic > 'topic_'"); left > 0 {
		d.tb.Fatalf("%d messages were not acknowledged", left)
	}
	return perSecond
}

func (d *database) sweep(ctx context.Context, to *sink) error { return sweep(ctx, d.store, to) }

// sweep runs a sweeper at its default settings, but for the log.
func sweep(ctx context.Context, store sweeper.Store, to outbox.Publisher) error {
	s, err := sweeper.New(store, to, sweeper.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return s.Run(ctx)
}

// floor is the rate of a bare loop for each topic, which reads only keys and bodies behind a cursor
// and deletes. It has no lease and no breaker, and would lose late commits.
func (d *database) floor(w workload, remove deletion) float64 {
	d.load(w)
	return d.drainLoaded(w, func(ctx context.Context, to *sink) error {
		return together(w.topics, func(i int) error { return d.bareLoop(context.WithoutCancel(ctx), topicName(i), to, remove) })
	})
}

// deletion gives a condition, and its arguments from $2 on, for positions that have been read.
type deletion func(read []int64) (where string, args []any)

func byPosition(read []int64) (string, []any) { return "position = ANY ($2)", []any{read} }

// byRange sends no list, and takes with it whatever has committed in between since the read.
func byRange(read []int64) (string, []any) {
	return "position BETWEEN $2 AND $3", []any{read[0], read[len(read)-1]}
}

func (d *database) bareLoop(ctx context.Context, topic string, to *sink, remove deletion) error {
	var (
		position int64
		key      string
		body     []byte
	)
	for {
		rows, _ := d.pool.Query(ctx, `SELECT position, message_key, body FROM outfuse_messages
			WHERE topic = $1 AND lane = 0 AND position > $2 ORDER BY position LIMIT 1000`, topic, position)
		var read []int64
		if _, err := pgx.ForEachRow(rows, []any{&position, &key, &body}, func() error {
			read = append(read, position)
			to.take(body)
			return nil
		}); err != nil || len(read) == 0 {
			return err
		}
		where, args := remove(read)
		if _, err := d.pool.Exec(ctx, "DELETE FROM outfuse_messages WHERE topic = $1 AND lane = 0 AND "+where, append([]any{topic}, args...)...); err != nil {
			return err
		}
	}
}

// together runs f for 0 to n-1 at once.
func together(n int, f func(i int) error) error {
	var g errgroup.Group
	for i := range n {
		g.Go(func() error { return f(i) })
	}
	return g.Wait()
}
