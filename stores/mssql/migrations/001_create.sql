-- The checks keep a hand-written INSERT within the limits of a message.
-- The server can't measure text as UTF-8. So unless the store has checked a row, a name in it may
-- have 255 characters of printable ASCII, or 85 of any kind.
-- Comparisons ignore trailing spaces, so topic_spaces counts a topic's. Computing it would fail
-- every INSERT from a session or a procedure with QUOTED_IDENTIFIER off.
CREATE TABLE {messages} (
    topic        nvarchar(255) {exact} NOT NULL,
    topic_spaces smallint NOT NULL DEFAULT 0,
    lane         smallint NOT NULL DEFAULT 0,
    position     bigint IDENTITY (1, 1) NOT NULL,
    checked      bit NOT NULL DEFAULT 0,
    message_key  nvarchar(255) {exact} NULL,
    id           nvarchar(255) {exact} NOT NULL DEFAULT LOWER(CAST(NEWID() AS nvarchar(36))),
    type         nvarchar(255) {exact} NULL,
    content_type nvarchar(255) {exact} NULL,
    created_at   datetimeoffset(3) NOT NULL DEFAULT SYSDATETIMEOFFSET(),
    queued_at    datetimeoffset(3) NOT NULL DEFAULT SYSDATETIMEOFFSET(),
    deliver_at   datetimeoffset(3) NULL,
    headers      nvarchar(max) {exact} NULL,
    body         varbinary(max) NOT NULL DEFAULT 0x,
    CONSTRAINT [{prefix}messages_key] PRIMARY KEY CLUSTERED (topic, topic_spaces, lane, position) WITH (ALLOW_PAGE_LOCKS = OFF),
    CONSTRAINT [{prefix}lane_is_0] CHECK (lane = 0),
    CONSTRAINT [{prefix}topic_and_id_are_not_empty] CHECK (DATALENGTH(topic) > 0 AND DATALENGTH(id) > 0),
    CONSTRAINT [{prefix}topic_ends_in_no_space] CHECK (topic_spaces = LEN(topic + N'.') - 1 - LEN(topic)),
    CONSTRAINT [{prefix}names_over_85_characters_are_ascii] CHECK (checked = 1 OR
        (LEN(topic + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', topic) = 0) AND
        (LEN(message_key + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', message_key) = 0) AND
        (LEN(id + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', id) = 0) AND
        (LEN(type + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', type) = 0) AND
        (LEN(content_type + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', content_type) = 0)),
    CONSTRAINT [{prefix}times_are_from_1970] CHECK (
        created_at >= '1970-01-01T00:00:00Z' AND queued_at >= '1970-01-01T00:00:00Z' AND deliver_at >= '1970-01-01T00:00:00Z'),
    CONSTRAINT [{prefix}headers_are_a_json_object] CHECK (headers IS NULL OR
        ISJSON(headers) = 1 AND CHARINDEX(N'{', headers) BETWEEN 1 AND CHARINDEX(N'[', headers + N'[') AND LEN(headers) <= 262144),
    CONSTRAINT [{prefix}body_is_at_most_16_mib] CHECK (DATALENGTH(body) <= 16777216)
);

-- Shelf ids and records' names are UTF-8 in varbinary, so that they sort as bytes.
CREATE TABLE {shelf} (
    shelf_id     varbinary(64) NOT NULL,
    version      bigint NOT NULL DEFAULT 1,
    subscription nvarchar(255) {exact} NOT NULL,
    state        nvarchar(255) {exact} NOT NULL,
    shelved_at   datetimeoffset(3) NOT NULL,
    due          datetimeoffset(3) NULL,
    attempts     int NOT NULL,
    reason       nvarchar(255) {exact} NOT NULL,
    last_error   nvarchar(1024) {exact} NOT NULL,
    topic        nvarchar(255) {exact} NOT NULL,
    message_key  nvarchar(255) {exact} NOT NULL,
    id           nvarchar(255) {exact} NOT NULL,
    type         nvarchar(255) {exact} NOT NULL,
    content_type nvarchar(255) {exact} NOT NULL,
    created_at   datetimeoffset(3) NOT NULL,
    deliver_at   datetimeoffset(3) NULL,
    headers      nvarchar(max) {exact} NULL,
    body         varbinary(max) NOT NULL,
    CONSTRAINT [{prefix}shelf_key] PRIMARY KEY CLUSTERED (shelf_id)
);

CREATE INDEX [{prefix}shelf_by_state] ON {shelf} (state, shelf_id);

CREATE INDEX [{prefix}shelf_by_due] ON {shelf} (state, due, shelf_id);

CREATE TABLE {records} (
    name    varbinary(400) NOT NULL,
    version bigint NOT NULL,
    value   varbinary(max) NOT NULL,
    CONSTRAINT [{prefix}records_key] PRIMARY KEY CLUSTERED (name)
);

-- As nvarchar, the key could be over the limit of 900 bytes, and would ignore trailing spaces.
CREATE TABLE {inbox} (
    subscription varbinary(255) NOT NULL,
    id           varbinary(255) NOT NULL,
    expires      datetimeoffset(3) NOT NULL,
    CONSTRAINT [{prefix}inbox_key] PRIMARY KEY CLUSTERED (subscription, id) WITH (ALLOW_PAGE_LOCKS = OFF)
);

CREATE INDEX [{prefix}inbox_by_expiry] ON {inbox} (expires) WITH (ALLOW_PAGE_LOCKS = OFF);

-- A lock on the whole queue would stop every writer, and one on the inbox every handler.
-- Babelfish takes none, and lacks the option.
IF SERVERPROPERTY('Babelfish') IS NULL EXEC (N'ALTER TABLE {messages} SET (LOCK_ESCALATION = DISABLE)');

IF SERVERPROPERTY('Babelfish') IS NULL EXEC (N'ALTER TABLE {inbox} SET (LOCK_ESCALATION = DISABLE)');

INSERT INTO {migrations} (version) VALUES (1);
