package mssql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	driver "github.com/microsoft/go-mssqldb"

	"github.com/outfuse/outfuse/core/outbox"
)

// Error numbers, from Microsoft's lists for the database engine and for Azure SQL.
const (
	invalidObjectName = 208
	objectDenied      = 229
	databaseDenied    = 262
	duplicateInIndex  = 2601
	duplicateKey      = 2627
	schemaDenied      = 2760

	outOfLocks       = 1204
	deadlockVictim   = 1205
	lockTimeout      = 1222
	readOnlyDatabase = 3906 // as during a failover
	snapshotConflict = 3960

	cannotOpenDatabase = 4060
	replicaNotReady    = 4221
	resourceLimit      = 10928
	resourceShortage   = 10929
	serviceBusy        = 40501
	tooFewResources    = 49918
	tooManyChanges     = 49919
	tooManyOperations  = 49920

	replicaNotReadable  = 976
	replicaChangingRole = 983
	connectionLost      = 40143
	reconfigured        = 40197
	serviceError        = 40540
	databaseUnavailable = 40613

	// foundReadOnly is the number that throwIfReadOnly raises.
	foundReadOnly = 50001
	// babelfishOther is Babelfish's number for all errors that it doesn't translate.
	babelfishOther = 33557097
)

// readError marks the error of a statement that changes nothing.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func transient(err error) bool {
	// After these, a write has been refused or rolled back.
	if hasNumber(err, outOfLocks, deadlockVictim, lockTimeout, readOnlyDatabase, snapshotConflict, cannotOpenDatabase, replicaNotReady,
		resourceLimit, resourceShortage, serviceBusy, tooFewResources, tooManyChanges, tooManyOperations) {
		return true
	}
	// A write that meets a failover may have committed, and trying again would report a false conflict.
	_, read := errors.AsType[readError](err)
	return read && hasNumber(err, replicaNotReadable, replicaChangingRole, connectionLost, reconfigured, serviceError, databaseUnavailable)
}

func missingTable(err error) bool {
	return hasNumber(err, invalidObjectName) && !tooOld(err) ||
		hasNumber(err, babelfishOther) && strings.Contains(err.Error(), "does not exist") && strings.Contains(err.Error(), `relation "`)
}

func tooOld(err error) bool {
	return hasNumber(err, invalidObjectName) && strings.Contains(err.Error(), "STRING_SPLIT")
}

func explain(err error) error {
	switch {
	case tooOld(err):
		return fmt.Errorf("%w: the database's compatibility level is under 130, so raise it with ALTER DATABASE … SET COMPATIBILITY_LEVEL: %w", outbox.ErrSchema, err)
	case hasNumber(err, objectDenied, databaseDenied, schemaDenied):
		return fmt.Errorf("the user lacks a permission: grant INSERT on the messages to add, SELECT, INSERT, UPDATE and DELETE on all the tables to sweep or consume, "+
			"and CREATE TABLE with ALTER on the schema, or CREATE SCHEMA, to migrate: %w", err)
	case hasNumber(err, readOnlyDatabase):
		return fmt.Errorf("connect to the primary: %w", err)
	case strings.Contains(err.Error(), "sql: expected 0 arguments"):
		return fmt.Errorf(`the driver "mssql" takes no named parameters, so open the database with "sqlserver": %w`, err)
	default:
		return err
	}
}

// hasNumber looks at every error of a batch. The last often says only that it was given up.
func hasNumber(err error, numbers ...int32) bool {
	e, ok := errors.AsType[driver.Error](err)
	listed := func(e driver.Error) bool { return slices.Contains(numbers, e.Number) }
	return ok && (listed(e) || slices.ContainsFunc(e.All, listed))
}
