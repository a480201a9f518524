package mssql

import (
	"context"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

func inspect(ctx context.Context, ask sqlstore.Ask) ([]sqlstore.Hazard, error) {
	hazards, err := ask.Hazards(ctx, sqlstore.NewStatement(selectFiltered), outbox.RiskHidden|outbox.RiskHiddenRecords)
	if err != nil {
		return nil, err
	}
	var one int
	behind, err := ask(ctx, sqlstore.NewStatement(selectRecorded), &one)
	if !behind && err == nil {
		if behind, err = ask(ctx, sqlstore.NewStatement(selectBehind), &one); behind {
			_, _ = ask(ctx, sqlstore.NewStatement(recordBehind)) // if this fails, the hazard stands, and the next inspection tries again
		}
	}
	if behind {
		hazards = append(hazards, sqlstore.Hazard{
			Reason: "the identity of positions is behind the pending messages, or has been, so new ones would overtake them",
			Risks:  outbox.RiskOrder, Mend: []string{reseed},
		})
	}
	return hazards, err
}

// behindRecord names the record that says that the identity has been behind. Writers push the identity
// past the older messages sooner or later, after which only this record shows that they have been
// overtaken. Its value is the time at which the newest of those older messages was queued.
const behindRecord = `0x706f736974696f6e732d626568696e64` // "positions-behind"

const selectRecorded = `IF HAS_PERMS_BY_NAME(N'{records}', N'OBJECT', N'SELECT') = 1
EXEC (N'SELECT 1 FROM {records} WHERE name = ` + behindRecord + `')`

// recordBehind reads the highest position before the identity, for the reason that selectBehind does.
const recordBehind = `IF HAS_PERMS_BY_NAME(N'{records}', N'OBJECT', N'INSERT') = 1 EXEC (N'
DECLARE @highest bigint, @drawn bigint;
SELECT @highest = max(position) FROM {messages} WITH (READCOMMITTEDLOCK, READPAST);
SET @drawn = IDENT_CURRENT(N''{messages}'');
INSERT INTO {records} (name, version, value)
SELECT TOP (1) ` + behindRecord + `, 1, CAST(CAST(queued_at AS varchar(40)) AS varbinary(40))
FROM {messages} WITH (READCOMMITTEDLOCK, READPAST) WHERE position > @drawn AND position <= @highest ORDER BY queued_at DESC')`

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
SELECT 1 WHERE @highest > IDENT_CURRENT(N''{messages}'')')`

const backwards = "ORDER BY topic DESC, topic_spaces DESC, lane DESC, position DESC"

// reseed raises the identity to the highest pending position. The messages that were added while it was
// behind are those that are newer than all that were ahead of it. They go to the back.
// Writers queue behind a wait for the table's lock, so that is short, and the store tries again.
// It has no semicolons, since it must be one batch.
const reseed = `SET LOCK_TIMEOUT 750
DECLARE @drawn bigint, @highest bigint, @newest_ahead datetimeoffset(3)
SELECT @highest = max(position) FROM {messages} WITH (TABLOCKX, HOLDLOCK)
SET @drawn = IDENT_CURRENT(N'{messages}')
SELECT @newest_ahead = CAST(CAST(value AS varchar(40)) AS datetimeoffset(3)) FROM {records} WHERE name = ` + behindRecord + `
IF @newest_ahead IS NULL SELECT @newest_ahead = max(queued_at) FROM {messages} WHERE position > @drawn
IF @highest > @drawn EXEC (N'DBCC CHECKIDENT (N''{messages}'', RESEED) WITH NO_INFOMSGS')
INSERT INTO {messages} (` + storedColumns + `)
SELECT ` + storedColumns + ` FROM {messages} WHERE position <= @highest AND queued_at > @newest_ahead ORDER BY position
DELETE FROM {messages} WHERE position <= @highest AND queued_at > @newest_ahead
DELETE FROM {records} WHERE name = ` + behindRecord

const storedColumns = "topic, topic_spaces, lane, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body"
