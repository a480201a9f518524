package release

import (
	"context"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Importable returns the paths of the packages that a user can import. Root is the checkout.
func Importable(ctx context.Context, root string) (paths []string, _ error) {
	published, err := Published(ctx, root)
	if err != nil {
		return nil, err
	}
	out, err := RunGo(ctx, root, "list", "-find", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.Module.Path}} {{.ImportPath}}{{end}}`, "work")
	for line := range strings.Lines(string(out)) {
		module, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		if slices.Contains(published, strings.TrimPrefix(module, Prefix)) && !IsInternal(path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// IsInternal reports whether a package is closed to users.
func IsInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// Importer compiles the packages, and returns a reader of their export data.
func Importer(ctx context.Context, root string, paths []string) (types.Importer, error) {
	out, err := RunGo(ctx, root, "list", append([]string{"-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	if err != nil {
		return nil, err
	}
	exports := make(map[string]string)
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }), nil
}

// RunGo sets -race, so as to find the packages that the tests have compiled.
func RunGo(ctx context.Context, dir, verb string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", append([]string{verb, "-race"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", verb, err)
	}
	return out, nil
}
