package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/jsonl"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

type postgresStore struct {
	*postgres.Store
	pool *pgxpool.Pool
}

func openPostgres(ctx context.Context, opts Options) (Store, error) {
	config, err := poolConfig(opts.URL)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	store, err := postgres.New(pool, postgres.Config{
		Schema: opts.Schema, TablePrefix: opts.TablePrefix, DisableNotify: opts.DisableNotify, Logger: opts.Logger,
	})
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &postgresStore{Store: store, pool: pool}, nil
}

func poolConfig(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, withoutURL(err)
	}
	if config.HealthCheckPeriod <= 0 {
		return nil, errors.New("--store: the URL's pool_health_check_period must be positive")
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = poolSize
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "outfuse")
	return config, nil
}

// withoutURL keeps what is wrong with a URL and drops the URL, in which pgx hides only the
// passwords that it can find.
func withoutURL(err error) error {
	if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parse.ConnString = ""
		if _, problem, _ := strings.Cut(parse.Error(), ": "); !strings.HasPrefix(problem, "failed to parse") {
			return fmt.Errorf("--store: the URL is not usable: %s", problem)
		}
	}
	return errMalformed
}

func (s *postgresStore) Commit(ctx context.Context, messages []outbox.Message) error {
	_, err := s.AddAndCommit(ctx, messages...)
	return err
}

func (*postgresStore) Limits() jsonl.Limits { return jsonl.Limits{} }

func (s *postgresStore) Close() error {
	s.pool.Close()
	return nil
}

func (s *postgresStore) String() string {
	conn := s.pool.Config().ConnConfig
	return "postgres://" + net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port))) + "/" + conn.Database
}
