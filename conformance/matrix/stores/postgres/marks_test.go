package postgres_test

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

// marked is a store whose low-water marks can be watched from outside.
type marked struct {
	t     *testing.T
	db    *sql.DB // straight to the server
	store outbox.Store
}

func newMarked(t *testing.T, direct, dsn string) marked {
	db, migrator := newPostgresSQL(t, direct, postgres.Config{})
	suite.Check(t, migrator.Migrate(t.Context()))
	db.SetMaxIdleConns(0)
	_, store := newPostgres(t, dsn, postgres.Config{DisableNotify: true})
	return marked{t, db, store}
}

func insert(id string) string {
	return fmt.Sprintf("INSERT INTO outfuse_messages (topic, message_key, id) VALUES ('t', '%s', '%[1]s')", id)
}

func (m marked) head(without ...string) (ids []string, err error) {
	page, err := m.store.Head(m.t.Context(), outbox.HeadQuery{Topic: "t", Limit: 100, MaxBytes: 1 << 20, Without: outbox.Selection{Keys: without}})
	for _, e := range page.Entries {
		ids = append(ids, e.ID)
	}
	return ids, err
}

func (m marked) want(ids ...string) {
	m.t.Helper()
	var got []string
	suite.Eventually(m.t, "the store answers", func() bool {
		var err error
		got, err = m.head()
		return err == nil
	})
	if !slices.Equal(got, ids) {
		m.t.Fatalf("the head is %q, want %q", got, ids)
	}
}

// raise reads for long enough that the mark would rise as far as it is ever going to.
func (m marked) raise(without ...string) {
	for range 6 {
		_, err := m.head(without...)
		suite.Check(m.t, err)
		time.Sleep(110 * time.Millisecond)
	}
}

// awaitMark waits until reads skip position 1.
func (m marked) awaitMark() {
	m.t.Helper()
	suite.Eventually(m.t, "there is a mark", func() bool { return m.skips("t", 1) })
}

// skips reports whether a topic's mark has reached a position, by planting a row there as no writer can.
func (m marked) skips(topic string, position int64) bool {
	q := outbox.HeadQuery{Topic: topic, Limit: 100, MaxBytes: 1 << 20}
	_, _ = m.store.Head(m.t.Context(), q)
	suite.Exec(m.t, m.db, "INSERT INTO outfuse_messages (position, topic, id) OVERRIDING SYSTEM VALUE VALUES ($1, $2, 'planted')", position, topic)
	page, err := m.store.Head(m.t.Context(), q)
	suite.Exec(m.t, m.db, "DELETE FROM outfuse_messages WHERE id = 'planted'")
	return err == nil && !slices.ContainsFunc(page.Entries, func(e outbox.Entry) bool { return e.ID == "planted" })
}

func (m marked) usePositions() {
	suite.Exec(m.t, m.db, "INSERT INTO outfuse_messages (topic) SELECT 't' FROM generate_series(1, 100); DELETE FROM outfuse_messages WHERE message_key IS NULL")
}

func TestTheMarkNeverPassesAMessage(t *testing.T) {
	for name, through := range map[string]func(*testing.T, string) string{
		"direct": func(_ *testing.T, dsn string) string { return dsn },
		"pgbouncer": func(t *testing.T, dsn string) string {
			return servers.PgBouncer(t, dsn) + "&default_query_exec_mode=exec"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := servers.Postgres(t)
			m := newMarked(t, dsn, through(t, dsn))
			m.usePositions()
			m.awaitMark()
			conn, err := m.db.Conn(t.Context())
			suite.Check(t, err)
			defer conn.Close()
			session := func(statement string) {
				_, err := conn.ExecContext(t.Context(), statement)
				suite.Check(t, err)
			}

			session("BEGIN; " + insert("late"))
			m.usePositions()
			m.raise()
			session("COMMIT")
			m.want("late")

			m.raise("late")
			m.want("late")
			suite.Exec(t, m.db, "DELETE FROM outfuse_messages")

			session("BEGIN; " + insert("prepared"))
			m.usePositions()
			m.raise()
			session("PREPARE TRANSACTION '" + t.Name() + "'")
			m.raise()
			session("COMMIT PREPARED '" + t.Name() + "'")
			m.want("prepared")
			suite.Exec(t, m.db, "DELETE FROM outfuse_messages")

			m.raise()
			suite.Exec(t, m.db, "TRUNCATE outfuse_messages RESTART IDENTITY; "+insert("restarted"))
			m.want("restarted")
		})
	}
}

// Each of these reads leaves out the topic's first message, which a later read must still find.
func TestWhateverAReadLeavesOutHoldsTheMark(t *testing.T) {
	for name, q := range map[string]outbox.HeadQuery{
		"too large":                  {MaxBytes: 100},
		"its key is left out":        {MaxBytes: 1 << 20, Without: outbox.Selection{Keys: []string{"first"}}},
		"another key is asked for":   {MaxBytes: 1 << 20, Only: outbox.Selection{Keys: []string{"second"}}},
		"an absent key is asked for": {MaxBytes: 1 << 20, Only: outbox.Selection{Keys: []string{"absent"}}},
		"too large for its own key":  {MaxBytes: 100, Only: outbox.Selection{Keys: []string{"first"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := servers.Postgres(t)
			m := newMarked(t, dsn, dsn)
			m.usePositions()
			m.awaitMark()
			suite.Exec(t, m.db, `INSERT INTO outfuse_messages (topic, message_key, id, body_text)
				VALUES ('t', 'first', 'first', repeat('x', 1000)), ('t', 'second', 'second', '')`)

			// Once an idle topic's mark has passed the two messages, the mark of theirs could too.
			var probe int64
			suite.Check(t, m.db.QueryRowContext(t.Context(), "SELECT nextval('outfuse_positions')").Scan(&probe))
			suite.Eventually(t, "the messages' positions are safe", func() bool { return m.skips("idle", probe) })

			q.Topic, q.Limit = "t", 100
			page, err := m.store.Head(t.Context(), q)
			suite.Check(t, err)
			if len(page.Entries) > 0 && page.Entries[0].ID == "first" {
				t.Fatal("the read did not leave the message out")
			}
			m.want("first", "second")
		})
	}
}

func TestNoMarkIsKeptWhenTheSequenceCachesPositions(t *testing.T) {
	dsn := servers.Postgres(t)
	m := newMarked(t, dsn, dsn)
	suite.Exec(t, m.db, "ALTER TABLE outfuse_messages ALTER position SET CACHE 50")
	m.db.SetMaxOpenConns(1)
	m.db.SetMaxIdleConns(1)
	suite.Exec(t, m.db, insert("first")+"; DELETE FROM outfuse_messages")
	m.raise()
	suite.Exec(t, m.db, insert("cached"))
	m.want("cached")
}

func TestTheMarkIsForgottenWhenTheServerCrashes(t *testing.T) {
	server := servers.PrivatePostgres(t)
	m := newMarked(t, server.URL, server.URL)
	m.usePositions()
	m.awaitMark()
	server.Kill()
	server.Start()
	// As if the crash had lost the last commits, whose positions are then drawn again.
	suite.Exec(t, m.db, "SELECT setval('outfuse_positions', 5); "+insert("redrawn")+"; SELECT setval('outfuse_positions', 5000)")
	m.want("redrawn")
}
