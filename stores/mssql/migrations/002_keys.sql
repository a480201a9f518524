-- The shelf comes first, so that the queue's writers don't wait while it is indexed.
-- Only the messages that consumers have parked have a chain or a fingerprint. Their indexes can be
-- filtered, since nothing but the store writes to the shelf. A filter needs QUOTED_IDENTIFIER, which sqlcmd has off.
EXEC (N'SET XACT_ABORT ON SET LOCK_TIMEOUT 750
ALTER TABLE {shelf} ADD chain nvarchar(32) {exact} NULL, fingerprint nvarchar(32) {exact} NULL');

EXEC (N'SET XACT_ABORT ON SET QUOTED_IDENTIFIER ON
CREATE INDEX [{prefix}shelf_by_chain] ON {shelf} (chain, shelf_id) WHERE chain IS NOT NULL
CREATE UNIQUE INDEX [{prefix}shelf_by_fingerprint] ON {shelf} (fingerprint) WHERE fingerprint IS NOT NULL
CREATE INDEX [{prefix}shelf_by_owner] ON {shelf} (subscription, state, due, shelf_id)');

-- This has the messages without a deliver_at by key, and then the others, soonest first. It is not
-- filtered, which would fail every INSERT from a session or a procedure with QUOTED_IDENTIFIER off.
-- Only Enterprise (3) and Azure (5 and 8) can build an index while writers go on.
-- Writers queue behind a wait for the table's lock, so that is short, and the store tries again.
DECLARE @create nvarchar(max) = N'SET XACT_ABORT ON SET LOCK_TIMEOUT 750
CREATE INDEX [{prefix}messages_by_time] ON {messages} (topic, topic_spaces, deliver_at, message_key, position) WITH (ALLOW_PAGE_LOCKS = OFF'
    + CASE WHEN SERVERPROPERTY('Babelfish') IS NULL AND CAST(SERVERPROPERTY('EngineEdition') AS int) IN (3, 5, 8) THEN N', ONLINE = ON)' ELSE N')' END
    + N' INSERT INTO {migrations} (version) VALUES (2)'
EXEC (@create);
