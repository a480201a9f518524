package postgres

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// inspect looks at row security first, since the later checks and their mends must see every row.
func inspect(ctx context.Context, ask sqlstore.Ask) (*sqlstore.Hazard, error) {
	var (
		hidden, unlogged, exposed, settings string
		disordered, readable                bool
	)
	if _, err := ask(ctx, sqlstore.NewStatement(selectSetUp), &hidden, &unlogged, &exposed, &settings, &disordered, &readable); err != nil {
		return nil, err
	}
	switch {
	case hidden != "":
		return &sqlstore.Hazard{OnlyThisRole: true, Reason: "row security hides " + hidden +
			": give that role BYPASSRLS or a policy FOR ALL USING (true) with none that restricts it, or disable row security on the table"}, nil
	case unlogged != "":
		// Migrate leaves this to the operator, since writers wait while the table is rewritten.
		return &sqlstore.Hazard{Reason: fmt.Sprintf("%s is unlogged, so a crash would empty it: run ALTER TABLE %[1]s SET LOGGED", unlogged)}, nil
	case exposed != "":
		return &sqlstore.Hazard{
			Reason: "the role " + exposed + ", which Supabase gives to the public, has rights to the outbox's tables",
			Mend:   []string{fmt.Sprintf(revokeAll, exposed)},
		}, nil
	case settings != "":
		hazard := &sqlstore.Hazard{Reason: "the sequence of positions " + settings + ", so a key's messages could be reordered", Mend: []string{mendSequence}}
		if disordered {
			hazard.Mend = []string{reservePositions, sortByTime}
		}
		return hazard, nil
	case readable:
		return ask.Hazard(ctx, sqlstore.NewStatement(selectBehind), mendSequence)
	default:
		return nil, nil
	}
}

// selectSetUp reads only the catalog, which any role may. It works before the tables exist.
const selectSetUp = `
WITH tables AS (
    SELECT oid, relpersistence, relrowsecurity, relacl FROM pg_class WHERE oid = ANY (ARRAY[
        to_regclass('{messages}'), to_regclass('{shelf}'), to_regclass('{records}'), to_regclass('{inbox}'),
        to_regclass('{epoch}'), to_regclass('{migrations}')])
), sequence AS (
    SELECT s.*, relpersistence FROM pg_sequence s JOIN pg_class c ON c.oid = seqrelid WHERE seqrelid = to_regclass('{positions}')
)
SELECT coalesce((` + selectHidden + `), ''),
    coalesce((SELECT oid::regclass::text FROM tables WHERE relpersistence = 'u' AND oid <> to_regclass('{epoch}') LIMIT 1), ''),
    coalesce((` + selectExposed + `), ''),
    coalesce((SELECT CASE
        WHEN seqcache > 1 THEN 'has CACHE ' || seqcache
        WHEN seqincrement < 0 THEN 'counts down'
        WHEN seqmin < 1 THEN 'has a MINVALUE below 1'
        WHEN seqcycle THEN 'has CYCLE'
        WHEN relpersistence = 'u' THEN 'is unlogged'
    END FROM sequence), ''),
    EXISTS (SELECT FROM sequence WHERE ` + outOfOrder + `),
    coalesce(has_table_privilege(to_regclass('{messages}'), 'SELECT') AND has_table_privilege(to_regclass('{positions}'), 'SELECT'), false)`

// outOfOrder picks a sequence whose positions say nothing about the order in which they were drawn.
const outOfOrder = `(seqcache > 1 OR seqincrement < 0 OR seqmin < 1)`

// selectHidden finds a command that this role may run, but not on every row. Only the policy
// USING (true) is sure to pass them all. A command that the role may not run fails by itself.
const selectHidden = `
SELECT format('rows of %s from %s by the role %I', t.oid::regclass, command, current_user)
FROM tables t, (VALUES ('SELECT', 'r'), ('UPDATE', 'w'), ('DELETE', 'd')) commands (command, letter)
WHERE row_security_active(t.oid) AND has_table_privilege(t.oid, command) AND (
    SELECT bool_or(polpermissive AND passes_all) AND bool_and(polpermissive OR passes_all)
    FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') policy (passes_all)
    WHERE polrelid = t.oid AND polcmd::text IN ('*', letter) AND polqual IS NOT NULL
        AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
) IS NOT TRUE LIMIT 1`

// selectExposed finds the rights that the migration to version 2 takes away. They come back when a
// dump is restored under the same default privileges, or with a GRANT ON ALL TABLES.
const selectExposed = `
SELECT rolname::text FROM tables t, aclexplode(t.relacl) granted JOIN pg_roles r ON r.oid = grantee
WHERE rolname IN ('anon', 'authenticated') AND NOT relrowsecurity
    AND NOT (t.oid = to_regclass('{messages}') AND privilege_type = 'INSERT') LIMIT 1`

// revokeAll takes one of those two roles.
const revokeAll = `REVOKE ALL ON {messages}, {shelf}, {records}, {inbox}, {epoch}, {migrations}, {positions} FROM %[1]s;
REVOKE ALL ON FUNCTION {admit} FROM %[1]s`

// lastDrawn is the position after which the sequence goes on.
const lastDrawn = `(SELECT CASE WHEN is_called THEN last_value ELSE last_value - 1 END FROM {positions})`

// selectBehind hops backwards along the index, from each topic's last message to the next topic's.
const selectBehind = `
WITH RECURSIVE last (topic, position) AS (
    (SELECT topic, position FROM {messages} ORDER BY topic DESC, lane DESC, position DESC LIMIT 1)
    UNION ALL
    SELECT m.* FROM last, LATERAL (
        SELECT topic, position FROM {messages} WHERE topic < last.topic ORDER BY topic DESC, lane DESC, position DESC LIMIT 1
    ) m
)
SELECT 'the sequence of positions is behind the pending messages, so new ones would overtake them'
FROM last WHERE position > ` + lastDrawn + ` LIMIT 1`

// makeLogged does nothing before PostgreSQL 15, which has no unlogged sequences.
const makeLogged = `IF (SELECT relpersistence FROM pg_class WHERE oid = '{positions}'::regclass) = 'u' THEN
        EXECUTE 'ALTER SEQUENCE {positions} SET LOGGED';
    END IF`

// mendSequence restarts the sequence above every pending message. Those that were added while it was
// behind are the ones that it has passed, yet that are newer than all those ahead of it. They go to the back.
const mendSequence = `DO $$
DECLARE drawn bigint; highest bigint; newest_ahead timestamptz;
BEGIN
    {lock_messages};
    drawn := ` + lastDrawn + `;
    SELECT max(position), max(queued_at) INTO highest, newest_ahead FROM {messages} WHERE position > drawn;
    ` + makeLogged + `;
    EXECUTE format('ALTER SEQUENCE {positions} NO CYCLE NO MAXVALUE RESTART %s', greatest(drawn, highest) + 1);
    WITH late AS (DELETE FROM {messages} WHERE position <= drawn AND queued_at > newest_ahead RETURNING *)
    INSERT INTO {messages} OVERRIDING USER VALUE SELECT * FROM late ORDER BY position;
END $$`

// reservePositions is the first step for a sequence that is outOfOrder. It
// restarts the sequence so high that every pending message fits into the gap below its new START.
// Writers can then go on. MINVALUE 0 keeps sweepers refusing until sortByTime has finished.
const reservePositions = `DO $$
DECLARE first_new bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = '{positions}'::regclass AND ` + outOfOrder + `) THEN
        RETURN; -- another process has mended it
    END IF;
    {lock_messages};
    SELECT greatest(max(position), ` + lastDrawn + `, 0) + count(*) + 1 INTO first_new FROM {messages};
    ` + makeLogged + `;
    EXECUTE format('ALTER SEQUENCE {positions} CACHE 1 INCREMENT 1 NO CYCLE MINVALUE 0 NO MAXVALUE START %1$s RESTART %1$s', first_new);
END $$`

// sortByTime moves the messages of each key that is out of order into that gap, in the order in
// which they were added. It takes the lock only at its end, however many it moves.
const sortByTime = `DO $$
DECLARE first_new bigint := (SELECT seqstart FROM pg_sequence WHERE seqrelid = '{positions}'::regclass AND seqmin = 0);
BEGIN
    IF first_new IS NULL THEN
        RETURN; -- another process has mended it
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

    {lock_messages};
    ALTER SEQUENCE {positions} MINVALUE 1;
END $$`
