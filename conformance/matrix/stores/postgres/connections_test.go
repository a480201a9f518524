package postgres_test

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
	"github.com/outfuse/outfuse/stores/postgres"
)

// lockedLog can be read while a store writes it.
type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestNothingIsLeftOnAPoolersSessions(t *testing.T) {
	for name, settings := range map[string]string{"default": "", "exec": "&default_query_exec_mode=exec", "no cache": "&description_cache_capacity=0"} {
		t.Run(name, func(t *testing.T) {
			pooler := servers.PgBouncer(t, servers.Postgres(t))
			var log lockedLog
			cfg := postgres.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}
			native := pgxBackend(t, pooler+settings, cfg)
			db, viaSQL := newPostgresSQL(t, pooler+settings, cfg)

			var broker memory.Broker
			for _, b := range []storetest.Backend{{Store: viaSQL, Begin: suite.BeginSQL(db, viaSQL)}, native} {
				suite.Add(t, b, outbox.Message{Topic: "t"}) // before the store has had a connection of its own
				s, err := sweeper.New(b.Store, &broker, sweeper.Config{Logger: cfg.Logger, Interval: 100 * time.Millisecond})
				suite.Check(t, err)
				stop, before := suite.Start(t, s.Run), len(broker.Messages("t"))
				for range 20 {
					suite.Add(t, b, outbox.Message{Topic: "t"})
					time.Sleep(10 * time.Millisecond) // long enough, in all, for plans to be kept
				}
				suite.Eventually(t, "all have arrived", func() bool { return len(broker.Messages("t")) > before+20 })
				stop()
			}
			entry := outbox.InboxEntry{Subscription: "billing", ID: "1", Expires: time.Now().Add(time.Hour)}
			_, err := viaSQL.Once(t.Context(), entry, func(context.Context, *sql.Tx) error { return nil })
			suite.Check(t, err)
			_, err = native.Store.(*postgres.Store).Once(t.Context(), entry, func(context.Context, pgx.Tx) error { return nil })
			suite.Check(t, err)

			// The pooler hands out its sessions in turn, and has at most 20.
			witness, _ := newPostgresSQL(t, pooler+"&default_query_exec_mode=simple_protocol", cfg)
			for range 40 {
				var prepared, channels int
				suite.Check(t, witness.QueryRowContext(t.Context(),
					"SELECT (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels())").Scan(&prepared, &channels))
				if prepared+channels > 0 {
					t.Fatalf("a session has %d prepared statements, and listens on %d channels", prepared, channels)
				}
			}
			if text := log.String(); strings.Contains(text, "level=ERROR") || strings.Contains(text, "level=WARN") {
				t.Errorf("the log says:\n%s", text)
			}
		})
	}
}

func TestASweeperListensThroughAPoolerOnlyInSessionMode(t *testing.T) {
	for settings, listens := range map[string]bool{
		"pool_mode = session": true, "server_round_robin = 0": false, "server_round_robin = 1": false, "default_pool_size = 2": false,
	} {
		t.Run(settings, func(t *testing.T) {
			dsn := servers.Postgres(t)
			writer := pgxBackend(t, dsn, postgres.Config{})
			var log lockedLog
			var heard atomic.Bool
			_, listener := newPostgres(t, servers.PgBouncer(t, dsn, settings), postgres.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			suite.Start(t, func(ctx context.Context) error {
				listener.Watch(ctx, func(string) { heard.Store(true) })
				return nil
			})
			suite.Eventually(t, "it listens, or says that it polls", func() bool {
				suite.Add(t, writer, outbox.Message{Topic: "t"})
				return heard.Load() || strings.Contains(log.String(), "found by polling")
			})
			if heard.Load() != listens {
				t.Errorf("it heard a hint: %t; and the log says: %s", heard.Load(), &log)
			}
		})
	}
}

func TestAddKeepsItsPlanOnADirectConnection(t *testing.T) {
	db, store := newPostgresSQL(t, servers.Postgres(t), postgres.Config{DisableNotify: true})
	suite.Check(t, store.Migrate(t.Context()))
	writer, err := postgres.NewSQL(db, postgres.Config{DisableNotify: true}) // which does nothing but add
	suite.Check(t, err)
	db.SetMaxOpenConns(1)
	suite.Eventually(t, "the INSERT is prepared", func() (prepared bool) {
		suite.Add(t, storetest.Backend{Begin: suite.BeginSQL(db, writer)}, outbox.Message{Topic: "t"})
		suite.Check(t, db.QueryRowContext(t.Context(), "SELECT EXISTS (SELECT FROM pg_prepared_statements WHERE statement ~ '^INSERT INTO .outfuse_messages')").Scan(&prepared))
		return prepared
	})
}

func TestAProgramThatClosesItsPoolAfterTheCommitHasNotified(t *testing.T) {
	dsn := servers.Postgres(t)
	direct := pgxBackend(t, dsn, postgres.Config{})
	var (
		listening atomic.Bool
		heard     sync.Map
	)
	_, listener := newPostgres(t, dsn, postgres.Config{})
	suite.Start(t, func(ctx context.Context) error {
		listener.Watch(ctx, func(topic string) { listening.Store(true); heard.Store(topic, true) })
		return nil
	})
	suite.Eventually(t, "it listens", func() bool {
		suite.Add(t, direct, outbox.Message{Topic: "warm-up"})
		return listening.Load()
	})

	programs := map[string]func(topics ...string){
		"pgx": func(topics ...string) {
			pool, err := pgxpool.New(t.Context(), dsn)
			suite.Check(t, err)
			defer pool.Close()
			store, err := postgres.New(pool, postgres.Config{})
			suite.Check(t, err)
			for _, topic := range topics {
				suite.Check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
					_, err := store.Add(t.Context(), tx, outbox.Message{Topic: topic})
					return err
				}))
			}
		},
		"sql": func(topics ...string) {
			db, store := newPostgresSQL(t, dsn, postgres.Config{})
			defer db.Close()
			for _, topic := range topics {
				suite.Add(t, storetest.Backend{Begin: suite.BeginSQL(db, store)}, outbox.Message{Topic: topic})
			}
		},
	}
	var topics []string
	for name, run := range programs {
		for _, n := range "12345" {
			own := []string{name + string(n) + " alone", name + string(n) + " first", name + string(n) + " second"}
			run(own[0])
			run(own[1:]...)
			topics = append(topics, own...)
		}
	}
	// Notifications arrive in order, so none is still to come after this one.
	suite.Add(t, direct, outbox.Message{Topic: "last"})
	suite.Eventually(t, "the last hint arrives", func() bool { _, ok := heard.Load("last"); return ok })
	for _, topic := range topics {
		if _, ok := heard.Load(topic); !ok {
			t.Errorf("no hint came for %q", topic)
		}
	}
}
