-- Keys are indexed as bytes, since another language may store one as a blob. A message with no key
-- has the empty one. Each index ends with the position, which is the row's id.
CREATE INDEX "{prefix}live_by_key" ON {messages} (topic, CAST(coalesce(message_key, '') AS BLOB)) WHERE deliver_at IS NULL;

CREATE INDEX "{prefix}timed_by_key" ON {messages} (topic, CAST(coalesce(message_key, '') AS BLOB)) WHERE deliver_at IS NOT NULL;

-- Times that aren't in UTC sort only roughly as text. But a date function may round differently in
-- another program's version of SQLite, which would corrupt an index of its results.
CREATE INDEX "{prefix}timed_by_time" ON {messages} (topic, deliver_at) WHERE deliver_at IS NOT NULL;

-- Only the messages that consumers have parked are in these indexes.
ALTER TABLE {shelf} ADD COLUMN chain TEXT;

ALTER TABLE {shelf} ADD COLUMN fingerprint TEXT;

CREATE INDEX "{prefix}shelf_by_chain" ON {shelf} (chain, shelf_id) WHERE chain IS NOT NULL;

CREATE UNIQUE INDEX "{prefix}shelf_by_fingerprint" ON {shelf} (fingerprint) WHERE fingerprint IS NOT NULL;

CREATE INDEX "{prefix}shelf_by_owner" ON {shelf} (subscription, state, due, shelf_id) WHERE subscription <> '';

INSERT INTO {migrations} (version) VALUES (2);
