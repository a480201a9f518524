//go:build unix

package chaos

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/stores/postgres"
)

// postgresSite is a primary with a synchronous standby. One relay comes in through PgBouncer.
func postgresSite(t *testing.T) *site {
	pair := servers.PrivatePostgresPair(t)
	s := &site{url: pair.Primary().URL, connect: func(url string) application {
		db, err := sql.Open("pgx", url)
		check(t, err)
		store, err := postgres.NewSQL(db, postgres.Config{Logger: slog.New(slog.DiscardHandler)})
		check(t, err)
		return newSQLApplication(t, db, store)
	}}
	behind, _ := s.reach(t, s.url)
	bouncer := servers.PrivatePgBouncer(t, behind)
	s.doors = []door{{s.url, storeEnv}, {bouncer.URL, storeEnv}}

	s.mishaps = append(databaseOutages(pair.Primary),
		harmful("failover", func(ctx context.Context, r *round, _ dice) bool {
			old := pair.Primary().URL
			pair.FailOver()
			for _, l := range s.links {
				l.redirect(old, pair.Primary().URL)
			}
			return r.writersGetThrough(ctx)
		}),
		harmful("PgBouncer crash", func(ctx context.Context, r *round, d dice) bool {
			inUse := busy(ctx, r.relays[1].toStore.replies)
			bouncer.Kill()
			defer bouncer.Start()
			sleep(ctx, d.between(0, 2*time.Second))
			return inUse
		}),
	)
	s.habits = []fault{
		harmless("old snapshot", holdSnapshot),
		harmless("prepared, then committed", prepareThen("COMMIT")),
		harmless("prepared, then rolled back", prepareThen("ROLLBACK")),
	}
	return s
}

// holdSnapshot keeps dead rows from being removed.
func holdSnapshot(ctx context.Context, r *round, d dice) bool {
	tx, err := r.rogue.application.(sqlApplication).db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return false
	}
	defer func() { _ = tx.Rollback() }() // a crash may have ended it
	if _, err := tx.ExecContext(ctx, "SELECT count(*) FROM outfuse_messages"); err != nil {
		return false
	}
	sleep(ctx, d.between(time.Second, 6*time.Second))
	return true
}

// prepareThen leaves a transaction prepared for some seconds, in which it may see a crash or a failover.
func prepareThen(verb string) strike {
	return func(ctx context.Context, r *round, d dice) bool {
		prepared := false
		r.rogue.write(d, 0, func(lasting context.Context, tx storetest.Tx) error {
			name := "'" + rand.Text() + "'"
			_, err := tx.(sqlTx).native.ExecContext(lasting, "PREPARE TRANSACTION "+name)
			_ = tx.Rollback(lasting) // this only frees the connection
			if prepared = err == nil; prepared {
				sleep(ctx, d.between(time.Second, 3*time.Second))
			}
			within(lasting, patience, func(ctx context.Context) bool {
				const undefinedObject = "42704"
				_, err := r.rogue.application.(sqlApplication).db.ExecContext(ctx, verb+" PREPARED "+name)
				refusal, refused := errors.AsType[*pgconn.PgError](err)
				return err == nil || refused && refusal.Code == undefinedObject
			})
			return errors.New("the order shows how it ended")
		})
		return prepared
	}
}
