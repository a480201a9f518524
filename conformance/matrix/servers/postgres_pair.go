package servers

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// PostgresPair is a primary with a synchronous standby.
type PostgresPair struct {
	tb               testing.TB
	primary, standby *Server
}

// PrivatePostgresPair starts a pair for this test alone. It never runs in containers.
func PrivatePostgresPair(tb testing.TB) *PostgresPair {
	tb.Helper()
	local := postgres
	local.name, local.image = "PostgreSQL-pair", nil
	settings := []string{"synchronous_standby_names=*", "wal_keep_size=1GB", "wal_retrieve_retry_interval=100ms"}
	p := &PostgresPair{tb: tb, primary: local.private(tb, settings), standby: local.private(tb, settings)}
	p.cloneStandby()
	return p
}

// Primary is the server that takes writes, until the next failover.
func (p *PostgresPair) Primary() *Server { return p.primary }

// Standby is the server that the next failover promotes.
func (p *PostgresPair) Standby() *Server { return p.standby }

// FailOver crashes the primary and promotes the standby. The old primary becomes the new standby.
func (p *PostgresPair) FailOver() {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	postgres.require(p.tb, p.awaitStandby(ctx))
	p.primary.Kill()
	p.primary, p.standby = p.standby, p.primary
	postgres.require(p.tb, execPostgres(ctx, p.primary.URL, "SELECT pg_promote(wait_seconds => 300)"))
	p.cloneStandby()
}

// awaitStandby waits until it has all that the primary has now. After a restart, a primary shows
// commits that it had not yet replicated, and a failover would take those back.
func (p *PostgresPair) awaitStandby(ctx context.Context) (err error) {
	conn, err := pgx.Connect(ctx, p.primary.URL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	var written string
	err = conn.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&written)
	for caughtUp := false; err == nil && !caughtUp; time.Sleep(pingInterval) {
		err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_replication
			WHERE sync_state = 'sync' AND flush_lsn >= $1::text::pg_lsn)`, written).Scan(&caughtUp)
	}
	return err
}

func (p *PostgresPair) cloneStandby() {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	backup, err := findProgram("pg_basebackup")
	p.standby.kind.require(p.tb, err)
	p.standby.Kill()
	h := p.standby.runner.(*host)
	postgres.require(p.tb, os.RemoveAll(h.path("data")))
	postgres.require(p.tb, h.run(ctx, backup,
		"-d", p.primary.URL, "-D", h.path("data"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"))
	p.standby.Start()
}
