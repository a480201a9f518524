//go:build unix

package docs_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"  // the driver "pgx"
	_ "github.com/microsoft/go-mssqldb" // the driver "sqlserver"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/postgres"
	_ "github.com/outfuse/outfuse/stores/sqlite" // the driver "sqlite"
)

func followStores(t *testing.T, p *page) {
	main, insertOne := p.take(t, "go"), p.take(t, "js")
	insertText, insertBytes, insertCast := p.take(t, "sql"), p.take(t, "sql"), p.take(t, "sql")
	const teapot, awkward = "one teapot", `{"a":"C:\\new\\table \"it's\"\n é🫖"}`
	onSQL := func(driver, insert string, body any) func(*testing.T, string) {
		return func(t *testing.T, url string) {
			db, err := sql.Open(driver, url)
			suite.Check(t, err)
			defer db.Close()
			suite.Exec(t, db, insert, body)
		}
	}
	if !strings.Contains(insertCast, suite.CastToUTF8) {
		t.Errorf("the page has %s, but the store's tests try %s", insertCast, suite.CastToUTF8)
	}
	for _, store := range []struct {
		name string
		url  func(testing.TB) string
		// insert adds a message as another language would.
		insert func(t *testing.T, url string)
		body   string
	}{
		{"PostgreSQL", servers.Postgres, onSQL("pgx", insertText, awkward), awkward},
		{"MySQL", func(t testing.TB) string { return servers.MySQLDSN(servers.MySQL(t)) }, onSQL("mysql", insertBytes, []byte(awkward)), awkward},
		{"MS SQL", servers.SQLServer, onSQL("sqlserver", strings.Replace(insertBytes, "?", "@p1", 1), []byte(awkward)), awkward},
		{"SQLite", func(t testing.TB) string { return filepath.Join(t.TempDir(), "shop.db") }, onSQL("sqlite", insertBytes, []byte(awkward)), awkward},
		// The example names its own database, so it stays off any server that isn't ours.
		{"MongoDB", func(t testing.TB) string { return servers.PrivateMongoDB(t).URL }, onMongoDB(insertOne), teapot},
		{"DynamoDB", func(testing.TB) string { return rand.Text() }, nil, ""},
	} {
		example := p.take(t, "go")
		t.Run(store.name, func(t *testing.T) {
			s, url := newShell(t), store.url(t)
			s.env = append(s.env, "DATABASE_URL="+url)
			if store.name == "DynamoDB" {
				s.env = append(slices.DeleteFunc(s.env, func(v string) bool { return strings.HasPrefix(v, "AWS_") }), servers.AWSEnv(servers.DynamoDB(t))...)
			}
			wantOutput(s, p.printed(t), main, example)
			if store.insert != nil {
				store.insert(t, url)
				s.want("./program | LC_ALL=C sort", p.printed(t)+strings.Replace(p.printed(t), teapot, store.body, 1))
			}
		})
	}
}

// onMongoDB does what mongosh would, with the script's document respelt as Extended JSON.
func onMongoDB(script string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		call := regexp.MustCompile(`^db\.(\w+)\.insertOne\((.*)\)\n$`).FindStringSubmatch(script)
		if call == nil {
			t.Fatalf("%q is no insertOne", script)
		}
		text := regexp.MustCompile(`(\w+): `).ReplaceAllString(call[2], `"$1": `)
		text = strings.Replace(text, "Timestamp(0, 0)", `{"$timestamp": {"t": 0, "i": 0}}`, 1)
		var document bson.D
		suite.Check(t, bson.UnmarshalExtJSON([]byte(text), false, &document))

		client, err := mongo.Connect(options.Client().ApplyURI(url))
		suite.Check(t, err)
		_, err = client.Database("shop").Collection(call[1]).InsertOne(t.Context(), document)
		suite.Check(t, err)
		suite.Check(t, client.Disconnect(t.Context()))
	}
}

func followMovingIn(t *testing.T, p *page) {
	table, handOver, cleanUp := p.take(t, "sql"), p.take(t, "sql"), p.take(t, "sql")
	pool, err := pgxpool.New(t.Context(), servers.Postgres(t))
	suite.Check(t, err)
	defer pool.Close()
	exec := func(script string) {
		t.Helper()
		_, err := pool.Exec(t.Context(), script)
		suite.Check(t, err)
	}
	const oldWriter = `INSERT INTO outbox (topic, aggregate_id, event_type, payload)
		SELECT 'orders', '7', 'paid', jsonb_build_array(n, 'é\') FROM generate_series(%d, %d) n`

	exec(table)
	exec(fmt.Sprintf(oldWriter, 1, 12))
	exec("UPDATE outbox SET published_at = now() WHERE id <= 2")
	store, err := postgres.New(pool, postgres.Config{DisableNotify: true})
	suite.Check(t, err)
	suite.Check(t, store.Migrate(t.Context()))
	exec(handOver)
	exec(fmt.Sprintf(oldWriter, 13, 14))
	exec("BEGIN; " + fmt.Sprintf(oldWriter, 15, 15) + "; ROLLBACK")
	exec(cleanUp)

	head, err := store.Head(t.Context(), outbox.HeadQuery{Topic: "orders", Limit: 100, MaxBytes: 1 << 20})
	suite.Check(t, err)
	var got, want []string
	for _, e := range head.Entries {
		got = append(got, fmt.Sprintf("%s %s %s %s", e.ID, e.Key, e.Type, e.Body))
	}
	for n := 3; n <= 14; n++ {
		want = append(want, fmt.Sprintf(`%d 7 paid [%[1]d, "é\\"]`, n))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the queue has %q, want %q", got, want)
	}
}

// finishedStore stands for a reader's work.
const finishedStore = `package mystore

import "github.com/outfuse/outfuse/core/memory"

type Store = memory.Store

func newMemory() *Store { return memory.NewStore(memory.Config{}) }
`

func followWritingAStore(t *testing.T, p *page) {
	s := newShell(t)
	s.run(p.take(t, "sh"))
	s.cd("mystore")
	s.save("store.go", p.take(t, "go"))
	test, records := p.take(t, "go"), p.take(t, "sh")
	s.save("store_test.go", test)
	if out, err := s.try(records); err == nil || !strings.Contains(out, "nil pointer") {
		t.Fatalf("a store that does nothing gave %v:\n%s", err, out)
	}

	s.swaps = []string{
		"&Store{}", "newMemory()", "&Tx{}", "store.Begin()",
		"Backend{Store: store,", "Backend{Store: store, Inbox: storetest.BindInbox(store),",
	}
	s.save("store.go", finishedStore)
	s.save("store_test.go", test)
	for _, step := range []string{records, p.take(t, "sh"), p.take(t, "sh"), p.take(t, "sh")} {
		if out := s.run(strings.TrimSpace(step) + " -v"); !strings.Contains(out, "--- PASS: TestStore/") {
			t.Errorf("%s ran no case:\n%s", step, out)
		}
	}
}
