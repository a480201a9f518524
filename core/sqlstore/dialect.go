// Package sqlstore is what the SQL stores share. Each of them supplies a [Dialect] and a [DB], and
// gets a whole [outbox.Store]. Applications meet only [Tx].
package sqlstore

import (
	"context"
	"io/fs"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Statement is SQL and its arguments. In the SQL, each ? stands for the next argument, and
// {messages}, {shelf}, {records}, {inbox} and {migrations} for the tables.
type Statement struct {
	SQL  string
	Args []any
	// Batch is set if SQL writes more than once, and so needs a transaction.
	Batch bool
	// KeepPlan is set if a plan made for SQL now will do however the tables grow.
	KeepPlan bool
	// InIndexOrder is set if SQL reads an index in the order that it asks for. Its plan may then be
	// kept too, by a connection that can forbid the planner to sort.
	InIndexOrder bool
}

// NewStatement is short for a [Statement] literal.
func NewStatement(sql string, args ...any) Statement { return Statement{SQL: sql, Args: args} }

// Dialect is what differs between databases. The statements that all of them spell alike are in
// this package.
type Dialect struct {
	// Names pairs each {name} in a statement or a migration with its SQL.
	Names map[string]string
	// Placeholder spells the nth argument, from 1. If it is nil, each ? stays.
	Placeholder func(n int) string
	// Time turns a time into an argument. If it is nil, times are passed as they are.
	Time func(time.Time) any
	// NoTime is the argument for the zero time, where a NULL must have a type.
	NoTime any
	// TimeAsText, if set, wraps a column of the shelf so that its time is selected in RFC 3339.
	TimeAsText func(column string) string
	// BinaryKeys is set if shelf ids, records' names and the inbox's keys are passed as bytes.
	BinaryKeys bool
	// Unpadded, if set, follows text so that its trailing spaces count in a comparison.
	Unpadded string
	// Limit follows an ORDER BY, and takes the number of rows. It defaults to "LIMIT ?".
	Limit string
	// IgnoreDuplicate ends an INSERT so that it adds no row if a unique key is taken.
	IgnoreDuplicate string
	// Duplicate stands in for IgnoreDuplicate, and reports whether an INSERT failed for that reason.
	Duplicate func(error) bool
	// OneWriter is set if the database has a single write lock, for which callers poll.
	OneWriter bool
	// ReadsLazily is set if rows that are never scanned cost nothing.
	ReadsLazily bool

	// Transient reports whether a statement that failed had no effect and is worth trying again.
	Transient func(error) bool
	// MissingTable reports whether a statement failed because the schema isn't there.
	MissingTable func(error) bool
	// Explain, if set, adds advice to the other errors that it knows, and returns the rest as they are.
	Explain func(error) error

	// Inspect returns the hazards, in the order in which to mend them. The tables may not exist yet.
	Inspect func(context.Context, Ask) ([]Hazard, error)
	// Refusal is set if a hazard can arise while a sweeper runs, as when someone sets a sequence
	// back. Topics then inspects too, and Head fails for as long as the hazard lasts.
	Refusal *storekit.Refusal
	// Migrations has one file for each version, named so that they sort in order. A semicolon at the end
	// of a line ends a statement, except between $$ quotes. Each file ends by adding its version to {migrations}.
	Migrations fs.FS
	// Prelude creates {migrations}, unless it exists.
	Prelude string
	// LockMigrations, unless empty, makes other migrating transactions wait for this one.
	LockMigrations string
	// AfterFailedMigration, unless empty, undoes the session's settings that a script has had no chance to undo.
	AfterFailedMigration string

	// Insert, if set, stands in for INSERT … VALUES, which may not draw positions in the order of its rows.
	Insert func([]outbox.Message) Statement
	// Validated, if set, is a boolean column that Add sets, so that the table need not check its rows again.
	Validated string
	// Topics selects each topic that has messages. If it is empty, they are found page by page.
	Topics string
	// TopicsPlan, if set, selects the plan of Topics as text. Topics is then used only if there are
	// many of them, and Hops finds that the plan steps over their backlogs.
	TopicsPlan string
	Hops       func(plan string) bool
	// Head selects, in order: position, id, key, type, content type, created_at, queued_at,
	// deliver_at, size, headers and body. The last two may be NULL if the size is over largest, and
	// the body should be. MaxBytes is applied for it.
	Head func(q outbox.HeadQuery, largest int) Statement
	// Lookup selects position, key and id of at least the messages that match. Others are dropped.
	Lookup func(outbox.LookupQuery) Statement
	// Count selects topic, count, highest position and the first message's queued_at, in the order asked for.
	Count func(outbox.CountQuery) Statement
	// Ack deletes messages.
	Ack func(outbox.AckRequest) Statement
	// Shelve and Requeue run in one transaction. The last statement affects one row for each move.
	Shelve  func(outbox.ShelveRequest) []Statement
	Requeue func(outbox.SlotsRequest) []Statement
	// LockSlots stands in for Requeue where an INSERT from a SELECT would make writers wait. It locks
	// the slots, and selects each one's shelf_id and its size in bytes.
	LockSlots func(outbox.SlotsRequest) Statement
	// Discard deletes from the shelf.
	Discard func(outbox.SlotsRequest) Statement
	// MaxMoves, if set, is the most messages that Shelve, Requeue and Discard are given at a time.
	MaxMoves int
	// Parking has the consumers' reads of the shelf.
	Parking Parking

	// An inbox entry's pending message is deleted by Ack, before the effect, unless one of the next two is set.
	//
	// RecordAndTake records the entry and deletes the message in one statement. That affects one row if
	// it has done both. Otherwise it affects none, or fails with an error that WasRecorded knows.
	RecordAndTake func(outbox.InboxEntry) Statement
	WasRecorded   func(error) bool
	// TakeLast deletes the message after the effect, and selects how many it has deleted. It is for a
	// database in which a deleted row makes reads of the head wait until its transaction ends.
	TakeLast func(outbox.Pending) Statement
	// BeforeEffect and AfterEffect, unless empty, run around the inbox's effect. The second fails if
	// the transaction has ended meanwhile, where a COMMIT would then succeed with nothing to commit.
	BeforeEffect, AfterEffect string
	// ExpireInbox takes a time and a limit, and deletes entries that expire by then. It waits for no
	// handler's transaction, if the database can help it.
	ExpireInbox string
}
