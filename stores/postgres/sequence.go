package postgres

import (
	"context"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// These records keep sweepers refusing while the sequence looks right but the pending messages are out of order.
const (
	// behindRecord is stored by whoever first sees that the sequence is behind. Writers push the sequence
	// past the older messages sooner or later, after which nothing else shows that they have been
	// overtaken. Its value is the time at which the newest of those older messages was queued.
	behindRecord = `'positions-behind'`
	// unsortedRecord lasts from mendSequence to sortByTime. Its value is the first position after the gap.
	unsortedRecord = `'positions-unsorted'`
)

func inspectSequence(ctx context.Context, ask sqlstore.Ask, s setUp) ([]sqlstore.Hazard, error) {
	// A query fails if it so much as names a table that this role can't read.
	selectRecord, selectAhead := "''", "false"
	if s.canReadRecords {
		selectRecord = `coalesce((SELECT name FROM {records} WHERE name IN (` + behindRecord + `, ` + unsortedRecord + `) LIMIT 1), '')`
	}
	if s.canCompare {
		selectAhead = anyAhead
	}
	var (
		record string
		behind bool
	)
	if _, err := ask(ctx, sqlstore.NewStatement("SELECT "+selectRecord+", "+selectAhead), &record, &behind); err != nil {
		return nil, err
	}
	if behind && record == "" && s.canAddRecords {
		_, _ = ask(ctx, sqlstore.NewStatement(recordBehind)) // if this fails, the hazard stands, and the next inspection tries again
	}

	hazard := sqlstore.Hazard{Risks: outbox.RiskOrder, Mend: []string{mendSequence, sortByTime}}
	switch {
	case s.sequenceFault != "":
		hazard.Reason = "the sequence of positions " + s.sequenceFault + ", so a key's messages could be reordered"
	case "'"+record+"'" == unsortedRecord:
		hazard.Reason, hazard.Mend = "the sequence of positions has been mended, but the pending messages have yet to be sorted", []string{sortByTime}
	case behind || record != "":
		hazard.Reason = "the sequence of positions is behind the pending messages, or has been, so new ones would overtake them"
	default:
		return nil, nil
	}
	return []sqlstore.Hazard{hazard}, nil
}

// drawsOutOfOrder picks a sequence whose positions say nothing about the order in which they were drawn.
const drawsOutOfOrder = `(seqcache > 1 OR seqincrement < 0)`

// lastDrawn is the position after which the sequence goes on.
const lastDrawn = `(SELECT CASE WHEN is_called THEN last_value ELSE last_value - 1 END FROM {positions})`

// anyAhead hops backwards along the index, from each topic's last message to the next topic's.
const anyAhead = `EXISTS (
    WITH RECURSIVE last (topic, position) AS (
        (SELECT topic, position FROM {messages} ORDER BY topic DESC, lane DESC, position DESC LIMIT 1)
        UNION ALL
        SELECT m.* FROM last, LATERAL (
            SELECT topic, position FROM {messages} WHERE topic < last.topic ORDER BY topic DESC, lane DESC, position DESC LIMIT 1
        ) m
    )
    SELECT FROM last WHERE position > ` + lastDrawn + `)`

// recordBehind looks again, so that it records nothing if Migrate has mended the sequence meanwhile.
// It writes the time as JSON does, which doesn't depend on the session's DateStyle.
const recordBehind = `
INSERT INTO {records} (name, version, value)
SELECT ` + behindRecord + `, 1, convert_to(to_json(max(queued_at)) #>> '{}', 'UTF8')
FROM {messages} WHERE position > ` + lastDrawn + ` HAVING count(*) > 0
ON CONFLICT DO NOTHING`

// mendSequence gives the sequence its proper settings, and restarts it above every pending message.
//
// If positions were drawn in order, the only messages out of place are those that were added while the
// sequence was behind. They are newer than all those that were ahead of it, and go to the back.
// Otherwise any number may have to move. It then leaves a gap into which they all fit, for
// sortByTime to fill while the writers go on.
const mendSequence = `DO $$
DECLARE drawn bigint; first_new bigint; pending bigint; unsorted boolean; newest_ahead timestamptz; recorded timestamptz;
BEGIN
    {lock_messages};
    drawn := ` + lastDrawn + `;
    SELECT greatest(max(position), drawn, 0) + 1, count(*), max(queued_at) FILTER (WHERE position > drawn),
        min(position) < 1 OR (SELECT ` + drawsOutOfOrder + ` FROM pg_sequence WHERE seqrelid = '{positions}'::regclass)
    INTO first_new, pending, newest_ahead, unsorted FROM {messages};
    DELETE FROM {records} WHERE name = ` + behindRecord + ` RETURNING convert_from(value, 'UTF8')::timestamptz INTO recorded;
    IF unsorted THEN
        first_new := first_new + pending;
        INSERT INTO {records} (name, version, value) VALUES (` + unsortedRecord + `, 1, convert_to(first_new::text, 'UTF8'))
        ON CONFLICT (name) DO UPDATE SET value = excluded.value;
    END IF;

    IF (SELECT relpersistence FROM pg_class WHERE oid = '{positions}'::regclass) = 'u' THEN
        EXECUTE 'ALTER SEQUENCE {positions} SET LOGGED'; -- which PostgreSQL can't parse before version 15
    END IF;
    EXECUTE format('ALTER SEQUENCE {positions} CACHE 1 INCREMENT 1 NO CYCLE MINVALUE 1 NO MAXVALUE START %1$s RESTART %1$s', first_new);

    IF unsorted IS NOT TRUE THEN
        -- If the sequence was set back again after the record was made, what was added since comes last.
        WITH late AS (DELETE FROM {messages} WHERE queued_at > coalesce(recorded, newest_ahead) RETURNING *)
        INSERT INTO {messages} OVERRIDING USER VALUE SELECT * FROM late ORDER BY queued_at > newest_ahead, position;
    END IF;
END $$`

// sortByTime moves the messages of each key that is out of order into that gap, in the order of the times
// at which their statements began. That is a guess: a statement that began first may have waited for a lock.
const sortByTime = `DO $$
DECLARE first_new bigint;
BEGIN
    DELETE FROM {records} WHERE name = ` + unsortedRecord + ` RETURNING convert_from(value, 'UTF8')::bigint INTO first_new;
    IF first_new IS NULL THEN
        RETURN;
    END IF;
    WITH timed AS (
        SELECT ctid AS place, topic, message_key, queued_at, position,
            position < 1 OR message_key <> '' AND position < lag(position) OVER (PARTITION BY topic, message_key ORDER BY queued_at, position) AS misplaced
        FROM {messages} WHERE position < first_new
    ), judged AS (
        SELECT place, bool_or(misplaced) OVER (PARTITION BY topic, message_key) AS moves FROM timed
    ), moved AS (
        DELETE FROM {messages} m WHERE ctid = ANY (ARRAY(SELECT place FROM judged WHERE moves)) RETURNING m AS message, queued_at, position
    ), numbered AS (
        SELECT message, first_new - row_number() OVER (ORDER BY queued_at DESC, position DESC) AS position FROM moved
    )
    INSERT INTO {messages} OVERRIDING SYSTEM VALUE
    SELECT renumbered.* FROM numbered, jsonb_populate_record(message, jsonb_build_object('position', position)) renumbered;

    DELETE FROM {epoch}; -- since a sweeper's mark may have passed the gap
END $$`
