//go:build unix

package command

import (
	"database/sql"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/admin"
	_ "github.com/outfuse/outfuse/stores/sqlite" // the driver "sqlite"
)

// site is a store, and a directory in which to run commands on it.
type site struct {
	t   testing.TB
	dir string
	env []string
	// driver and source reach the store through database/sql.
	driver, source string
}

// newSQLite returns a site whose store is the default one, and doesn't exist yet.
func newSQLite(t testing.TB) *site {
	dir := t.TempDir()
	return &site{t: t, dir: dir, driver: "sqlite", source: filepath.Join(dir, "outfuse.db") + "?_pragma=busy_timeout(3000)"}
}

func newPostgres(t testing.TB, url string) *site {
	return &site{t: t, dir: t.TempDir(), env: []string{"OUTFUSE_STORE=" + url}, driver: "pgx", source: url}
}

// migratedPostgres returns a site on the shared server.
func migratedPostgres(t testing.TB) *site {
	s := newPostgres(t, servers.Postgres(t))
	s.run("migrate").says("up to date")
	return s
}

// stores gives, by name, a site on each store that is ready for send and relay.
func stores() map[string]func(testing.TB) *site {
	return map[string]func(testing.TB) *site{"SQLite": newSQLite, "PostgreSQL": migratedPostgres}
}

func onEachStore(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	for name, open := range stores() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// run starts a command, and doesn't wait for it.
func (s *site) run(args ...string) *process {
	s.t.Helper()
	return s.pipe(nil, args...)
}

func (s *site) pipe(stdin io.Reader, args ...string) *process {
	s.t.Helper()
	return startProcess(s.t, s.dir, s.env, stdin, args...)
}

func (s *site) send(lines string) {
	s.t.Helper()
	s.pipe(strings.NewReader(lines), "send").says("Added")
}

// relay starts one that sweeps every 100 ms, and so cools down in a second.
func (s *site) relay(to string, args ...string) *process {
	s.t.Helper()
	return s.run(slices.Concat([]string{"relay", "--to", to}, unlessGiven(args, "--interval", "100ms"), unlessGiven(args, "--log-format", "json"), args)...)
}

// unlessGiven returns a flag and its value, unless args has that flag, which may not be repeated.
func unlessGiven(args []string, flag, value string) []string {
	if slices.Contains(args, flag) {
		return nil
	}
	return []string{flag, value}
}

func (s *site) status() []admin.TopicStatus {
	s.t.Helper()
	return decodeLines[admin.Status](s.t, s.run("status", "--json").exits(0).stdout.String())[0].Topics
}

// topic returns the zero status for a topic that isn't listed.
func (s *site) topic(name string) admin.TopicStatus {
	s.t.Helper()
	for _, t := range s.status() {
		if t.Topic == name {
			return t
		}
	}
	return admin.TopicStatus{}
}

// awaitEmpty waits until nothing is pending, except on the topics given.
func (s *site) awaitEmpty(except ...string) {
	s.t.Helper()
	eventually(s.t, "the queue is empty", func() bool {
		return !slices.ContainsFunc(s.status(), func(t admin.TopicStatus) bool { return t.Pending > 0 && !slices.Contains(except, t.Topic) })
	})
}

// deadLetter is a line of `dead list --json`.
type deadLetter struct {
	ID     string `json:"id"`
	Topic  string `json:"topic"`
	Reason string `json:"reason"`
}

func (s *site) dead(selection ...string) []deadLetter {
	s.t.Helper()
	return decodeLines[deadLetter](s.t, s.run(append([]string{"dead", "list", "--json"}, selection...)...).exits(0).stdout.String())
}

func (s *site) wantDead(want ...deadLetter) {
	s.t.Helper()
	if got := s.dead(); !slices.Equal(got, want) {
		s.t.Errorf("the dead letters are %v, want %v", got, want)
	}
}

func (s *site) exec(statement string) error {
	db, err := sql.Open(s.driver, s.source)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(s.t.Context(), statement)
	return err
}

// wantNoFiles covers temporary files too, since they go to the same directory.
func (s *site) wantNoFiles() {
	s.t.Helper()
	if files, err := os.ReadDir(s.dir); len(files) > 0 || err != nil {
		s.t.Errorf("found %v, %v", files, err)
	}
}
