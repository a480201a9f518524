package postgres_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
)

// role is a new one with no rights, and a pool and a store that act as it.
type role struct {
	name  string
	db    *sql.DB
	store *postgres.SQLStore
}

func newRole(t *testing.T, dsn string) role {
	admin, _ := newPostgresSQL(t, dsn, postgres.Config{})
	r := role{name: "role_" + strings.ToLower(rand.Text())}
	suite.Exec(t, admin, "CREATE ROLE "+r.name)
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP OWNED BY "+r.name+"; DROP ROLE "+r.name)
		suite.Check(t, err)
	})
	r.db, r.store = newPostgresSQL(t, dsn+"&role="+r.name, postgres.Config{Logger: slog.New(slog.DiscardHandler)})
	return r
}

const grantSweeping = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO "

func TestRowSecurityThatHidesRowsIsNamed(t *testing.T) {
	dsn := servers.Postgres(t)
	db, _ := migrated(t, dsn)
	relay, group, other := newRole(t, dsn), newRole(t, dsn), newRole(t, dsn)
	suite.Exec(t, db, grantSweeping+relay.name+"; GRANT "+group.name+" TO "+relay.name)
	fill := strings.NewReplacer("RELAY", relay.name, "GROUP", group.name, "OTHER", other.name)

	for _, table := range []string{"messages", "shelf", "records", "inbox", "epoch", "migrations"} {
		table = "outfuse_" + table
		suite.Exec(t, db, "ALTER TABLE "+table+" ENABLE ROW LEVEL SECURITY")
		suite.WantUnusable(t, relay.store.Check(t.Context()), "row security hides rows of "+table)
		suite.Exec(t, db, "ALTER TABLE "+table+" DISABLE ROW LEVEL SECURITY")
	}

	suite.Exec(t, db, "ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY")
	for _, c := range []struct {
		hidden   string // from which command, if any
		policies []string
	}{
		{"SELECT", []string{"USING (topic <> 'secret')"}},
		{"SELECT", []string{"TO OTHER USING (true)"}},
		{"SELECT", []string{"WITH CHECK (true)"}},
		{"SELECT", []string{"AS RESTRICTIVE USING (true)"}},
		{"UPDATE", []string{"FOR SELECT USING (true)", "FOR DELETE USING (true)"}},
		{"DELETE", []string{"FOR SELECT USING (true)", "FOR UPDATE USING (true)"}},
		{"DELETE", []string{"USING (true)", "AS RESTRICTIVE FOR DELETE TO GROUP USING (false)"}},
		{"", []string{"USING (true)"}},
		{"", []string{"TO GROUP USING (true)", "USING (false)"}},
		{"", []string{"TO RELAY USING (true)", "AS RESTRICTIVE TO OTHER USING (false)"}},
	} {
		t.Run(strings.Join(c.policies, ", "), func(t *testing.T) {
			for i, policy := range c.policies {
				name := "p" + strings.Repeat("p", i) + " ON outfuse_messages "
				suite.Exec(t, db, "CREATE POLICY "+name+fill.Replace(policy))
				defer suite.Exec(t, db, "DROP POLICY "+name)
			}
			if c.hidden == "" {
				suite.Exec(t, db, insertText, "seen")
				suite.WantBodies(t, relay.store, "orders", "seen")
				return
			}
			reason := "row security hides rows of outfuse_messages from " + c.hidden + " by the role " + relay.name
			suite.WantUnusable(t, relay.store.Check(t.Context()), reason)
		})
	}
}

func TestARunningSweeperNoticesThatItsQueueOnlySeemsEmpty(t *testing.T) {
	dsn := servers.Postgres(t)
	db, _ := migrated(t, dsn)
	relay := newRole(t, dsn)
	suite.Exec(t, db, insertText, "hidden")
	suite.Exec(t, db, grantSweeping+relay.name+"; ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY")
	sweep := func() error {
		_, err := relay.store.Topics(t.Context(), outbox.TopicsQuery{})
		return err
	}
	for range 9 {
		suite.Check(t, sweep()) // an idle sweep costs no further query
	}
	suite.WantUnusable(t, sweep(), "row security")
	suite.WantUnusable(t, sweep(), "row security")
}

func TestRowSecurityHidesRowsFromTheOwnerOnlyIfForced(t *testing.T) {
	dsn := servers.Postgres(t)
	db, _ := newPostgresSQL(t, dsn, postgres.Config{})
	owner := newRole(t, dsn)
	suite.Exec(t, db, "GRANT CREATE ON SCHEMA public TO "+owner.name)
	suite.Check(t, owner.store.Migrate(t.Context()))
	suite.Exec(t, db, insertText, "seen")

	suite.Exec(t, db, "ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY")
	suite.Check(t, owner.store.Check(t.Context()))
	suite.Exec(t, db, "ALTER TABLE outfuse_messages FORCE ROW LEVEL SECURITY")
	suite.WantUnusable(t, owner.store.Check(t.Context()), "row security")
	suite.Check(t, owner.store.Migrate(t.Context())) // as an application that only adds does when it starts
	suite.Exec(t, db, "ALTER ROLE "+owner.name+" BYPASSRLS")
	suite.WantBodies(t, owner.store, "orders", "seen")
}

// likeSupabase returns a database whose default privileges give everything new to anon and authenticated.
func likeSupabase(t *testing.T) string {
	dsn := servers.Postgres(t)
	db, _ := newPostgresSQL(t, dsn, postgres.Config{})
	for _, name := range []string{"anon", "authenticated"} {
		suite.Exec(t, db, "DO $$ BEGIN CREATE ROLE "+name+"; EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL; END $$")
	}
	for _, kind := range []string{"TABLES", "SEQUENCES", "FUNCTIONS"} {
		suite.Exec(t, db, "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON "+kind+" TO anon, authenticated")
	}
	return dsn
}

// wantPublicRights wants anon and authenticated to have rights to these objects and no others.
func wantPublicRights(t *testing.T, db *sql.DB, want string) {
	t.Helper()
	got := ask[string](t, db, `SELECT coalesce(string_agg(who || ' ' || name, ', ' ORDER BY who, name), '')
		FROM unnest('{anon, authenticated}'::name[]) who, LATERAL (
			SELECT relname FROM pg_class WHERE relname LIKE 'outfuse%' AND CASE relkind
				WHEN 'r' THEN has_table_privilege(who, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')
				WHEN 'S' THEN has_sequence_privilege(who, oid, 'SELECT, USAGE, UPDATE') END
			UNION ALL
			SELECT proname FROM pg_proc WHERE proname LIKE 'outfuse%' AND has_function_privilege(who, oid, 'EXECUTE')
		) objects (name)`)
	if got != want {
		t.Errorf("the public's roles have rights to %q, want %q", got, want)
	}
}

func TestSupabasesPublicRolesGetNothing(t *testing.T) {
	t.Run("fresh", func(t *testing.T) {
		db, _ := migrated(t, likeSupabase(t))
		wantPublicRights(t, db, "")
	})
	for name, upgrade := range upgrades(t) {
		t.Run("from version 1 by "+name, func(t *testing.T) {
			db, store := atVersion1(t, likeSupabase(t))
			suite.Check(t, upgrade(t.Context(), db, store))
			wantPublicRights(t, db, "")
		})
	}
	t.Run("granted again, as by a restore", func(t *testing.T) {
		db, store := migrated(t, likeSupabase(t))
		for _, kind := range []string{"TABLES", "SEQUENCES", "FUNCTIONS"} {
			suite.Exec(t, db, "GRANT ALL ON ALL "+kind+" IN SCHEMA public TO anon, authenticated")
		}
		suite.WantUnusable(t, store.Check(t.Context()), "Supabase")
		suite.Check(t, store.Migrate(t.Context()))
		wantPublicRights(t, db, "")
	})
	t.Run("but for the documented grant to add", func(t *testing.T) {
		db, store := atVersion1(t, likeSupabase(t))
		suite.Exec(t, db, "REVOKE ALL ON ALL TABLES IN SCHEMA public FROM authenticated; GRANT INSERT ON outfuse_messages TO authenticated")
		suite.Check(t, store.Migrate(t.Context()))
		suite.Check(t, store.Check(t.Context()))
		wantPublicRights(t, db, "authenticated outfuse_messages")
	})
}

func TestOtherRolesKeepTheirRightsThroughTheMigration(t *testing.T) {
	for _, how := range []string{"default privileges", "grants"} {
		t.Run(how, func(t *testing.T) {
			dsn := likeSupabase(t)
			app, relay := newRole(t, dsn), newRole(t, dsn)
			db, store := newPostgresSQL(t, dsn, postgres.Config{})
			if how == "default privileges" {
				suite.Exec(t, db, "ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO "+app.name+
					"; ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO "+relay.name)
			}
			suite.Exec(t, db, printed(t, store, 1))
			if how == "grants" {
				suite.Exec(t, db, "GRANT INSERT ON outfuse_messages TO "+app.name+"; "+grantSweeping+relay.name)
			}
			suite.Check(t, store.Migrate(t.Context()))

			suite.Exec(t, app.db, insertText, "inserted")
			suite.Add(t, storetest.Backend{Begin: suite.BeginSQL(app.db, app.store)}, outbox.Message{Topic: "orders", Key: "k", Body: []byte("added")})
			// The relay was never granted the sequence, but must notice this.
			suite.Exec(t, db, "SELECT setval('outfuse_positions', 1)")
			suite.WantUnusable(t, relay.store.Check(t.Context()), "is behind")
			suite.WantAdvice(t, relay.store.Migrate(t.Context()), "must be owner")
			suite.Check(t, store.Migrate(t.Context()))
			suite.WantBodies(t, relay.store, "orders", "inserted", "added")
		})
	}
}

// The command checks the store before it adds a message.
func TestARoleThatMayOnlyAddPassesTheCheck(t *testing.T) {
	dsn := servers.Postgres(t)
	db, _ := migrated(t, dsn)
	app := newRole(t, dsn)
	suite.Exec(t, db, "GRANT INSERT ON outfuse_messages TO "+app.name+"; GRANT SELECT ON outfuse_migrations TO "+app.name+
		"; ALTER TABLE outfuse_messages ENABLE ROW LEVEL SECURITY; CREATE POLICY adding ON outfuse_messages FOR INSERT WITH CHECK (true)")
	suite.Check(t, app.store.Check(t.Context()))
	suite.Exec(t, app.db, insertText, "added")
}
