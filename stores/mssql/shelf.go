package mssql

import (
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

// maxMoves keeps a statement well within 2,100 arguments.
const maxMoves = 100

// A move deletes first, and inserts what it has deleted. Of two that race, one finds nothing.

const (
	content        = "topic, message_key, id, type, content_type, created_at, deliver_at, headers, body"
	deletedContent = `deleted.topic, deleted.message_key, deleted.id, deleted.type, deleted.content_type,
    deleted.created_at, deleted.deliver_at, deleted.headers, deleted.body`
	contentColumns = `topic nvarchar(255) {exact}, message_key nvarchar(255) {exact}, id nvarchar(255) {exact},
    type nvarchar(255) {exact}, content_type nvarchar(255) {exact},
    created_at datetimeoffset(3), deliver_at datetimeoffset(3), headers nvarchar(max) {exact}, body varbinary(max)`
)

func shelve(r outbox.ShelveRequest) []sqlstore.Statement {
	remove := deleteMessages(r.Topic, r.Handles(), "OUTPUT deleted.position, "+deletedContent+" INTO @moved")
	labels := values(r.Moves, func(m outbox.Move) []any {
		l := m.Label
		return []any{
			m.Handle.Position, m.Handle.ID, []byte(m.ShelfID),
			l.Subscription, string(l.State), timeText(l.ShelvedAt), timeText(l.Due), l.Attempts, string(l.Reason), l.LastError,
		}
	})
	return []sqlstore.Statement{{Batch: true, Args: slices.Concat(remove.Args, labels.Args), SQL: `
DECLARE @moved TABLE (position bigint NOT NULL PRIMARY KEY, ` + contentColumns + `);
` + remove.SQL + `;
INSERT INTO {shelf} (shelf_id, subscription, state, shelved_at, due, attempts, reason, last_error, ` + content + `)
SELECT l.shelf_id, l.subscription, l.state, ` + timeFrom("l.shelved_at") + `, ` + timeFrom("l.due") + `, l.attempts, l.reason, l.last_error,
    m.topic, coalesce(m.message_key, N''), m.id, coalesce(m.type, N''), coalesce(m.content_type, N''), m.created_at, m.deliver_at, m.headers, m.body
FROM ` + labels.SQL + ` AS l (n, position, id, shelf_id, subscription, state, shelved_at, due, attempts, reason, last_error)
JOIN @moved m ON m.position = l.position AND m.id + N'.' = l.id {exact} + N'.'`}}
}

func requeue(r outbox.SlotsRequest) []sqlstore.Statement {
	remove, asked := deleteSlots(r.Slots, "OUTPUT deleted.shelf_id, deleted.version, "+deletedContent+" INTO @moved"), slotValues(r.Slots)
	return []sqlstore.Statement{{Batch: true, Args: slices.Concat(remove.Args, asked.Args), SQL: `
DECLARE @moved TABLE (shelf_id varbinary(64) NOT NULL PRIMARY KEY, version bigint, ` + contentColumns + `);
` + remove.SQL + `;
INSERT INTO {messages} (checked, topic, topic_spaces, message_key, id, type, content_type, created_at, headers, body)
SELECT 1, s.topic, ` + spacesIn("s.topic") + `, s.message_key, s.id, s.type, s.content_type, s.created_at, s.headers, s.body
FROM ` + asked.SQL + ` JOIN @moved s ON ` + isAsked + ` ORDER BY asked.n`}}
}

func discard(r outbox.SlotsRequest) sqlstore.Statement { return deleteSlots(r.Slots, "") }

const isAsked = "s.shelf_id = asked.shelf_id AND s.version = asked.version"

func deleteSlots(slots []outbox.Slot, output string) sqlstore.Statement {
	asked := slotValues(slots)
	return sqlstore.NewStatement("DELETE s "+output+"\nFROM "+asked.SQL+" INNER LOOP JOIN {shelf} s WITH (FORCESEEK) ON "+isAsked, asked.Args...)
}

func slotValues(slots []outbox.Slot) sqlstore.Statement {
	st := values(slots, func(s outbox.Slot) []any { return []any{[]byte(s.ShelfID), s.Version} })
	st.SQL += " AS asked (n, shelf_id, version)"
	return st
}
