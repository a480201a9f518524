-- This keeps a hand-written INSERT within the limits of a message. It is a function, which Add
-- skips, because the server parses a CHECK for each statement at more than the cost of the INSERT.
CREATE OR REPLACE FUNCTION {within_limits}(m record) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE fault text := CASE
    WHEN m.lane <> 0 THEN 'lane must be 0'
    WHEN octet_length(m.topic) NOT BETWEEN 1 AND 255 THEN 'topic must be 1 to 255 bytes'
    WHEN octet_length(m.id) NOT BETWEEN 1 AND 255 THEN 'id must be 1 to 255 bytes'
    WHEN greatest(octet_length(m.message_key), octet_length(m.type), octet_length(m.content_type)) > 255
        THEN 'message_key, type and content_type must be at most 255 bytes'
    WHEN least(m.created_at, m.queued_at, m.deliver_at) < '1970-01-01Z' OR greatest(m.created_at, m.queued_at, m.deliver_at) >= '10000-01-01Z'
        THEN 'times must be from 1970 to 9999'
    WHEN json_typeof(m.headers) <> 'object' OR octet_length(m.headers::text) > 262144 THEN 'headers must be a JSON object of at most 256 KiB'
    WHEN octet_length(m.body) > 16777216 THEN 'body must be at most 16 MiB'
END; BEGIN IF fault IS NULL THEN RETURN true; END IF; RAISE check_violation USING MESSAGE = 'outbox message: ' || fault; END $$;

GRANT EXECUTE ON FUNCTION {within_limits} TO PUBLIC;

-- Order depends on CACHE 1: with more, sessions would draw positions out of turn.
-- Vacuum leaves the file at its size, as shrinking it would lock writers out and make plans go bad.
CREATE TABLE {messages} (
    position     bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME {positions} CACHE 1),
    created_at   timestamptz NOT NULL DEFAULT statement_timestamp(),
    queued_at    timestamptz NOT NULL DEFAULT statement_timestamp(),
    deliver_at   timestamptz,
    lane         smallint NOT NULL DEFAULT 0,
    validated    boolean NOT NULL DEFAULT false, -- by Add
    topic        text COLLATE "C" NOT NULL,
    message_key  text COLLATE "C",
    id           text COLLATE "C" NOT NULL DEFAULT gen_random_uuid()::text,
    type         text,
    content_type text,
    headers      json,
    body         bytea NOT NULL DEFAULT '',
    PRIMARY KEY (topic, lane, position),
    CONSTRAINT within_limits CHECK (validated OR {within_limits}("{prefix}messages".*))
) WITH (vacuum_truncate = false);

-- A queue that keeps up would never outgrow a page. With room, plans made for it suit a backlog too.
DO $$ BEGIN
    INSERT INTO {messages} (position, topic, body) OVERRIDING SYSTEM VALUE
    SELECT -n, 'room', repeat('x', 1800)::bytea FROM generate_series(1, 260) n; -- 65 pages
    RAISE SQLSTATE 'OF000'; -- rolls them back, so that nothing sees them or has to delete them
EXCEPTION WHEN SQLSTATE 'OF000' THEN NULL; END $$;

CREATE TABLE {shelf} (
    shelf_id     text COLLATE "C" PRIMARY KEY,
    version      bigint NOT NULL DEFAULT 1,
    subscription text COLLATE "C" NOT NULL,
    state        text COLLATE "C" NOT NULL,
    shelved_at   timestamptz NOT NULL,
    due          timestamptz,
    attempts     integer NOT NULL,
    reason       text NOT NULL,
    last_error   text NOT NULL,
    topic        text COLLATE "C" NOT NULL,
    message_key  text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    type         text NOT NULL,
    content_type text NOT NULL,
    created_at   timestamptz NOT NULL,
    deliver_at   timestamptz,
    headers      json,
    body         bytea NOT NULL
);

CREATE INDEX "{prefix}shelf_by_state" ON {shelf} (state, shelf_id);

CREATE INDEX "{prefix}shelf_by_due" ON {shelf} (state, due, shelf_id) WHERE due IS NOT NULL;

CREATE TABLE {records} (
    name    text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    value   bytea NOT NULL
);

CREATE TABLE {inbox} (
    expires      timestamptz NOT NULL,
    subscription text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    PRIMARY KEY (subscription, id)
);

CREATE INDEX "{prefix}inbox_by_expiry" ON {inbox} (expires);

-- A crash or a failover empties an unlogged table, which tells sweepers to forget their marks.
CREATE UNLOGGED TABLE {epoch} (
    one   boolean PRIMARY KEY DEFAULT true CHECK (one),
    token uuid NOT NULL DEFAULT gen_random_uuid()
);

INSERT INTO {migrations} (version) VALUES (1);
