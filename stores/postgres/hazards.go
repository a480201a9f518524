package postgres

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// setUp is what the catalog says about the tables and the sequence. Each text is empty if all is well.
type setUp struct {
	hidden, unlogged, exposed, sequenceFault string
	recordsHidden                            bool
	// canCompare is set if this role can read the sequence and the messages, and positions are drawn in order.
	canCompare                    bool
	canReadRecords, canAddRecords bool
}

func inspect(ctx context.Context, ask sqlstore.Ask) ([]sqlstore.Hazard, error) {
	var s setUp
	if _, err := ask(ctx, sqlstore.NewStatement(selectSetUp), &s.hidden, &s.recordsHidden, &s.unlogged, &s.exposed, &s.sequenceFault,
		&s.canCompare, &s.canReadRecords, &s.canAddRecords); err != nil {
		return nil, err
	}
	var hazards []sqlstore.Hazard
	if s.hidden != "" {
		risks := outbox.RiskHidden
		if s.recordsHidden {
			risks |= outbox.RiskHiddenRecords
		}
		hazards = append(hazards, sqlstore.Hazard{Risks: risks, Reason: s.hidden})
	}
	if s.unlogged != "" {
		// Migrate leaves this to the operator, since writers wait while the table is rewritten.
		hazards = append(hazards, sqlstore.Hazard{
			Risks:  outbox.RiskData,
			Reason: fmt.Sprintf("%s is unlogged, so a crash would empty it: run ALTER TABLE %[1]s SET LOGGED", s.unlogged),
		})
	}
	if s.exposed != "" {
		hazards = append(hazards, sqlstore.Hazard{
			Risks: outbox.RiskData, Mend: []string{"DO $$ BEGIN {revoke_public}; END $$"},
			Reason: "the role " + s.exposed + ", which Supabase gives to the public, has rights to the outbox's tables",
		})
	}
	sequence, err := inspectSequence(ctx, ask, s)
	return append(hazards, sequence...), err
}

// selectSetUp reads only the catalog, which any role may. It works before the tables exist.
const selectSetUp = `
WITH tables AS (
    SELECT oid, relpersistence, relacl FROM pg_class WHERE oid = ANY (ARRAY[
        to_regclass('{messages}'), to_regclass('{shelf}'), to_regclass('{records}'), to_regclass('{inbox}'),
        to_regclass('{epoch}'), to_regclass('{migrations}')])
), sequence AS (
    SELECT s.*, relpersistence FROM pg_sequence s JOIN pg_class c ON c.oid = seqrelid WHERE seqrelid = to_regclass('{positions}')
), hidden AS (` + selectHidden + `
)
SELECT coalesce((SELECT reason FROM hidden LIMIT 1), ''), EXISTS (SELECT FROM hidden WHERE oid = to_regclass('{records}')),
    coalesce((SELECT oid::regclass::text FROM tables WHERE relpersistence = 'u' AND oid <> to_regclass('{epoch}') LIMIT 1), ''),
    coalesce((` + selectExposed + `), ''),
    coalesce((SELECT CASE
        WHEN seqcache > 1 THEN 'has CACHE ' || seqcache
        WHEN seqincrement < 0 THEN 'counts down'
        WHEN seqmin < 1 THEN 'has a MINVALUE below 1'
        WHEN seqcycle THEN 'has CYCLE'
        WHEN relpersistence = 'u' THEN 'is unlogged'
    END FROM sequence), ''),
    coalesce(has_table_privilege(to_regclass('{messages}'), 'SELECT') AND has_table_privilege(to_regclass('{positions}'), 'SELECT')
        AND NOT EXISTS (SELECT FROM sequence WHERE ` + drawsOutOfOrder + `), false),
    coalesce(has_table_privilege(to_regclass('{records}'), 'SELECT'), false),
    coalesce(has_table_privilege(to_regclass('{records}'), 'INSERT') AND NOT pg_is_in_recovery(), false)`

// selectHidden finds a command that this role may run, but not on every row. Only the policy
// USING (true) is sure to pass them all. A command that the role may not run fails by itself.
const selectHidden = `
SELECT t.oid, format('row security hides rows of %s from %s by the role %3$I: give that role BYPASSRLS, '
    'or a policy FOR ALL TO %3$I USING (true) with none that restricts it', t.oid::regclass, command, current_user) AS reason
FROM tables t, (VALUES ('SELECT', 'r'), ('UPDATE', 'w'), ('DELETE', 'd')) commands (command, letter)
WHERE row_security_active(t.oid) AND has_table_privilege(t.oid, command) AND (
    SELECT bool_or(polpermissive AND passes_all) AND bool_and(polpermissive OR passes_all)
    FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') policy (passes_all)
    WHERE polrelid = t.oid AND polcmd::text IN ('*', letter) AND polqual IS NOT NULL
        AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
) IS NOT TRUE`

// selectExposed finds the rights that the migration to version 2 takes away. They come back when a
// dump is restored under the same default privileges, or with a GRANT ON ALL TABLES. Row security is no
// excuse, since a policy that names no role, though meant for the relay, applies to these two as well.
const selectExposed = `
SELECT rolname::text FROM tables t, aclexplode(t.relacl) granted JOIN pg_roles r ON r.oid = grantee
WHERE rolname IN ('anon', 'authenticated') AND NOT (t.oid = to_regclass('{messages}') AND privilege_type = 'INSERT') LIMIT 1`

// revokePublic is PL/pgSQL, which the migration and the mend share.
const revokePublic = `-- On Supabase, anon and authenticated are anyone on the internet, and default privileges give
    -- them each new table. They lose all of that, except an INSERT on the messages that was meant:
    -- either it didn't come with UPDATE and DELETE, or a policy was written to let the role add.
    DECLARE revocation text;
    BEGIN
        FOR revocation IN
            SELECT format('REVOKE %s ON %s FROM %I', privilege_type, c.oid::regclass, rolname)
            FROM pg_class c, aclexplode(c.relacl) granted JOIN pg_roles r ON r.oid = grantee
            WHERE rolname IN ('anon', 'authenticated')
                AND c.oid = ANY (ARRAY['{messages}', '{shelf}', '{records}', '{inbox}', '{epoch}', '{migrations}', '{positions}']::regclass[])
                AND NOT (c.oid = '{messages}'::regclass AND privilege_type = 'INSERT' AND (
                    NOT (has_table_privilege(r.oid, c.oid, 'UPDATE') AND has_table_privilege(r.oid, c.oid, 'DELETE'))
                    OR relrowsecurity AND EXISTS (
                        SELECT FROM pg_policy WHERE polrelid = c.oid AND polpermissive
                            AND (polcmd IN ('a', '*') AND r.oid = ANY (polroles) OR polcmd = 'a' AND 0 = ANY (polroles)))))
            UNION ALL
            SELECT format('REVOKE ALL ON FUNCTION {admit} FROM %I', rolname) FROM pg_roles WHERE rolname IN ('anon', 'authenticated')
        LOOP
            EXECUTE revocation;
        END LOOP;
    END`
