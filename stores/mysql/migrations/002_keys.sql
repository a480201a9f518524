-- MySQL has no ADD INDEX IF NOT EXISTS, and each step must be safe to repeat.

-- by_time has the messages without a deliver_at by key, and then the others, soonest first.
-- by_key has all of a key's messages together.
SET @outfuse_index_queue = IF(
    EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = {schema} AND table_name = '{prefix}messages' AND index_name = 'by_time'),
    'DO 0',
    'ALTER TABLE {messages} ADD INDEX by_time (topic, deliver_at, message_key, position), ADD INDEX by_key (topic, message_key, position), ALGORITHM = INPLACE, LOCK = NONE');

-- Only the messages that consumers have parked have a chain or a fingerprint. The columns have a
-- statement of their own, since together with an index they would make the server copy the table.
SET @outfuse_widen_shelf = IF(
    EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = {schema} AND table_name = '{prefix}shelf' AND column_name = 'chain'),
    'DO 0',
    'ALTER TABLE {shelf} ADD COLUMN chain VARBINARY(32), ADD COLUMN fingerprint VARBINARY(32)');

SET @outfuse_index_shelf = IF(
    EXISTS (SELECT 1 FROM information_schema.statistics WHERE table_schema = {schema} AND table_name = '{prefix}shelf' AND index_name = 'by_chain'),
    'DO 0',
    'ALTER TABLE {shelf} ADD INDEX by_chain (chain, shelf_id), ADD UNIQUE INDEX by_fingerprint (fingerprint), ADD INDEX by_owner (subscription, state, due, shelf_id), ALGORITHM = INPLACE, LOCK = NONE');

-- Writers go on during a build, but it locks its table for a moment at its start and its end.
-- While it waits for that behind a long transaction, every writer waits behind it. So it gives up soon.
SET @outfuse_lock_wait = @@SESSION.lock_wait_timeout, SESSION lock_wait_timeout = 2;

PREPARE outfuse_step FROM @outfuse_index_queue;

EXECUTE outfuse_step;

PREPARE outfuse_step FROM @outfuse_widen_shelf;

EXECUTE outfuse_step;

PREPARE outfuse_step FROM @outfuse_index_shelf;

EXECUTE outfuse_step;

{restore_lock_wait};

DEALLOCATE PREPARE outfuse_step;

INSERT IGNORE INTO {migrations} (version) VALUES (2);
