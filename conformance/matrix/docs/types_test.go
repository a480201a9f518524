//go:build unix

package docs_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// library has the packages that the manual speaks of, by the names that it gives them.
type library struct {
	paths    map[string]string
	importer types.Importer
}

func newLibrary(t *testing.T) library {
	t.Helper()
	l := library{paths: map[string]string{
		"http": "net/http", "rand": "crypto/rand", "sql": "database/sql", "pgx": "github.com/jackc/pgx/v5", "natsgo": "github.com/nats-io/nats.go",
		"kgo": "github.com/twmb/franz-go/pkg/kgo", "scram": "github.com/twmb/franz-go/pkg/sasl/scram",
		"aws": "github.com/aws/aws-sdk-go-v2/aws", "config": "github.com/aws/aws-sdk-go-v2/config", "awssqs": "github.com/aws/aws-sdk-go-v2/service/sqs",
	}}
	for _, name := range []string{"context", "errors", "fmt", "os", "strings", "testing", "time"} {
		l.paths[name] = name
	}
	ours, err := release.Importable(t.Context(), root)
	suite.Check(t, err)
	for _, pkg := range ours {
		l.paths[path.Base(pkg)] = pkg
	}
	l.importer, err = release.Importer(t.Context(), root, slices.Collect(maps.Values(l.paths)))
	suite.Check(t, err)
	return l
}

// compile checks the types of declarations, or of statements in a function that returns an error.
func (l library) compile(b block) error {
	var source strings.Builder
	source.WriteString("package fragment\n")
	for name, pkg := range l.paths {
		fmt.Fprintf(&source, "import %s %q\n", name, pkg)
	}
	form := "var ctx context.Context\n%s\nfunc _() error {\n%sreturn nil\n}"
	if strings.HasPrefix(b.code, "func ") {
		form = "%s\n%s"
	}
	fmt.Fprintf(&source, form, b.given, "//line fragment:1\n"+b.code)

	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source.String(), 0)
	if err != nil {
		return err
	}
	var errs []error
	checker := types.Config{Importer: l.importer, Error: func(err error) {
		if !strings.HasSuffix(err.Error(), " and not used") && !strings.Contains(err.Error(), "declared and not used") {
			errs = append(errs, err)
		}
	}}
	_, _ = checker.Check("fragment", files, []*ast.File{file}, nil) // Error has had each one
	return errors.Join(errs...)
}

func TestEachFragmentCompiles(t *testing.T) {
	l := newLibrary(t)
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if !b.isFragment() {
				continue
			}
			if err := l.compile(b); err != nil {
				t.Errorf("%s: %v\n%s", p.path, err, b.code)
			}
		}
	}
}

func TestEachSettingHasARow(t *testing.T) {
	l := newLibrary(t)
	tables := make(map[string]string)
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*)` \\| \\[.*\\]\\((.*)#(.*)\\)").FindAllStringSubmatch(readPage(t, "docs/settings.md").text, -1) {
		section := readPage(t, "docs/"+row[2]).sections()[row[3]]
		// A section with several tables heads each with its type.
		for _, table := range regexp.MustCompile(`(?m)^\|.* Default \|.*\n(\|.*\n)+`).FindAllString(section, -1) {
			if tables[row[1]] == "" || strings.HasPrefix(table, "| `"+row[1]+"`") {
				tables[row[1]] = table
			}
		}
	}
	for name, pkgPath := range l.paths {
		// The kits are for those who write a plugin.
		if !strings.HasPrefix(pkgPath, release.Prefix) || strings.HasSuffix(name, "kit") || name == "sqlstore" {
			continue
		}
		pkg, err := l.importer.Import(pkgPath)
		suite.Check(t, err)
		for _, typeName := range pkg.Scope().Names() {
			table, listed := tables[name+"."+typeName]
			config, isStruct := pkg.Scope().Lookup(typeName).Type().Underlying().(*types.Struct)
			if !isStruct || !token.IsExported(typeName) || !listed && !strings.HasSuffix(typeName, "Config") {
				continue
			}
			delete(tables, name+"."+typeName)
			for field := range config.Fields() {
				if field.Exported() && !regexp.MustCompile("(?m)^\\|[^|]*[`.]"+field.Name()+"`").MatchString(table) {
					t.Errorf("settings.md leads to no row for %s.%s.%s", name, typeName, field.Name())
				}
			}
		}
	}
	for name := range tables {
		t.Errorf("settings.md lists %s, which doesn't exist", name)
	}
}
