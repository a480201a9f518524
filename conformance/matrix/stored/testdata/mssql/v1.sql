-- Outfuse schema, version 1

-- The store needs STRING_SPLIT, so this fails if the compatibility level is under 130.
DECLARE @split int = (SELECT count(*) FROM STRING_SPLIT(N'a', N','));
GO

IF OBJECT_ID(N'[outfuse_migrations]') IS NULL CREATE TABLE [outfuse_migrations] (version int NOT NULL PRIMARY KEY);
GO

-- The checks keep a hand-written INSERT within the limits of a message.
-- The server can't measure text as UTF-8. So unless the store has checked a row, a name in it may
-- have 255 characters of printable ASCII, or 85 of any kind.
-- Comparisons ignore trailing spaces, so topic_spaces counts a topic's. Computing it would fail
-- every INSERT from a session or a procedure with QUOTED_IDENTIFIER off.
CREATE TABLE [outfuse_messages] (
    topic        nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    topic_spaces smallint NOT NULL DEFAULT 0,
    lane         smallint NOT NULL DEFAULT 0,
    position     bigint IDENTITY (1, 1) NOT NULL,
    checked      bit NOT NULL DEFAULT 0,
    message_key  nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
    id           nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL DEFAULT LOWER(CAST(NEWID() AS nvarchar(36))),
    type         nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
    content_type nvarchar(255) COLLATE Latin1_General_100_BIN2 NULL,
    created_at   datetimeoffset(3) NOT NULL DEFAULT SYSDATETIMEOFFSET(),
    queued_at    datetimeoffset(3) NOT NULL DEFAULT SYSDATETIMEOFFSET(),
    deliver_at   datetimeoffset(3) NULL,
    headers      nvarchar(max) COLLATE Latin1_General_100_BIN2 NULL,
    body         varbinary(max) NOT NULL DEFAULT 0x,
    CONSTRAINT [outfuse_messages_key] PRIMARY KEY CLUSTERED (topic, topic_spaces, lane, position) WITH (ALLOW_PAGE_LOCKS = OFF),
    CONSTRAINT [outfuse_lane_is_0] CHECK (lane = 0),
    CONSTRAINT [outfuse_topic_and_id_are_not_empty] CHECK (DATALENGTH(topic) > 0 AND DATALENGTH(id) > 0),
    CONSTRAINT [outfuse_topic_ends_in_no_space] CHECK (topic_spaces = LEN(topic + N'.') - 1 - LEN(topic)),
    CONSTRAINT [outfuse_names_over_85_characters_are_ascii] CHECK (checked = 1 OR
        (LEN(topic + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', topic) = 0) AND
        (LEN(message_key + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', message_key) = 0) AND
        (LEN(id + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', id) = 0) AND
        (LEN(type + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', type) = 0) AND
        (LEN(content_type + N'.') <= 86 OR PATINDEX(N'%[^ -~]%', content_type) = 0)),
    CONSTRAINT [outfuse_times_are_from_1970] CHECK (
        created_at >= '1970-01-01T00:00:00Z' AND queued_at >= '1970-01-01T00:00:00Z' AND deliver_at >= '1970-01-01T00:00:00Z'),
    CONSTRAINT [outfuse_headers_are_a_json_object] CHECK (headers IS NULL OR
        ISJSON(headers) = 1 AND CHARINDEX(N'{', headers) BETWEEN 1 AND CHARINDEX(N'[', headers + N'[') AND LEN(headers) <= 262144),
    CONSTRAINT [outfuse_body_is_at_most_16_mib] CHECK (DATALENGTH(body) <= 16777216)
);
GO

-- Shelf ids and records' names are UTF-8 in varbinary, so that they sort as bytes.
CREATE TABLE [outfuse_shelf] (
    shelf_id     varbinary(64) NOT NULL,
    version      bigint NOT NULL DEFAULT 1,
    subscription nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    state        nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    shelved_at   datetimeoffset(3) NOT NULL,
    due          datetimeoffset(3) NULL,
    attempts     int NOT NULL,
    reason       nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    last_error   nvarchar(1024) COLLATE Latin1_General_100_BIN2 NOT NULL,
    topic        nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    message_key  nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    id           nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    type         nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    content_type nvarchar(255) COLLATE Latin1_General_100_BIN2 NOT NULL,
    created_at   datetimeoffset(3) NOT NULL,
    deliver_at   datetimeoffset(3) NULL,
    headers      nvarchar(max) COLLATE Latin1_General_100_BIN2 NULL,
    body         varbinary(max) NOT NULL,
    CONSTRAINT [outfuse_shelf_key] PRIMARY KEY CLUSTERED (shelf_id)
);
GO

CREATE INDEX [outfuse_shelf_by_state] ON [outfuse_shelf] (state, shelf_id);
GO

CREATE INDEX [outfuse_shelf_by_due] ON [outfuse_shelf] (state, due, shelf_id);
GO

CREATE TABLE [outfuse_records] (
    name    varbinary(400) NOT NULL,
    version bigint NOT NULL,
    value   varbinary(max) NOT NULL,
    CONSTRAINT [outfuse_records_key] PRIMARY KEY CLUSTERED (name)
);
GO

-- As nvarchar, the key could be over the limit of 900 bytes, and would ignore trailing spaces.
CREATE TABLE [outfuse_inbox] (
    subscription varbinary(255) NOT NULL,
    id           varbinary(255) NOT NULL,
    expires      datetimeoffset(3) NOT NULL,
    CONSTRAINT [outfuse_inbox_key] PRIMARY KEY CLUSTERED (subscription, id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
GO

CREATE INDEX [outfuse_inbox_by_expiry] ON [outfuse_inbox] (expires) WITH (ALLOW_PAGE_LOCKS = OFF);
GO

-- A lock on the whole queue would stop every writer, and one on the inbox every handler.
-- Babelfish takes none, and lacks the option.
IF SERVERPROPERTY('Babelfish') IS NULL EXEC (N'ALTER TABLE [outfuse_messages] SET (LOCK_ESCALATION = DISABLE)');
GO

IF SERVERPROPERTY('Babelfish') IS NULL EXEC (N'ALTER TABLE [outfuse_inbox] SET (LOCK_ESCALATION = DISABLE)');
GO

INSERT INTO [outfuse_migrations] (version) VALUES (1);
GO

SET IDENTITY_INSERT outfuse_messages ON;
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'emails', 0, 0, 1, 1, N'k', N'failing', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:10.571+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A20226661696C696E67222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'emails', 0, 0, 2, 1, N'k', N'behind', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:10.571+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A2022626568696E64222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 9, 1, N'customer-7', N'c-first', N'', N'', '2020-02-29T23:03:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, NULL, 0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 10, 1, N'customer-7', N'b-second', N'', N'', '2020-02-29T23:02:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, NULL, 0x);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 11, 1, N'customer-7', N'a-third', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A2022612D7468697264222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 12, 1, N'', N'no-key', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A20226E6F2D6B6579222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 13, 1, N'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', N'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', N'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', N'ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé!', '2020-02-29T23:04:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, NULL, 0x6974277320227468C3A92220F09FAB9620433A5C6E657709313030255F203C263E0D0AE280A83B);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'orders', 0, 0, 14, 1, N'later', N'unseen', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:15.305+00:00', '2999-12-31T23:01:58.987+00:00', N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A2022756E7365656E222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'Orders ', 1, 0, 15, 1, N'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', N'twin', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2026-12-29T21:40:15.305+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A20227477696E222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_messages (topic, topic_spaces, lane, position, checked, message_key, id, type, content_type, created_at, queued_at, deliver_at, headers, body) VALUES (N'plain', 0, 0, 16, 0, NULL, N'inserted', NULL, NULL, '2026-12-29T21:40:15.309+00:00', '2026-12-29T21:40:15.309+00:00', NULL, NULL, 0x);
SET IDENTITY_INSERT outfuse_messages OFF;
GO

INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303031, 1, N'', N'scheduled', '2020-02-29T23:10:58.123+00:00', '2999-12-31T23:02:58.987+00:00', 0, N'', N'', N'reminders', N'k', N'scheduled', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2999-12-31T23:02:58.987+00:00', N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A20227363686564756C6564222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303032, 1, N'', N'scheduled', '2020-02-29T23:10:58.123+00:00', '2020-02-29T23:20:58.123+00:00', 0, N'', N'', N'reminders', N'k', N'overdue', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', '2020-02-29T23:20:58.123+00:00', N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A20226F766572647565222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303033, 1, N'', N'dead', '2020-02-29T23:10:58.123+00:00', NULL, 20, N'exhausted', N'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', N'orders', N'customer-7', N'dead', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A202264656164222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303034, 1, N'', N'dispatched', '2020-02-29T23:10:58.123+00:00', '2999-12-31T23:03:58.987+00:00', 0, N'', N'', N'orders', N'customer-7', N'retained', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A202272657461696E6564222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303035, 1, N'', N'dispatched', '2020-02-29T23:10:58.123+00:00', '2020-02-29T23:40:58.123+00:00', 0, N'', N'', N'orders', N'', N'outlived', N'', N'', '2020-02-29T23:05:58.123+00:00', NULL, NULL, 0x);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303036, 1, N'billing', N'dead', '2020-02-29T23:10:58.123+00:00', '2020-02-29T23:30:58.123+00:00', 1, N'failed', N'HTTP 500', N'invoices', N'a', N'retried', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A202272657472696564222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303037, 1, N'billing', N'dead', '2020-02-29T23:10:58.123+00:00', '2020-02-29T23:30:58.123+00:00', 1, N'failed', N'HTTP 500', N'invoices', N'b', N'skipped', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A2022736B6970706564222C202022746F74616C223A2031392E35307D00FF0D0A);
INSERT INTO outfuse_shelf (shelf_id, version, subscription, state, shelved_at, due, attempts, reason, last_error, topic, message_key, id, type, content_type, created_at, deliver_at, headers, body) VALUES (0x30313730393333342D303030302D373030302D383030302D303030303030303030303038, 2, N'billing', N'quarantined', '2020-02-29T23:10:58.123+00:00', NULL, 3, N'permanent', N'it''s "thé" 🫖 C:\new	100%_ <&>
 ;', N'invoices', N'c', N'quarantined', N'order.paid', N'application/json; charset=utf-8', '2020-02-29T23:01:58.123+00:00', NULL, N'{"$a.b":"{\"n\": 1}","Tenant":"it''s \"thé\" 🫖 C:\\new\t100%_ \u003c\u0026\u003e\r\n\u2028;","empty":"","tenant":"007"}', 0x7B226964223A202271756172616E74696E6564222C202022746F74616C223A2031392E35307D00FF0D0A);

INSERT INTO outfuse_records (name, version, value) VALUES (0x74726F75626C652F302F656D61696C73, 8879052632862269740, 0x7B227375737065637473223A5B7B226B6579223A226B222C226964223A226661696C696E67222C22706F736974696F6E223A312C226661696C75726573223A332C22626C6F636B6564223A747275652C2273696E6365223A22323032362D31322D32395432313A34303A31312E3533373333303430385A222C2272657472795F6174223A22323032362D31322D32395432313A34303A31322E3338303738383036325A222C226C6173745F6572726F72223A2269742773205C227468C3A95C2220F09FAB9620433A5C5C6E65775C74313030255F205C75303033635C75303032365C75303033655C725C6E5C75323032383B227D5D2C227772697474656E223A22323032362D31322D32395432313A34303A31322E3138303839333438395A227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x6C656173652F302F656D61696C73, 8793816652875961045, 0x7B22686F6C646572223A2230316132633362662D313933372D373136652D613334322D346434303639363336663661227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x6C656173652F686F6C6465722F30316132633362662D313933372D373136652D613334322D346434303639363336663661, 6412946541721637241, 0x7B226E616D65223A2263726173686564222C2274746C223A313030303030303030302C2262656174223A22323032362D31322D32395432313A34303A31332E3533333838343233395A227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x627265616B65722F746F7069632F6F7264657273, 5902725837410403497, 0x7B227374617465223A2268656C64222C2273696E6365223A22323032362D31322D32395432313A34303A31352E3236373437323830375A222C226368616E676564223A22323032362D31322D32395432313A34303A31352E3236373437323830375A222C226361757365223A2274686520636166C3A92773205C226D6F76655C22227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x627265616B65722F737562736372697074696F6E2F62696C6C696E67, 6920107797423106142, 0x7B227374617465223A2268656C64222C2273696E6365223A22323032362D31322D32395432313A34303A31352E3237373035353337345A222C226368616E676564223A22323032362D31322D32395432313A34303A31352E3237373035353337345A222C226361757365223A226175646974227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x627265616B65722F646570656E64656E63792F7061796D656E74732F6575, 3894168306880139178, 0x7B227374617465223A226F70656E222C2273696E6365223A22323032362D31322D32395432313A34303A31352E3238353930373430325A222C226368616E676564223A22323032362D31322D32395432313A34303A31352E3238353930373430325A222C227472697073223A312C226361757365223A226D61696E74656E616E6365227D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x7472616E736974696F6E73, 1555252419203187651, 0x5B7B226174223A22323032362D31322D32395432313A34303A31352E3237313435303536355A222C226B696E64223A22746F706963222C226E616D65223A226F7264657273222C2266726F6D223A22636C6F736564222C22746F223A2268656C64222C226361757365223A2274686520636166C3A92773205C226D6F76655C22222C226279223A227A6FC3AB227D2C7B226174223A22323032362D31322D32395432313A34303A31352E3238303737333531355A222C226B696E64223A22737562736372697074696F6E222C226E616D65223A2262696C6C696E67222C2266726F6D223A22636C6F736564222C22746F223A2268656C64222C226361757365223A226175646974222C226279223A227A6FC3AB227D2C7B226174223A22323032362D31322D32395432313A34303A31352E32383839343634375A222C226B696E64223A22646570656E64656E6379222C226E616D65223A227061796D656E74732F6575222C2266726F6D223A22636C6F736564222C22746F223A226F70656E222C226361757365223A226D61696E74656E616E6365222C226279223A227A6FC3AB227D5D);
INSERT INTO outfuse_records (name, version, value) VALUES (0x736B69702F62696C6C696E67, 2339232440227800438, 0x7B22696473223A5B22736B6970706564225D7D);

INSERT INTO outfuse_inbox (subscription, id, expires) VALUES (0x62696C6C696E67, 0x6974277320227468C3A92220F09FAB9620433A5C6E657709313030255F203C263E0D0AE280A83B, '2999-12-31T23:04:58.987+00:00');
