package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

func TestTheSnapshotIsThatOfTheCode(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	suite.Check(t, err)
	now, err := inspect(t.Context(), root)
	suite.Check(t, err)
	suite.Check(t, verify(filepath.Join(root, "api"), now))
}

const goSource = `package p
const Max = 16
var Default Config
func New(size int, more ...string) (*Client, error) { return nil, nil }
func Map[T any](v T, f func(v T)) {}
func Hidden() secret { return secret{} }
func Events() <-chan map[string][2]int { return nil }
type Config struct { Size int ` + "`json:\"size\"`" + `; base }
type base struct { Name string }
func (base) Check() {}
type Client struct { count int }
func (Client) Close() {}
type Store interface { Get(key string) error }
type Sealed interface { Kind(); sealed() }
type Number interface { ~int | ~int64 }
type Box[T any] struct { Value T }
type Ref struct { id string }
type Level int
type Alias = Config
type secret struct { Field int }
`

func TestEachChangeToAPackageIsJudged(t *testing.T) {
	judge(t, goSource, describeSource, []change{
		{"func New", "func Make", broken},
		{"size int,", "size int64,", broken},
		{"...string", "[]string", broken},
		{"Max = 16", "Max = 17", broken},
		{"Max = 16", "Max int = 16", broken},
		{"var Default Config", "var Default *Config", broken},
		{"Size int", "Size uint", broken},
		{`json:"size"`, `json:"length"`, broken},
		{"Name string", "name string", broken},
		{"; base }", "; other base }", broken},
		{"func (base) Check() {}", "", broken},
		{"func (Client)", "func (*Client)", broken},
		{"id string", "id []byte", broken},
		{"Get(key string) error", "Get(key string) error; Put()", broken},
		{"Get(key string) error", "Get(key string) error; seal()", broken},
		{"Get(key string) error", "Get(key []byte) error", broken},
		{"Kind();", "", broken},
		{"~int | ~int64", "int | ~int64", broken},
		{"Map[T any]", "Map[T comparable]", broken},
		{"Box[T any]", "Box[T, U any]", broken},
		{"<-chan", "chan<-", broken},
		{"[2]int", "[3]int", broken},
		{"Level int", "Level string", broken},
		{"Alias = Config", "Alias Config", broken},
		{"Field int", "Field string", broken},
		{"package p", "package q", broken},

		{"const Max", "func More() {}\nconst Max", added},
		{"count int", "count int; Extra bool", added},
		{"Kind();", "Kind(); More();", added},
		{"const Max", "func (*Client) Flush() {}\nconst Max", added},

		{"size int,", "length int,", same},
		{"[T any](v T, f func(v T))", "[V interface{}](value V, f func(V))", same},
		{"count int", "count []int", same},
		{"count int", "total, more uint", same},
		{"var Default Config", "var Default Alias", same},
	})
}

const openAPISource = `openapi: 3.0.3
info: { title: T, version: "1" }
paths:
  /hold:
    post:
      summary: Hold
      parameters: [{ name: limit, in: query, schema: { type: integer } }]
      requestBody:
        content: { application/json: { schema: { required: [name], properties: { name: { type: string }, why: { enum: [a, b] } } } } }
      responses:
        "200":
          description: Done.
          content: { application/json: { schema: { required: [ids], properties: { ids: { type: array, items: { type: number } } } } } }
`

func TestEachChangeToARouteIsJudged(t *testing.T) {
	judge(t, openAPISource, describeOpenAPI, []change{
		{"/hold", "/stop", broken},
		{"post", "put", broken},
		{"name: limit", "name: most", broken},
		{"in: query", "in: query, required: true", broken},
		{"[name]", "[name, why]", broken},
		{"[a, b]", "[a]", broken},
		{"[ids]", "[]", broken},
		{"type: number", "type: string", broken},
		{`"200"`, `"201"`, broken},
		{"summary: Hold", "security: [{ token: [] }]", broken},
		{"[a, b]", "[a, b, c]", added},
		{"{ ids:", "{ more: { type: boolean }, ids:", added},
		{"summary: Hold", "summary: Stop", same},
	})
}

// allShown is a checkout whose manual shows all of its code.
func allShown(code snapshot) checkout { return checkout{code: code, documented: code} }

func TestARemovedPackageIsIncompatible(t *testing.T) {
	dir := t.TempDir()
	suite.Check(t, update(dir, allShown(snapshot{"a.txt": {"package a"}, "b/c.txt": {"package c"}})))
	wantVerdict(t, dir, allShown(snapshot{"a.txt": {"package a"}}), broken)
}

const shopSource = `package p
func New(Config) *Client { return nil }
func Open() {}
func InExample() {}
func ForContributors() {}
func Unshown() {}
type Config struct { Size int; Spare int }
type Client struct{}
func (*Client) Run() {}
func (*Client) Poke() {}
type Store interface { Get() }
type Unreached struct { Size bool }
`

func shopManual() fstest.MapFS {
	return fstest.MapFS{
		"README.md":            {Data: []byte("Unshown is only a word here.\n```go\np.New(cfg).Run()\n```\n")},
		"docs/settings.md":     {Data: []byte("Call `Open()`, set `Size`, and implement `p.Store`.")},
		"docs/other.md":        {Data: []byte("Another package has an `Unshown`.")},
		"docs/architecture.md": {Data: []byte("`p.ForContributors`")},
		"examples/a/main.go":   {Data: []byte(`import ours "` + release.Prefix + `p"; func main() { ours.InExample() }`)},
	}
}

func shop(t *testing.T, source string, files fstest.MapFS) checkout {
	now, err := withDocs(snapshot{"p.txt": describeSource(t, source)}, files)
	suite.Check(t, err)
	return now
}

func TestOnlyWhatTheManualShowsIsPromised(t *testing.T) {
	for _, c := range []change{
		{"func New", "func Make", broken},
		{"func Open", "func Dial", broken},
		{"func InExample", "func Other", broken},
		{"Size int", "Size uint", broken},
		{"Run()", "Run(int)", broken},
		{"Get()", "Get(int)", broken},
		{"Get()", "Get(); Put()", broken},

		{"func Unshown() {}", "", same},
		{"func ForContributors() {}", "", same},
		{"; Spare int", "", same},
		{"Poke()", "Poke(int)", same},
		{"Size bool", "Size string", same},
		{"func Open", "func More() {}\nfunc Open", same},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			dir := t.TempDir()
			suite.Check(t, update(dir, shop(t, shopSource, shopManual())))
			wantVerdict(t, dir, shop(t, strings.Replace(shopSource, c.from, c.to, 1), shopManual()), c.want)
		})
	}
}

func TestAPromiseOutlastsItsPlaceInTheManual(t *testing.T) {
	dir := t.TempDir()
	suite.Check(t, update(dir, shop(t, shopSource, shopManual())))
	wantVerdict(t, dir, shop(t, shopSource, fstest.MapFS{}), same)
	wantVerdict(t, dir, shop(t, strings.Replace(shopSource, "func Open() {}", "", 1), fstest.MapFS{}), broken)
}

func TestABreakNeedsItsNameAndAnUpgradeStepInTheChangelog(t *testing.T) {
	stays := snapshot{"core/p.txt": {"package p", "type Config struct"}, commandFile: {"outfuse relay"}}
	const unreleased = "# Changelog\n\n## Unreleased\n\n"
	for _, c := range []struct {
		file      string
		gone      []string
		changelog string
		want      verdict
	}{
		{"core/p.txt", []string{"func Open()"}, "", broken},
		{"core/p.txt", []string{"func Open()"}, unreleased + "- `p.Open` is gone.\n- Another thing. Upgrade: none.", broken},
		{"core/p.txt", []string{"func Open()"}, unreleased + "- `p.OpenAll` and `p` changed. Upgrade: call `Dial`.", broken},
		{"core/p.txt", []string{"func Open()"}, unreleased + "## v0.1.0\n\n- `p.Open` is gone. Upgrade: call `Dial`.", broken},
		{"core/p.txt", []string{"func Open()"}, unreleased + "### Upgrading\n\n### Fixed\n\n- `p.Open` is gone.", broken},
		{"core/p.txt", []string{"func Open()"}, unreleased + "- `p.Open` is gone.\n  **Upgrade:** call `Dial`.", announced},
		{"core/p.txt", []string{"func Open()"}, unreleased + "### Upgrade steps\n\n| `p.Open` | Call `Dial`. |", announced},
		{"core/p.txt", []string{"type Config field Size int"}, unreleased + "- `p.Config` changed. Upgrade: look.", broken},
		{"core/p.txt", []string{"type Config field Size int"}, unreleased + "- Upgrade: remove `p.Config.Size`.", announced},
		{"core/p.txt", []string{"type Old struct", "type Old field Size int"}, unreleased + "- Upgrade: remove `p.Old`.", announced},
		{commandFile, []string{"outfuse relay --fast bool"}, unreleased + "- Upgrade: restart `outfuse relay`.", broken},
		{commandFile, []string{"outfuse relay --fast bool"}, unreleased + "- Upgrade: leave out `relay --fast`.", announced},
		{commandFile, []string{"outfuse burn", "outfuse burn --all bool"}, unreleased + "- Upgrade: stop using `outfuse burn`.", announced},
		{routesFile, []string{"GET /api/dead 200.next string"}, unreleased + "- Upgrade: give `GET /api/dead/{id}` the token.", broken},
		{routesFile, []string{"GET /api/dead 200.next string"}, unreleased + "- Upgrade: give `GET /api/dead` the token.", announced},
	} {
		t.Run(c.gone[0]+" "+strings.TrimPrefix(c.changelog, unreleased), func(t *testing.T) {
			dir, before, now := t.TempDir(), maps.Clone(stays), allShown(stays)
			before[c.file], now.changelog = slices.Concat(stays[c.file], c.gone), c.changelog
			suite.Check(t, update(dir, allShown(before)))
			wantVerdict(t, dir, now, c.want)
		})
	}
}

// A verdict starts the error of verify.
type verdict string

const (
	same      verdict = ""
	added     verdict = "additions"
	announced verdict = "announced"
	broken    verdict = "incompatible"
)

type change struct {
	from, to string
	want     verdict
}

func judge(t *testing.T, source string, describe func(*testing.T, string) []string, changes []change) {
	for _, c := range changes {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			if !strings.Contains(source, c.from) {
				t.Fatal("the source lacks it")
			}
			dir := t.TempDir()
			suite.Check(t, update(dir, allShown(snapshot{"p.txt": describe(t, source)})))
			wantVerdict(t, dir, allShown(snapshot{"p.txt": describe(t, strings.Replace(source, c.from, c.to, 1))}), c.want)
		})
	}
}

// wantVerdict also checks that an update records any change but an incompatible one.
func wantVerdict(t *testing.T, dir string, now checkout, want verdict) {
	t.Helper()
	if err := verify(dir, now); (err == nil) != (want == same) || err != nil && !strings.HasPrefix(err.Error(), string(want)) {
		t.Fatalf("got %v, want %q", err, want)
	}
	for _, err := range []error{update(dir, now), verify(dir, now)} {
		if (err != nil) != (want == broken) {
			t.Fatalf("an update gave %v", err)
		}
	}
}

func describeSource(t *testing.T, source string) []string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	suite.Check(t, err)
	pkg, err := new(types.Config).Check(release.Prefix+"p", files, []*ast.File{file}, nil)
	suite.Check(t, err)
	return describePackage(pkg)
}

func describeOpenAPI(t *testing.T, source string) []string {
	file := filepath.Join(t.TempDir(), "openapi.yaml")
	suite.Check(t, os.WriteFile(file, []byte(source), 0o600))
	promises, err := describeRoutes(file)
	suite.Check(t, err)
	return promises
}
