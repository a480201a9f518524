-- Times are UTC, as text. The checks keep a hand-written INSERT within the limits of a message.
CREATE TABLE {messages} (
    position     INTEGER PRIMARY KEY AUTOINCREMENT,
    lane         INTEGER NOT NULL DEFAULT 0 CHECK (lane = 0),
    topic        TEXT NOT NULL,
    message_key  TEXT,
    id           TEXT NOT NULL DEFAULT (lower(hex(randomblob(16)))),
    type         TEXT,
    content_type TEXT,
    created_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    queued_at    TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    deliver_at   TEXT,
    headers      TEXT,
    body         BLOB NOT NULL DEFAULT x'',
    CONSTRAINT topic_is_text_of_1_to_255_bytes CHECK (typeof(topic) = 'text' AND length(CAST(topic AS BLOB)) BETWEEN 1 AND 255),
    CONSTRAINT id_is_1_to_255_bytes CHECK (length(CAST(id AS BLOB)) BETWEEN 1 AND 255),
    CONSTRAINT key_is_at_most_255_bytes CHECK (length(CAST(message_key AS BLOB)) <= 255),
    CONSTRAINT types_are_at_most_255_bytes CHECK (length(CAST(type AS BLOB)) <= 255 AND length(CAST(content_type AS BLOB)) <= 255),
    CONSTRAINT created_at_is_a_time CHECK (coalesce(julianday(created_at), 0) >= 2440587.5),
    CONSTRAINT queued_at_is_left_alone CHECK (queued_at IS strftime('%Y-%m-%dT%H:%M:%fZ', julianday(queued_at))),
    CONSTRAINT deliver_at_is_a_time CHECK (deliver_at IS NULL OR coalesce(julianday(deliver_at), 0) >= 2440587.5),
    CONSTRAINT headers_are_a_json_object CHECK (headers IS NULL OR json_valid(headers) AND json_type(headers) = 'object' AND length(headers) <= 262144),
    CONSTRAINT body_is_at_most_16_mib CHECK (length(CAST(body AS BLOB)) <= 16777216)
);

CREATE INDEX "{prefix}messages_by_topic" ON {messages} (topic, lane);

CREATE TABLE {shelf} (
    shelf_id     TEXT NOT NULL PRIMARY KEY,
    version      INTEGER NOT NULL DEFAULT 1,
    subscription TEXT NOT NULL,
    state        TEXT NOT NULL,
    shelved_at   TEXT NOT NULL,
    due          TEXT,
    attempts     INTEGER NOT NULL,
    reason       TEXT NOT NULL,
    last_error   TEXT NOT NULL,
    topic        TEXT NOT NULL,
    message_key  TEXT NOT NULL,
    id           TEXT NOT NULL,
    type         TEXT NOT NULL,
    content_type TEXT NOT NULL,
    created_at   TEXT NOT NULL,
    deliver_at   TEXT,
    headers      TEXT,
    body         BLOB NOT NULL
);

CREATE INDEX "{prefix}shelf_by_state" ON {shelf} (state, shelf_id);

CREATE INDEX "{prefix}shelf_by_due" ON {shelf} (state, due, shelf_id) WHERE due IS NOT NULL;

CREATE TABLE {records} (
    name    TEXT NOT NULL PRIMARY KEY,
    version INTEGER NOT NULL,
    value   BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE {inbox} (
    subscription TEXT NOT NULL,
    id           TEXT NOT NULL,
    expires      TEXT NOT NULL,
    PRIMARY KEY (subscription, id)
) WITHOUT ROWID;

CREATE INDEX "{prefix}inbox_by_expiry" ON {inbox} (expires);

INSERT INTO {migrations} (version) VALUES (1);
