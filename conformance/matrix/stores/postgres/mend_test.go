package postgres_test

import (
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/stores/postgres"
)

func TestTheRefusalOutlastsASequenceThatCatchesUp(t *testing.T) {
	dsn := servers.Postgres(t)
	db, store := migrated(t, dsn)
	suite.Exec(t, db, "SELECT setval('outfuse_positions', 9)")
	suite.Exec(t, db, insertText, "created")
	suite.Exec(t, db, "SELECT setval('outfuse_positions', 1)")
	suite.Exec(t, db, insertText, "paid")
	suite.WantUnusable(t, store.Check(t.Context()), "is behind")

	suite.Exec(t, db, "INSERT INTO outfuse_messages (topic) SELECT 'other' FROM generate_series(1, 9)")
	suite.Exec(t, db, insertText, "shipped")
	_, restarted := newPostgresSQL(t, dsn, postgres.Config{})
	suite.WantUnusable(t, restarted.Check(t.Context()), "is behind")
	suite.Check(t, restarted.Migrate(t.Context()))
	suite.WantBodies(t, store, "orders", "created", "paid", "shipped")
}

// The second statement began first, and waited for a row's lock.
func TestMendingAMinvalueKeepsMessagesThatAreInOrder(t *testing.T) {
	db, store := migrated(t, servers.Postgres(t))
	suite.Exec(t, db, `ALTER SEQUENCE outfuse_positions MINVALUE 0; INSERT INTO outfuse_messages (topic, message_key, body_text, queued_at)
		VALUES ('orders', 'k', '1', now()), ('orders', 'k', '2', now() - interval '1 s')`)
	suite.Check(t, store.Migrate(t.Context()))
	suite.WantBodies(t, store, "orders", "1", "2")
}

// A relay of the release before doesn't refuse, so it can be acknowledging messages that the mend
// moves. If the mend asked for the table's lock while it held those rows, the two would deadlock.
func TestSortingTheMessagesNeedsNoLockOnTheTable(t *testing.T) {
	dsn := servers.Postgres(t)
	db, store := migrated(t, dsn)
	suite.Exec(t, db, "ALTER SEQUENCE outfuse_positions INCREMENT -1 RESTART 9")
	suite.Exec(t, db, insertText, "1")
	suite.Exec(t, db, insertText, "2")
	// This stops the mend when it moves its first message.
	suite.Exec(t, db, `CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN OLD; END';
		CREATE TRIGGER pause BEFORE DELETE ON outfuse_messages FOR EACH ROW EXECUTE FUNCTION pause()`)
	relay, _ := sessions(t, dsn)
	suite.Exec(t, relay, "SELECT pg_advisory_lock(7)")
	done := make(chan error, 1)
	go func() { done <- store.Migrate(t.Context()) }()
	suite.Eventually(t, "the mend is moving messages", func() bool {
		return ask[bool](t, db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')")
	})
	suite.WantUnusable(t, store.Check(t.Context()), "outfuse migrate")

	suite.Exec(t, relay, "BEGIN; LOCK outfuse_messages IN ROW EXCLUSIVE MODE; SELECT pg_advisory_unlock(7)")
	suite.Eventually(t, "the mend ends while the relay's transaction is open", func() bool { return len(done) > 0 })
	suite.Exec(t, relay, "COMMIT")
	suite.Check(t, <-done)
	suite.WantBodies(t, store, "orders", "1", "2")
}

func TestMigrateFailsIfRowSecurityKeepsItFromMending(t *testing.T) {
	dsn := servers.Postgres(t)
	db, relay := newPostgresSQL(t, dsn, postgres.Config{})
	owner := newRole(t, dsn)
	suite.Exec(t, db, "GRANT CREATE ON SCHEMA public TO "+owner.name)
	suite.Check(t, owner.store.Migrate(t.Context()))
	suite.Exec(t, db, "ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; ALTER SEQUENCE outfuse_positions CACHE 100")

	err := owner.store.Migrate(t.Context())
	suite.WantUnusable(t, err, "CACHE 100")
	suite.WantUnusable(t, err, "FOR ALL TO "+owner.name+" USING (true)")
	suite.Exec(t, db, "CREATE POLICY owner ON outfuse_messages FOR ALL TO "+owner.name+" USING (true)")
	suite.Check(t, owner.store.Migrate(t.Context()))
	suite.Check(t, relay.Check(t.Context()))
}

func TestAPolicyForEveryoneDoesNotExcuseSupabasesPublicRoles(t *testing.T) {
	db, store := migrated(t, likeSupabase(t))
	for _, table := range []string{"messages", "shelf", "records", "inbox", "epoch", "migrations"} {
		suite.Exec(t, db, strings.ReplaceAll("ALTER TABLE @ ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON @ FOR ALL USING (true); GRANT ALL ON @ TO anon", "@", "outfuse_"+table))
	}
	suite.WantUnusable(t, store.Check(t.Context()), "Supabase")
	suite.Check(t, store.Migrate(t.Context()))
	wantPublicRights(t, db, "")
}

func TestMigrateKeepsADeliberateGrantToAdd(t *testing.T) {
	const add = "INSERT INTO outfuse_messages (topic) VALUES ('orders')"
	for name, upgrade := range upgrades(t) {
		t.Run("with a policy, by "+name, func(t *testing.T) {
			db, store := atVersion1(t, likeSupabase(t))
			suite.Exec(t, db, `ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY; GRANT INSERT ON outfuse_messages TO authenticated;
				CREATE POLICY adding ON outfuse_messages FOR INSERT TO authenticated WITH CHECK (true)`)
			suite.Check(t, upgrade(t.Context(), db, store))
			suite.Check(t, store.Check(t.Context()))
			wantPublicRights(t, db, "authenticated outfuse_messages")
			suite.Exec(t, db, "SET LOCAL ROLE authenticated; "+add)
		})
	}
	t.Run("after a stray grant", func(t *testing.T) {
		db, store := migrated(t, likeSupabase(t))
		suite.Exec(t, db, "GRANT INSERT ON outfuse_messages TO authenticated; GRANT SELECT ON ALL TABLES IN SCHEMA public TO anon, authenticated")
		suite.Check(t, store.Migrate(t.Context()))
		suite.Check(t, store.Check(t.Context()))
		wantPublicRights(t, db, "authenticated outfuse_messages")
		suite.Exec(t, db, "SET LOCAL ROLE authenticated; "+add)
	})
}
