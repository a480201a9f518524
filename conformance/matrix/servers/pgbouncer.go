package servers

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer returns a URL that reaches dsn's database through a PgBouncer in transaction mode.
// It says nothing of prepared statements: coping with their loss is up to the client.
// Each setting is a line of its configuration, which overrides ours.
func PgBouncer(tb testing.TB, dsn string, settings ...string) string {
	tb.Helper()
	return PrivatePgBouncer(tb, dsn, settings...).URL
}

// PrivatePgBouncer is [PgBouncer] for a test that stops it. It can start only while the database is up.
func PrivatePgBouncer(tb testing.TB, dsn string, settings ...string) *Server {
	tb.Helper()
	target, err := pgconn.ParseConfig(dsn)
	if err != nil {
		tb.Fatalf("PgBouncer: %v", err)
	}
	return kind{
		name: "PgBouncer",
		url: func(addr string) string {
			u := url.URL{Scheme: "postgres", User: url.User(target.User), Host: addr, Path: target.Database}
			return u.String() + "?sslmode=disable"
		},
		ping: pingPostgres,
		install: func(_ context.Context, h *host, _ []string) ([]program, error) {
			return installPgBouncer(h, target, settings)
		},
	}.private(tb, nil)
}

const pgBouncerConfig = `[databases]
* = %s

[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 20
max_client_conn = 300
server_tls_sslmode = prefer
server_login_retry = 1
; Take turns among the connections, so that relying on a session fails sooner.
server_round_robin = 1
`

func installPgBouncer(h *host, target *pgconn.Config, settings []string) ([]program, error) {
	path, err := findProgram("pgbouncer")
	if err != nil {
		return nil, err
	}
	if err := h.avoidRoot(); err != nil {
		return nil, err
	}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	database := fmt.Sprintf("host=%s port=%d user=%s", quote(target.Host), target.Port, quote(target.User))
	if target.Password != "" {
		database += " password=" + quote(target.Password)
	}
	if err := h.write("pgbouncer.ini", fmt.Sprintf(pgBouncerConfig, database, loopback, h.port.number)+strings.Join(settings, "\n")+"\n"); err != nil {
		return nil, err
	}
	return []program{{path: path, args: []string{"pgbouncer.ini"}, stop: syscall.SIGINT, crash: syscall.SIGKILL}}, nil
}
