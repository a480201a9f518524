package mssql

import (
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// takeLast runs after the handler, since without READ_COMMITTED_SNAPSHOT every read of the head would
// wait for a handler that had deleted its message. If the handler has ended the transaction, the
// DELETE would commit by itself and lose the message, so it first checks for one.
func takeLast(p outbox.Pending) sqlstore.Statement {
	remove := deleteMessages(p.Topic, []outbox.Handle{p.Handle}, "")
	return sqlstore.NewStatement(`IF @@TRANCOUNT = 0 THROW 50000, N'The handler has ended the transaction.', 1;
`+remove.SQL+`;
SELECT @@ROWCOUNT`, remove.Args...)
}

// expireInbox passes over the entries that handlers have yet to commit. READPAST needs
// READCOMMITTEDLOCK where READ_COMMITTED_SNAPSHOT is on.
const expireInbox = `DECLARE @by datetimeoffset(3) = ?, @limit bigint = ?;
DELETE TOP (@limit) i FROM {inbox} i WITH (FORCESEEK, READCOMMITTEDLOCK, READPAST) WHERE i.expires <= @by`
