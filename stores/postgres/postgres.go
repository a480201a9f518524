// Package postgres is an outbox store on PostgreSQL 13 or later, through pgx: natively with [New],
// or through database/sql with [NewSQL].
package postgres

import (
	"context"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// Config configures a [Store]. Its zero value is ready for production.
type Config struct {
	// Schema holds the tables. By default they are found on the search path.
	Schema string
	// TablePrefix starts the name of each table. It defaults to "outfuse_".
	TablePrefix string
	// DisableNotify turns off LISTEN and NOTIFY, so that messages added in one process are found by
	// another only by polling. This store then also keeps no prepared statements for sweeping.
	// A pooler such as PgBouncer doesn't need it: the store notices one by itself.
	DisableNotify bool
	// AddHook, if set, sees each message as it is added.
	AddHook outbox.AddHook
	// Logger hears of faults that cost only speed. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is an [outbox.Store], and an [outbox.Writer] and [outbox.Inbox] for a [pgx.Tx].
// The methods that only a sweeper calls are those of [sqlstore.KeyedStore].
type Store struct {
	*store[pgx.Tx]
}

var _ outbox.Inbox[pgx.Tx] = (*Store)(nil)

// New returns a store on the application's pool, without touching the database.
func New(pool *pgxpool.Pool, cfg Config) (*Store, error) {
	if pool == nil {
		return nil, errors.New("postgres: a pool is required")
	}
	primary := sqlstore.NewPrimary(pgxPool{pool})
	s, err := newStore(sqlstore.Config[pgx.Tx]{
		DB: primary, ExecInTx: primary.ExecInTx, Begin: primary.Begin, BeginWith: primary.BeginWith,
		PoolSize: func() int { return int(pool.Config().MaxConns) },
	}, pgxPool{pool}, cfg)
	if err != nil {
		return nil, err
	}
	return &Store{s}, nil
}

// Add queues the messages, to be published if and only if tx commits. See [outbox.Writer].
func (s *Store) Add(ctx context.Context, tx pgx.Tx, messages ...outbox.Message) ([]outbox.Ref, error) {
	return s.store.Add(ctx, tx, messages...)
}

// Migrate creates or upgrades the schema. Any number of processes may call it at once.
func (s *Store) Migrate(ctx context.Context) error { return s.store.Migrate(ctx) }

// Migrations returns the schema's steps as SQL, for a migration tool of your own.
func (s *Store) Migrations() ([]outbox.Migration, error) { return s.shared.Migrations() }

// Once implements [outbox.Inbox]. A duplicate waits for the transaction that holds its entry. After
// a deadlock or a serialization failure, effect runs again.
func (s *Store) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, tx pgx.Tx) error) (committed bool, err error) {
	return s.shared.Once(ctx, e, effect)
}
