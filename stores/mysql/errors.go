package mysql

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// Error numbers, from the servers' references.
const (
	recordChanged      = 1020 // MariaDB's snapshot isolation
	tooManyConnections = 1040
	noDatabaseSelected = 1046
	unknownDatabase    = 1049
	duplicateColumn    = 1060
	duplicateIndex     = 1061
	duplicateEntry     = 1062
	unknownError       = 1105
	noSuchTable        = 1146
	packetTooLarge     = 1153
	lockWaitTimeout    = 1205
	deadlock           = 1213
	readOnly           = 1290 // as during a failover
	statementBinlog    = 1665
	readOnlyMode       = 1836
)

// number is the server's number for an error, or 0.
func number(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

func transient(err error) bool {
	switch number(err) {
	case deadlock, lockWaitTimeout, recordChanged, tooManyConnections, readOnly, readOnlyMode:
		return true
	default:
		return false
	}
}

// tooLarge reports whether a statement is over the server's limit or the driver's. An argument that
// was sent in pieces gets no number of its own.
func tooLarge(err error) bool {
	n := number(err)
	return n == packetTooLarge || errors.Is(err, mysql.ErrPktTooLarge) ||
		n == unknownError && strings.Contains(err.Error(), "max_allowed_packet")
}

func explain(err error) error {
	switch n := number(err); {
	case n == noDatabaseSelected:
		return fmt.Errorf("name a database in the connection's settings, or as the store's schema: %w", err)
	case n == unknownDatabase:
		return fmt.Errorf("create the database first: %w", err)
	case tooLarge(err):
		return fmt.Errorf("raise the server's max_allowed_packet, and set maxAllowedPacket=0 in the DSN so that the driver keeps to it: %w", err)
	case n == statementBinlog:
		return fmt.Errorf("set binlog_format to ROW or MIXED: %w", err)
	case n == readOnly || n == readOnlyMode:
		return fmt.Errorf("connect to the primary: %w", err)
	default:
		return err
	}
}
