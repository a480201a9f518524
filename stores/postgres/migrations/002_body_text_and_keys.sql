-- This admits a hand-written INSERT: it moves body_text into body, and keeps the row within the
-- limits of a message. Add validates its own rows, and skips it. Unlike the function of a CHECK,
-- a trigger's needs no grant to the roles that write.
CREATE OR REPLACE FUNCTION {admit}() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE fault text;
BEGIN
    IF NEW.body_text IS NOT NULL THEN
        IF octet_length(NEW.body) > 0 THEN
            RAISE check_violation USING MESSAGE = 'outbox message: give body or body_text, but not both';
        END IF;
        NEW.body := convert_to(NEW.body_text, 'UTF8');
        -- A client that names no encoding is assumed to use the database's, though many send UTF-8
        -- all the same. If the conversion has changed any bytes, it may thus have garbled them.
        IF pg_client_encoding() <> 'UTF8' AND getdatabaseencoding() <> 'UTF8' THEN
            IF NEW.body <> convert_to(NEW.body_text, getdatabaseencoding()) THEN
                RAISE check_violation USING MESSAGE = 'outbox message: in this database, body_text beyond ASCII needs client_encoding UTF8';
            END IF;
        END IF;
        NEW.body_text := NULL;
    END IF;
    fault := CASE
        WHEN NEW.lane <> 0 THEN 'lane must be 0'
        WHEN octet_length(NEW.topic) NOT BETWEEN 1 AND 255 THEN 'topic must be 1 to 255 bytes'
        WHEN octet_length(NEW.id) NOT BETWEEN 1 AND 255 THEN 'id must be 1 to 255 bytes'
        WHEN greatest(octet_length(NEW.message_key), octet_length(NEW.type), octet_length(NEW.content_type)) > 255
            THEN 'message_key, type and content_type must be at most 255 bytes'
        WHEN least(NEW.created_at, NEW.queued_at, NEW.deliver_at) < '1970-01-01Z'
            OR greatest(NEW.created_at, NEW.queued_at, NEW.deliver_at) >= '10000-01-01Z' THEN 'times must be from 1970 to 9999'
        WHEN json_typeof(NEW.headers) <> 'object' OR octet_length(NEW.headers::text) > 262144
            THEN 'headers must be a JSON object of at most 256 KiB'
        WHEN octet_length(NEW.body) > 16777216 THEN 'body must be at most 16 MiB'
    END;
    IF fault IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = 'outbox message: ' || fault;
    END IF;
    RETURN NEW;
END $$;

REVOKE ALL ON FUNCTION {admit} FROM PUBLIC;

DO $$
DECLARE who regrole;
BEGIN
    {revoke_public};

    -- A sweeper reads the sequence, to notice if it has been set back.
    FOR who IN
        SELECT grantee FROM pg_class c, aclexplode(c.relacl) granted
        WHERE c.oid = '{messages}'::regclass AND privilege_type = 'DELETE' AND grantee <> 0
    LOOP
        EXECUTE format('GRANT SELECT ON SEQUENCE {positions} TO %s', who);
    END LOOP;
END $$;

-- Writers wait from the lock to the commit, so nothing below may take longer with a large queue or shelf.
DO $$
DECLARE missing record;
BEGIN
    {refuse_large_tables};

    -- This holds up no writer, and makes autovacuum give way, which takes longer than we wait for the shelf below.
    SET LOCAL lock_timeout = '30s';
    LOCK TABLE {shelf} IN SHARE UPDATE EXCLUSIVE MODE;

    {lock_messages_and_shelf};

    -- A table may have grown while we waited for the locks.
    {refuse_large_tables};

    -- Only the messages that consumers have parked have a chain or a fingerprint.
    IF {shelf_lacks_columns} THEN
        {add_shelf_columns};
    END IF;

    FOR missing IN {missing_indexes}
    LOOP
        IF missing.invalid THEN
            EXECUTE 'DROP INDEX ' || missing.name;
        END IF;
        EXECUTE 'CREATE ' || missing.kind || ' ' || missing.definition;
    END LOOP;

    -- With the trigger disabled, the new check refuses a row that would be sent without its text.
    ALTER TABLE {messages}
        ADD COLUMN body_text text,
        ADD CONSTRAINT body_text_needs_its_trigger CHECK (body_text IS NULL) NOT VALID,
        DROP CONSTRAINT within_limits;
    CREATE TRIGGER admit BEFORE INSERT OR UPDATE ON {messages} FOR EACH ROW WHEN (NOT NEW.validated) EXECUTE FUNCTION {admit}();
    ALTER TABLE {messages} ENABLE ALWAYS TRIGGER admit; -- whatever the session_replication_role
    DROP FUNCTION {within_limits};

    -- This is in the block so that a tool that goes on after an error can't record the version without it.
    INSERT INTO {migrations} (version) VALUES (2);
END $$;
