package postgres

// lockTable is PL/pgSQL that keeps everyone else off a table until the transaction ends. Each
// migration or repair that would make writers wait must take its lock this way.
//
// It runs then as soon as it has the lock. If that gives up on another lock, both are tried again.
func lockTable(table, then string) string {
	return `DECLARE give_up timestamptz := clock_timestamp() + '30s'; wait_ms integer := 750; wanted regclass := '` + table + `';
    BEGIN
        -- This first lock holds up no writer, and makes autovacuum give way.
        SET LOCAL lock_timeout = '30s';
        LOCK TABLE ` + table + ` IN SHARE UPDATE EXCLUSIVE MODE;
        -- While we wait behind a long transaction, every writer waits behind us. So we give up
        -- soon, let the writers catch up, and try again for a little longer.
        LOOP
            PERFORM set_config('lock_timeout', wait_ms::text, true);
            BEGIN
                wanted := '` + table + `';
                LOCK TABLE ` + table + ` IN ACCESS EXCLUSIVE MODE;` + then + `
                EXIT;
            EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                IF clock_timestamp() > give_up THEN
                    RAISE lock_not_available;
                END IF;
                PERFORM pg_sleep(1.5);
                wait_ms := 2000;
            END;
        END LOOP;
    EXCEPTION WHEN lock_not_available THEN
        RAISE object_in_use USING MESSAGE = format('gave up waiting for transactions that have used %s (process ids: %s): '
            'end them, or pause the writers whose transactions last over 2 s, and migrate again', wanted, (
                SELECT string_agg(DISTINCT coalesce(pid::text, 'a prepared transaction'), ', ') FROM pg_locks
                WHERE relation = wanted AND granted AND pid IS DISTINCT FROM pg_backend_pid()
                    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())));
    END`
}

// lockShelfToo follows the queue's lock, in the order in which a sweeper that shelves takes the two.
// The queue's writers are waiting by now, so it hardly waits at all.
const lockShelfToo = `
                IF EXISTS (SELECT FROM (` + missingIndexes + `) missing_index WHERE relation = '{shelf}'::regclass) THEN
                    wanted := '{shelf}';
                    PERFORM set_config('lock_timeout', '100', true);
                    LOCK TABLE {shelf} IN ACCESS EXCLUSIVE MODE;
                END IF;`
