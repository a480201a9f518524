package main

import (
	"context"
	"go/importer"
	"go/token"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// describePackages reads the export data of each package that a user can import.
func describePackages(ctx context.Context, root string) (snapshot, error) {
	paths, err := importable(ctx, root)
	if err != nil {
		return nil, err
	}
	out, err := runGo(ctx, root, "list", append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	if err != nil {
		return nil, err
	}
	exports := make(map[string]string)
	for _, line := range lines(out) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })

	s := make(snapshot)
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			return nil, err
		}
		s[strings.TrimPrefix(path, release.Prefix)+".txt"] = describePackage(pkg)
	}
	return s, nil
}

func importable(ctx context.Context, root string) (paths []string, _ error) {
	published, err := release.Published(ctx, root)
	if err != nil {
		return nil, err
	}
	out, err := runGo(ctx, root, "list", "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.Module.Path}} {{.ImportPath}}{{end}}`, "work")
	for _, line := range lines(out) {
		module, path, _ := strings.Cut(line, " ")
		if slices.Contains(published, strings.TrimPrefix(module, release.Prefix)) && !isInternal(path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }
