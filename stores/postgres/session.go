package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// sessionKey is where a connection keeps its session, among its custom data.
const sessionKey = "github.com/outfuse/outfuse/stores/postgres.session"

const selectReadOnly = `SELECT current_setting('transaction_read_only')::boolean`

// session is what we have learned of a connection. Its zero value leaves everything to the pool's settings.
type session struct {
	// pooled is set if a pooler such as PgBouncer stands before the server. It may run each
	// transaction on another server process, so nothing can be prepared.
	pooled bool
	// unprepared goes before a statement's arguments, to keep it out of pgx's cache of prepared
	// statements. It is empty if the pool's own mode does that.
	unprepared []any
	// reported is set if the server has said unasked whether it is read-only, as from version 14 it does
	// with any reply after that has changed. A pooler doesn't pass this on.
	reported, readOnly bool
}

// sessionOf returns what is known of a connection, as of its last statement.
func sessionOf(ctx context.Context, conn *pgx.Conn) (session, error) {
	data := conn.PgConn().CustomData()
	s, known := data[sessionKey].(session)
	if !known {
		var err error
		if s, err = newSession(ctx, conn); err != nil {
			return session{}, err
		}
		data[sessionKey] = s
	}
	standby, fenced := conn.PgConn().ParameterStatus("in_hot_standby"), conn.PgConn().ParameterStatus("default_transaction_read_only")
	s.reported, s.readOnly = standby != "" && fenced != "" && !s.pooled, standby == "on" || fenced == "on"
	return s, nil
}

// newSession finds a pooler by the id of the server process, which a client is told when it
// connects. A pooler makes one up, since it has no one process to name.
func newSession(ctx context.Context, conn *pgx.Conn) (session, error) {
	// This goes beneath pgx, as a simple query, which prepares nothing and which every pooler takes.
	results, err := conn.PgConn().Exec(ctx, fmt.Sprint("SELECT WHERE pg_backend_pid() <> ", conn.PgConn().PID())).ReadAll()
	if err != nil {
		return session{}, err
	}
	s, config := session{pooled: results[0].CommandTag.RowsAffected() > 0}, conn.Config()
	// DescribeExec prepares in one round trip and runs in the next, between which a pooler may switch.
	if mode := config.DefaultQueryExecMode; mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeDescribeExec && s.pooled {
		if s.unprepared = []any{pgx.QueryExecModeExec}; config.DescriptionCacheCapacity > 0 {
			s.unprepared = []any{pgx.QueryExecModeCacheDescribe}
		}
	}
	return s, nil
}

// checkWritable finds both a standby and a primary that was fenced with default_transaction_read_only.
func (s session) checkWritable(ctx context.Context, conn sqlstore.Conn) error {
	if !s.reported {
		st := sqlstore.Statement{SQL: selectReadOnly, KeepPlan: true}
		if err := conn.Query(ctx, st, []any{&s.readOnly}, func() bool { return true }); err != nil {
			return err
		}
	}
	if s.readOnly {
		return sqlstore.ErrReadOnly
	}
	return nil
}

// adapt lets a statement be prepared only if its plan may be kept and the connection is direct.
func (s session) adapt(st sqlstore.Statement) sqlstore.Statement {
	if s.mustNotPrepare(st) {
		st.Args = slices.Concat(s.unprepared, st.Args)
	}
	return st
}

// mustNotPrepare reports whether the pool's own mode would prepare a statement that must not be.
func (s session) mustNotPrepare(st sqlstore.Statement) bool {
	return len(s.unprepared) > 0 && (s.pooled || !st.KeepPlan)
}

// prepares reports whether the connection is direct, and keeps the statements that it runs prepared.
func (s session) prepares() bool { return len(s.unprepared) > 0 && !s.pooled }

// adaptInTx is for the statements of Add and of migrations. No plan of
// theirs depends on a table's size.
func (s session) adaptInTx(st sqlstore.Statement) sqlstore.Statement {
	st.KeepPlan = true
	return s.adapt(st)
}

// adaptedConn adapts each statement before it runs.
type adaptedConn struct {
	conn  sqlstore.Conn
	adapt func(sqlstore.Statement) sqlstore.Statement
}

func (c adaptedConn) Exec(ctx context.Context, s sqlstore.Statement) (int64, error) {
	return c.conn.Exec(ctx, c.adapt(s))
}

func (c adaptedConn) Query(ctx context.Context, s sqlstore.Statement, dest []any, each func() bool) error {
	return c.conn.Query(ctx, c.adapt(s), dest, each)
}
