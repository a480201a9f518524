package postgres

import (
	"math"
	"strconv"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// A queue's statistics are always stale, so these statements leave the planner few choices.

// topics hops from one topic to the next along the index.
const topics = `
WITH RECURSIVE found (topic) AS (
    (SELECT topic FROM {messages} ORDER BY topic LIMIT 1)
    UNION ALL
    SELECT (SELECT topic FROM {messages} WHERE topic > found.topic ORDER BY topic LIMIT 1) FROM found WHERE topic IS NOT NULL
)
SELECT topic FROM found WHERE topic IS NOT NULL`

// markHeld is mark $2 if epoch $3 still holds, and otherwise 0.
const markHeld = `(SELECT CASE WHEN ` + currentEpoch + ` = $3 THEN $2::bigint ELSE 0 END)`

// aboveMark picks the messages of topic $1, skipping those up to its mark.
const aboveMark = `topic = $1 AND lane = 0 AND position > ` + markHeld

const size = `octet_length(body) + coalesce(octet_length(headers::text), 0)`

// headColumns leaves out the content of a message whose size is over $5.
const headColumns = `position, id, coalesce(message_key, ''), coalesce(type, ''), coalesce(content_type, ''), created_at, queued_at, deliver_at,
        ` + size + `, CASE WHEN ` + size + ` <= $5::bigint THEN headers END, CASE WHEN ` + size + ` <= $5 THEN body END`

// head hides its inner limit in a subquery. Seeing one larger than the rows that it expects, the
// planner would read and sort the whole backlog. The outer limit keeps its estimate low.
func head(q outbox.HeadQuery, largest int, m mark) sqlstore.Statement {
	where, args := aboveMark, []any{q.Topic, m.position, m.epoch, q.Limit, largest}
	if q.Without.Len() > 0 {
		args = append(args, append([]string{}, q.Without.Keys...), append([]int64{}, q.Without.Positions...))
		where += ` AND NOT CASE WHEN message_key <> '' THEN message_key IN (SELECT unnest($6::text[]))
            ELSE position IN (SELECT unnest($7::bigint[])) END`
	}
	return sqlstore.NewStatement(`
SELECT * FROM (
    SELECT `+headColumns+`
    FROM {messages} WHERE `+where+` ORDER BY position LIMIT (SELECT $4::bigint)
) head ORDER BY position LIMIT $4`, args...)
}

// count has two limits for the reasons that head does.
func count(q outbox.CountQuery) sqlstore.Statement {
	return sqlstore.NewStatement(`
SELECT name, counted.*,
    (SELECT queued_at FROM {messages} WHERE topic = name AND lane = 0 ORDER BY position LIMIT 1)
FROM unnest($1::text[]) WITH ORDINALITY AS asked (name, n), LATERAL (
    SELECT count(*), coalesce(max(position), 0) FROM (
        SELECT * FROM (SELECT position FROM {messages} WHERE topic = name AND lane = 0 ORDER BY position LIMIT (SELECT $2::bigint)) head LIMIT $2
    ) head
) counted ORDER BY n`, q.Topics, q.Limit)
}

// denseSpacing is the widest average gap between positions at which walking their whole range is
// sure to cost about as little as finding each one.
const denseSpacing = 16

// ack walks the range of its positions if that can't hold many other messages: because they are
// close together, or because none is past pageEnd, where the last read by position ended.
// It takes the topic as $1, the positions as $2 and the ids as $3.
func ack(r outbox.AckRequest, pageEnd int64) sqlstore.Statement {
	positions, ids := make([]int64, len(r.Handles)), make([]string, len(r.Handles))
	var lowest, highest int64 = math.MaxInt64, 0
	for i, h := range r.Handles {
		positions[i], ids[i] = h.Position, h.ID
		lowest, highest = min(lowest, h.Position), max(highest, h.Position)
	}
	if highest > pageEnd && (highest-lowest)/denseSpacing > int64(len(positions)) {
		return sqlstore.NewStatement(deleteScattered, r.Topic, positions, ids)
	}
	return sqlstore.NewStatement(deleteDense, r.Topic, positions, ids, lowest, highest)
}

// deleteDense says IS TRUE to get a hashed filter where a join might be a nested loop.
const deleteDense = `
DELETE FROM {messages} WHERE topic = $1 AND lane = 0 AND position BETWEEN (SELECT $4::bigint) AND (SELECT $5::bigint)
    AND ((position, id) IN (SELECT unnest($2::bigint[]), unnest($3::text[]))) IS TRUE`

// deleteScattered finds each row in a subquery. Given a join or "position = ANY", a planner that
// expects few rows may read the whole topic. The lists are hidden, so that one plan suits any length.
const deleteScattered = `
DELETE FROM {messages} WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM {messages} WHERE topic = $1 AND lane = 0 AND position = handle.position AND id = handle.id)
    FROM unnest((SELECT $2::bigint[]), (SELECT $3::text[])) AS handle (position, id)))`

// shelve joins on the very ids by which it deletes, so that each deleted row finds its label.
// Those in the JSON are bytes, which match only where the connection is in UTF-8.
func shelve(r outbox.ShelveRequest, pageEnd int64) []sqlstore.Statement {
	remove := ack(outbox.AckRequest{Topic: r.Topic, Handles: r.Handles()}, pageEnd)
	return []sqlstore.Statement{sqlstore.NewStatement(`
WITH m AS (`+remove.SQL+` RETURNING *)
INSERT INTO {shelf} (shelf_id, subscription, state, shelved_at, due, attempts, reason, last_error,
    topic, message_key, id, type, content_type, created_at, deliver_at, headers, body)
SELECT l.shelf_id, l.subscription, l.state, l.shelved_at, l.due, l.attempts, l.reason, l.last_error,
    m.topic, coalesce(m.message_key, ''), m.id, coalesce(m.type, ''), coalesce(m.content_type, ''), m.created_at, m.deliver_at, m.headers, m.body
FROM m JOIN ROWS FROM (
    unnest($3::text[]),
    json_to_recordset($`+strconv.Itoa(len(remove.Args)+1)+`::text::json) AS (position bigint, shelf_id text, subscription text, state text,
        shelved_at timestamptz, due timestamptz, attempts integer, reason text, last_error text)
) AS l (id) ON l.position = m.position AND l.id = m.id`,
		append(remove.Args, sqlstore.MovesJSON(r.Moves))...)}
}

func requeue(r outbox.SlotsRequest) []sqlstore.Statement {
	remove := discard(r)
	return []sqlstore.Statement{sqlstore.NewStatement(`
WITH s AS (`+remove.SQL+` RETURNING *)
INSERT INTO {messages} (topic, message_key, id, type, content_type, created_at, headers, body)
SELECT topic, message_key, id, type, content_type, created_at, headers, body FROM s ORDER BY array_position($1::text[], shelf_id)`,
		remove.Args...)}
}

func discard(r outbox.SlotsRequest) sqlstore.Statement {
	ids, versions := make([]string, len(r.Slots)), make([]int64, len(r.Slots))
	for i, slot := range r.Slots {
		ids[i], versions[i] = slot.ShelfID, slot.Version
	}
	return sqlstore.NewStatement(`
DELETE FROM {shelf} WHERE shelf_id = ANY ($1::text[])
    AND ((shelf_id, version) IN (SELECT unnest($1::text[]), unnest($2::bigint[]))) IS TRUE`, ids, versions)
}
