// Package outbox defines a [Message] and the contracts that carry it: a [Writer] adds it inside an
// application's transaction, a [Store] keeps it, and a [Publisher] hands it to its destination.
// A consumer takes it from a [Source], and an [Inbox] makes its effects happen once.
//
// Applications need little more than Message. The rest is for those who write a store or a
// transport, and is checked by the suites in the conformance module.
//
// Every method of every contract is safe for concurrent use and returns promptly once its context
// ends. A store compares strings as bytes, and keeps times to the millisecond or better. Those run
// from 1970 to 9999, and only the zero time means none.
package outbox

import (
	// With this, `go get` of a store or a transport also records the checksum of what the sweeper imports.
	_ "golang.org/x/sync/semaphore"
)
