package postgres_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

// insertText is the documented INSERT.
const insertText = "INSERT INTO outfuse_messages (topic, message_key, body_text) VALUES ('orders', 'k', $1)"

func migrated(t *testing.T, dsn string) (*sql.DB, *postgres.SQLStore) {
	t.Helper()
	db, store := newPostgresSQL(t, dsn, postgres.Config{})
	suite.Check(t, store.Migrate(t.Context()))
	return db, store
}

func wantRefused(t *testing.T, db *sql.DB, advice, statement string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement, args...)
	suite.WantAdvice(t, err, advice)
}

func TestBodyTextIsStoredOnlyInBody(t *testing.T) {
	db, _ := migrated(t, servers.Postgres(t))
	suite.Exec(t, db, insertText, `é\n`)
	var (
		body []byte
		text sql.NullString
	)
	suite.Check(t, db.QueryRowContext(t.Context(), "SELECT body, body_text FROM outfuse_messages").Scan(&body, &text))
	if string(body) != `é\n` || text.Valid {
		t.Errorf("body is %q and body_text %+v", body, text)
	}
}

func TestBodyAndBodyTextTogetherAreRefused(t *testing.T) {
	db, store := migrated(t, servers.Postgres(t))
	const both = "INSERT INTO outfuse_messages (topic, message_key, body, body_text) VALUES ('orders', 'k', $1, $2)"
	wantRefused(t, db, "not both", both, []byte("bytes"), "text")
	wantRefused(t, db, "not both", both, []byte("bytes"), "")
	// An ORM names every column, and leaves those that it doesn't use empty.
	suite.Exec(t, db, both, nil, "one")
	suite.Exec(t, db, both, []byte{}, "two")
	suite.Exec(t, db, both, []byte("three"), nil)
	suite.WantBodies(t, store, "orders", "one", "two", "three")
}

func TestTheLimitOnBodyTextCountsBytes(t *testing.T) {
	db, _ := migrated(t, servers.Postgres(t))
	repeated := strings.Replace(insertText, "$1", "repeat('é', $1)", 1)
	suite.Exec(t, db, repeated, outbox.MaxBodyBytes/2)
	wantRefused(t, db, "at most 16 MiB", repeated, outbox.MaxBodyBytes/2+1)
}

func TestBodyTextIsNotLostWhereTriggersAreOff(t *testing.T) {
	dsn := servers.Postgres(t)
	db, store := migrated(t, dsn)
	replica, _ := newPostgresSQL(t, dsn+"&session_replication_role=replica", postgres.Config{})
	suite.Exec(t, replica, insertText, "kept")
	suite.Exec(t, db, "ALTER TABLE outfuse_messages DISABLE TRIGGER ALL")
	wantRefused(t, db, "body_text_needs_its_trigger", insertText, "refused")
	suite.WantBodies(t, store, "orders", "kept")
}

func TestBodyTextIsUTF8WhateverTheDatabasesEncoding(t *testing.T) {
	for _, encoding := range []string{"LATIN1", "SQL_ASCII"} {
		t.Run(encoding, func(t *testing.T) {
			u, err := url.Parse(servers.Postgres(t))
			suite.Check(t, err)
			admin, _ := newPostgresSQL(t, u.String(), postgres.Config{})
			u.Path += "_2"
			suite.Exec(t, admin, "CREATE DATABASE "+u.Path[1:]+" TEMPLATE template0 LOCALE 'C' ENCODING '"+encoding+"'")
			t.Cleanup(func() {
				_, err := admin.ExecContext(context.Background(), "DROP DATABASE "+u.Path[1:]+" WITH (FORCE)")
				suite.Check(t, err)
			})
			// This client sends UTF-8, but the server takes that for the database's encoding.
			mistaken, store := migrated(t, u.String()+"&client_encoding="+encoding)
			declared, _ := newPostgresSQL(t, u.String()+"&client_encoding=UTF8", postgres.Config{})

			suite.Exec(t, declared, insertText, "café")
			suite.Exec(t, mistaken, insertText, "tea")
			if encoding == "LATIN1" {
				wantRefused(t, declared, "no equivalent", insertText, "🫖")
				wantRefused(t, mistaken, "client_encoding UTF8", insertText, "thé")
				suite.WantBodies(t, store, "orders", "café", "tea")
			} else {
				suite.Exec(t, mistaken, insertText, "🫖")
				suite.WantBodies(t, store, "orders", "café", "tea", "🫖")
			}
		})
	}
}
