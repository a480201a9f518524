package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

func TestTheSnapshotIsThatOfTheCode(t *testing.T) {
	root, err := filepath.Abs("../../../..")
	suite.Check(t, err)
	now, err := describe(t.Context(), root)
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

func TestARemovedPackageIsIncompatible(t *testing.T) {
	dir := t.TempDir()
	suite.Check(t, update(dir, snapshot{"a.txt": {"package a"}, "b/c.txt": {"package c"}}, false))
	wantVerdict(t, dir, snapshot{"a.txt": {"package a"}}, broken)
}

// A verdict starts the error of verify.
type verdict string

const (
	same   verdict = ""
	added  verdict = "additions"
	broken verdict = "incompatible"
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
			suite.Check(t, update(dir, snapshot{"p.txt": describe(t, source)}, false))
			wantVerdict(t, dir, snapshot{"p.txt": describe(t, strings.Replace(source, c.from, c.to, 1))}, c.want)
		})
	}
}

// wantVerdict also checks that only force gets an incompatible change into the snapshot.
func wantVerdict(t *testing.T, dir string, now snapshot, want verdict) {
	t.Helper()
	if err := verify(dir, now); (err == nil) != (want == same) || err != nil && !strings.HasPrefix(err.Error(), string(want)) {
		t.Fatalf("got %v, want %q", err, want)
	}
	if want == broken && (update(dir, now, false) == nil || verify(dir, now) == nil) {
		t.Fatal("the update needed no force")
	}
	suite.Check(t, update(dir, now, want == broken))
	suite.Check(t, verify(dir, now))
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
