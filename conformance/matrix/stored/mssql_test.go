package stored_test

import (
	"bytes"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/mssql"
)

// batchEnd is sqlcmd's.
const batchEnd = "\nGO\n"

func openMSSQL(t *testing.T) site {
	db := connect(t, "sqlserver", servers.SQLServer(t))
	store, err := mssql.New(db, mssql.Config{})
	suite.Check(t, err)

	s := sqlSite(t, db, store)
	// MS SQL has no program that dumps, so this is the migrations as they are now, and then the rows.
	s.dump = func() []byte {
		migrations, err := store.Migrations()
		suite.Check(t, err)
		var script bytes.Buffer
		for _, m := range migrations {
			script.WriteString(strings.ReplaceAll(m.Script, ";\n", ";"+batchEnd))
		}
		script.WriteString("\nSET IDENTITY_INSERT outfuse_messages ON;\n" + inserts(t, db, "outfuse_messages") + "SET IDENTITY_INSERT outfuse_messages OFF;" + batchEnd)
		for _, table := range []string{"outfuse_shelf", "outfuse_records", "outfuse_inbox"} {
			script.WriteString("\n" + inserts(t, db, table))
		}
		return script.Bytes()
	}
	s.restore = func(dump []byte) {
		for batch := range strings.SplitSeq(string(dump), batchEnd) {
			suite.Exec(t, db, batch)
		}
	}
	return s
}

func inserts(t *testing.T, db *sql.DB, table string) string {
	rows, err := db.QueryContext(t.Context(), "SELECT * FROM "+table)
	suite.Check(t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	suite.Check(t, err)
	values, targets := make([]string, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = (*literal)(&values[i])
	}
	var script strings.Builder
	for rows.Next() {
		suite.Check(t, rows.Scan(targets...))
		fmt.Fprintf(&script, "INSERT INTO %s (%s) VALUES (%s);\n", table, strings.Join(columns, ", "), strings.Join(values, ", "))
	}
	suite.Check(t, rows.Err())
	return script.String()
}

// literal scans a value as T-SQL would write it.
type literal string

func (l *literal) Scan(value any) error {
	switch v := value.(type) {
	case nil:
		*l = "NULL"
	case bool:
		*l = map[bool]literal{false: "0", true: "1"}[v]
	case int64:
		*l = literal(fmt.Sprint(v))
	case string:
		*l = literal("N'" + strings.ReplaceAll(v, "'", "''") + "'")
	case []byte:
		*l = literal(fmt.Sprintf("0x%X", v))
	case time.Time:
		*l = literal(v.Format("'2006-01-02T15:04:05.000-07:00'"))
	default:
		return fmt.Errorf("no literal for a %T", value)
	}
	return nil
}
