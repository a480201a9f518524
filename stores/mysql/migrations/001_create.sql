-- Strings are bytes, since even a binary collation may ignore trailing spaces. Times are UTC.
-- The checks keep a hand-written INSERT within the limits of a message. Each column has room for
-- more than its limit, so that a lenient sql_mode can't trim a value to fit.
CREATE TABLE IF NOT EXISTS {messages} (
    topic        VARBINARY(256) NOT NULL,
    lane         SMALLINT NOT NULL DEFAULT 0,
    position     BIGINT NOT NULL AUTO_INCREMENT,
    message_key  VARBINARY(256),
    id           VARBINARY(256) NOT NULL DEFAULT (UUID()),
    type         VARBINARY(256),
    content_type VARBINARY(256),
    created_at   DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
    queued_at    DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
    deliver_at   DATETIME(6),
    headers      MEDIUMBLOB,
    body         LONGBLOB NOT NULL DEFAULT (''),
    PRIMARY KEY (topic, lane, position),
    KEY positions (position),
    CONSTRAINT `{prefix}lane_is_0` CHECK (lane = 0),
    CONSTRAINT `{prefix}topic_is_1_to_255_bytes` CHECK (LENGTH(topic) BETWEEN 1 AND 255),
    CONSTRAINT `{prefix}id_is_1_to_255_bytes` CHECK (LENGTH(id) BETWEEN 1 AND 255),
    CONSTRAINT `{prefix}key_is_up_to_255_bytes` CHECK (LENGTH(message_key) <= 255),
    CONSTRAINT `{prefix}type_is_up_to_255_bytes` CHECK (LENGTH(type) <= 255 AND LENGTH(content_type) <= 255),
    CONSTRAINT `{prefix}created_at_is_a_time` CHECK (YEAR(created_at) >= 1970 AND DAY(created_at) BETWEEN 1 AND COALESCE(DAY(LAST_DAY(created_at)), 0)),
    CONSTRAINT `{prefix}queued_at_is_a_time` CHECK (YEAR(queued_at) >= 1970 AND DAY(queued_at) BETWEEN 1 AND COALESCE(DAY(LAST_DAY(queued_at)), 0)),
    CONSTRAINT `{prefix}deliver_at_is_a_time` CHECK (deliver_at IS NULL OR YEAR(deliver_at) >= 1970 AND DAY(deliver_at) BETWEEN 1 AND COALESCE(DAY(LAST_DAY(deliver_at)), 0)),
    CONSTRAINT `{prefix}headers_are_json_object` CHECK (headers IS NULL OR LENGTH(headers) <= 262144
        AND JSON_VALID(CONVERT(headers USING utf8mb4)) AND JSON_TYPE(CONVERT(headers USING utf8mb4)) = 'OBJECT'),
    CONSTRAINT `{prefix}body_is_up_to_15_mib` CHECK (LENGTH(body) <= 15728640)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS {shelf} (
    shelf_id     VARBINARY(64) NOT NULL PRIMARY KEY,
    version      BIGINT NOT NULL DEFAULT 1,
    subscription VARBINARY(255) NOT NULL,
    state        VARBINARY(255) NOT NULL,
    shelved_at   DATETIME(6) NOT NULL,
    due          DATETIME(6),
    attempts     INT NOT NULL,
    reason       VARBINARY(255) NOT NULL,
    last_error   VARBINARY(1024) NOT NULL,
    topic        VARBINARY(255) NOT NULL,
    message_key  VARBINARY(255) NOT NULL,
    id           VARBINARY(255) NOT NULL,
    type         VARBINARY(255) NOT NULL,
    content_type VARBINARY(255) NOT NULL,
    created_at   DATETIME(6) NOT NULL,
    deliver_at   DATETIME(6),
    headers      MEDIUMBLOB,
    body         LONGBLOB NOT NULL,
    KEY by_state (state, shelf_id),
    KEY by_due (state, due, shelf_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS {records} (
    name    VARBINARY(400) NOT NULL PRIMARY KEY,
    version BIGINT NOT NULL,
    value   MEDIUMBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

CREATE TABLE IF NOT EXISTS {inbox} (
    subscription VARBINARY(255) NOT NULL,
    id           VARBINARY(255) NOT NULL,
    expires      DATETIME(6) NOT NULL,
    PRIMARY KEY (subscription, id),
    KEY by_expiry (expires)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT IGNORE INTO {migrations} (version) VALUES (1);
