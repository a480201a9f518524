package bench

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/outfuse/outfuse/stores/postgres"
)

// writerVariable holds writerOrders, and makes this program a writer.
const writerVariable = "OUTFUSE_BENCH_WRITER"

type writerOrders struct {
	URL string
	// Textbook adds to the hand-written table, Plain to ours without a hint, and River to River's.
	Textbook, Plain, River bool
	Messages               int
	// OneTopic picks that workload, and not the standard one.
	OneTopic bool
	// Idle comes before the first message. Gap is the mean time between them, which come at random.
	Idle, Gap time.Duration
	// Linger is how long a transaction goes on after adding.
	Linger time.Duration
}

func (o writerOrders) textbook() writerOrders {
	o.Textbook = true
	return o
}

func (o writerOrders) river() writerOrders {
	o.River = true
	return o
}

// runWriter commits each message on its own, and prints when it asked to.
func runWriter(encoded string) error {
	var orders writerOrders
	if err := json.Unmarshal([]byte(encoded), &orders); err != nil {
		return err
	}
	ctx := context.Background()
	cfg, err := pgxpool.ParseConfig(orders.URL)
	if err != nil {
		return err
	}
	cfg.MaxConns = 12
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := postgres.New(pool, postgres.Config{})
	if err != nil {
		return err
	}
	add := addThrough(store)
	switch {
	case orders.Textbook:
		add = addAndNotify
	case orders.Plain:
		add = addByPublicInsert
	case orders.River:
		inserter, err := newRiverInserter(pool)
		if err != nil {
			return err
		}
		add = addToRiver(inserter)
	}
	// Connections are made beforehand, as in a service that has been running.
	if err := together(int(pool.Config().MaxConns), func(int) error {
		_, err := pool.Exec(ctx, "SELECT pg_sleep(0.2)")
		return err
	}); err != nil {
		return err
	}

	// Every round gets the same gaps, and topics in the same random order.
	w, dice := standard(orders.Messages), rand.New(rand.NewPCG(1, 1))
	if orders.OneTopic {
		w = oneTopic(orders.Messages)
	}
	commits, due := make([]time.Time, w.messages), time.Now().Add(orders.Idle)
	var g errgroup.Group
	for _, n := range dice.Perm(w.messages) {
		time.Sleep(time.Until(due))
		due = due.Add(time.Duration(dice.ExpFloat64() * float64(orders.Gap)))
		g.Go(func() error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				err := add(ctx, tx, w.message(n))
				time.Sleep(orders.Linger)
				commits[n] = time.Now()
				return err
			})
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	time.Sleep(100 * time.Millisecond) // for the last hint
	return json.NewEncoder(os.Stdout).Encode(commits)
}
