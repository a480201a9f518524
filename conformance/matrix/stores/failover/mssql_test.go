package failover_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	mssqldb "github.com/microsoft/go-mssqldb"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/mssql"
)

// listener stands in for an availability group's listener, since no test can start a group. Its
// connections stay with the replica that was the primary when they were opened, and answer only the
// statements on records. So this shows what the store does with the errors, not that a server sends them.
type listener struct {
	driver.Connector
	primary atomic.Int64
}

func (l *listener) Connect(context.Context) (driver.Conn, error) {
	return &replicaConn{listener: l, replica: l.primary.Load()}, nil
}

type replicaConn struct {
	driver.Conn
	listener *listener
	replica  int64
}

func (c *replicaConn) Close() error                             { return nil }
func (c *replicaConn) CheckNamedValue(*driver.NamedValue) error { return nil }
func (c *replicaConn) isSecondary() bool                        { return c.replica != c.listener.primary.Load() }

func (c *replicaConn) ExecContext(_ context.Context, batch string, _ []driver.NamedValue) (driver.Result, error) {
	if !strings.Contains(batch, "'Updateability'") {
		return nil, errors.New("unexpected batch: " + batch)
	}
	if c.isSecondary() {
		return nil, mssqldb.Error{Number: 50001}
	}
	return driver.ResultNoRows, nil
}

func (c *replicaConn) QueryContext(_ context.Context, batch string, _ []driver.NamedValue) (driver.Rows, error) {
	switch {
	case !strings.Contains(batch, "@@ROWCOUNT"): // the record's version tells which replica was read
		return &oneRow{values: []driver.Value{"name", []byte("value"), c.replica}}, nil
	case c.isSecondary():
		return nil, mssqldb.Error{Number: 3906, Message: "Failed to update database because the database is read-only."}
	default:
		return &oneRow{values: []driver.Value{int64(1)}}, nil
	}
}

type oneRow struct {
	values []driver.Value
	read   bool
}

func (r *oneRow) Columns() []string { return make([]string, len(r.values)) }
func (r *oneRow) Close() error      { return nil }

func (r *oneRow) Next(dest []driver.Value) error {
	if r.read {
		return io.EOF
	}
	r.read = true
	copy(dest, r.values)
	return nil
}

func TestAppsLeaveAReadOnlySecondaryOfAnImitatedSQLServer(t *testing.T) {
	group := new(listener)
	open := func() app {
		db := sql.OpenDB(group)
		store, err := mssql.New(db, mssql.Config{})
		suite.Check(t, err)
		return sqlApp(t, db, store)
	}
	reader, writer := open(), open()
	read := func(ctx context.Context) error {
		record, err := reader.store.GetRecord(ctx, outbox.RecordQuery{Name: "name"})
		if err == nil && record.Version != group.primary.Load() {
			return errors.New("it reads the old primary")
		}
		return err
	}
	write := func(ctx context.Context) error {
		return writer.store.DeleteRecord(ctx, outbox.DeleteRequest{Name: "name", Version: 1})
	}
	reader.fillPool()
	writer.fillPool()
	suite.Check(t, errors.Join(read(t.Context()), write(t.Context())))

	group.primary.Add(1)
	if err := write(t.Context()); err != nil {
		t.Errorf("the first write after the failover: %v", err)
	}
	wantSoon(t, "only reading", read)
}
