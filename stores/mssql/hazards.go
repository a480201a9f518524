package mssql

import (
	"context"

	"github.com/outfuse/outfuse/core/sqlstore"
)

func inspect(ctx context.Context, ask sqlstore.Ask) (*sqlstore.Hazard, error) {
	if hazard, err := ask.Hazard(ctx, sqlstore.NewStatement(selectFiltered)); hazard != nil || err != nil {
		return hazard, err
	}
	return ask.Hazard(ctx, sqlstore.NewStatement(selectBehind), reseed)
}

// selectFiltered finds a security policy that filters one of our tables. Such a policy applies to
// every user, but only one with VIEW DEFINITION on it can see it here. Babelfish has no policies.
const selectFiltered = `IF SERVERPROPERTY('Babelfish') IS NULL EXEC (N'
SELECT CONCAT(N''row security can hide rows of '', OBJECT_NAME(f.target_object_id), N'': drop its filter predicate from the security policy '', p.name)
FROM sys.security_predicates f JOIN sys.security_policies p ON p.object_id = f.object_id
WHERE p.is_enabled = 1 AND f.predicate_type = 0 AND f.target_object_id IN (
    OBJECT_ID(N''{messages}''), OBJECT_ID(N''{shelf}''), OBJECT_ID(N''{records}''), OBJECT_ID(N''{inbox}''), OBJECT_ID(N''{migrations}''))')`

// selectBehind hops backwards along the index, from each topic's last message to the next topic's.
// It reads the identity last, so that messages that are added meanwhile can't seem to be ahead of it.
// The EXEC is compiled only if it runs, which needs the table and the right to read it.
const selectBehind = `IF HAS_PERMS_BY_NAME(N'{messages}', N'OBJECT', N'SELECT') = 1 EXEC (N'
DECLARE @topic nvarchar(255), @spaces smallint, @position bigint, @highest bigint;
SELECT TOP (1) @topic = topic, @spaces = topic_spaces, @position = position FROM {messages} WITH (READCOMMITTEDLOCK, READPAST) ` + backwards + `;
WHILE @position IS NOT NULL
BEGIN
    IF @highest IS NULL OR @position > @highest SET @highest = @position;
    SET @position = NULL;
    SELECT TOP (1) @spaces = topic_spaces, @position = position FROM ` + unlocked + `
    WHERE topic = @topic AND topic_spaces < @spaces ` + backwards + `;
    IF @position IS NULL SELECT TOP (1) @topic = topic, @spaces = topic_spaces, @position = position FROM ` + unlocked + `
    WHERE topic < @topic ` + backwards + `;
END
SELECT N''the identity of positions is behind the pending messages, so new ones would overtake them''
WHERE @highest > IDENT_CURRENT(N''{messages}'')')`

const backwards = "ORDER BY topic DESC, topic_spaces DESC, lane DESC, position DESC"

// reseed raises the identity to the highest pending position. The messages that were added while it was
// behind are the ones that it has passed, yet that are newer than all those ahead of it. They go to the back.
// Writers queue behind a wait for the table's lock, so that is short, and the store tries again.
// It has no semicolons, since it must be one batch.
const reseed = `SET LOCK_TIMEOUT 750
DECLARE @drawn bigint, @newest_ahead datetimeoffset(3), @any int
SELECT TOP (1) @any = 1 FROM {messages} WITH (TABLOCKX, HOLDLOCK)
SET @drawn = IDENT_CURRENT(N'{messages}')
SELECT @newest_ahead = max(queued_at) FROM {messages} WHERE position > @drawn
DBCC CHECKIDENT (N'{messages}', RESEED) WITH NO_INFOMSGS
INSERT INTO {messages} (` + storedColumns + `)
SELECT ` + storedColumns + ` FROM {messages} WHERE position <= @drawn AND queued_at > @newest_ahead ORDER BY position
DELETE FROM {messages} WHERE position <= @drawn AND queued_at > @newest_ahead`

const storedColumns = "topic, topic_spaces, lane, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body"
