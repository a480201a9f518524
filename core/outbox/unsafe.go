package outbox

import "errors"

// Risk is a set of the things that can go wrong in an unsafe database.
type Risk uint

const (
	// RiskOrder means that a key's pending messages could be sent out of order.
	RiskOrder Risk = 1 << iota
	// RiskHidden means that rows could be hidden from this connection's role, so that a read finds too little.
	RiskHidden
	// RiskHiddenRecords comes with RiskHidden if those rows include the [Records], and thus the breakers.
	RiskHiddenRecords
	// RiskData means that a message could be lost, exposed, or sent without having been committed.
	RiskData
)

// UnsafeError is the [ErrSchema] of a database whose schema is usable, but which is set up in an unsafe way.
// A sweeper refuses every such database. Others may go on if the risks don't concern them.
type UnsafeError struct {
	Risks Risk
	// Reason says what is wrong, and what to do about it.
	Reason string
}

func (e *UnsafeError) Error() string { return ErrSchema.Error() + ": " + e.Reason }

// Unwrap returns [ErrSchema].
func (*UnsafeError) Unwrap() error { return ErrSchema }

// RisksOnly reports whether err is an [UnsafeError] with no risk beyond the accepted ones.
func RisksOnly(err error, accepted Risk) bool {
	unsafe, ok := errors.AsType[*UnsafeError](err)
	return ok && unsafe.Risks&^accepted == 0
}
