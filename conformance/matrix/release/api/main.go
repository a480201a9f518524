// Api rewrites the snapshot in api/, which lists what the manual promises: the Go names that it
// shows, the command's flags and the HTTP routes. Its test fails when the snapshot is out of date.
// Both refuse to drop a promise that CHANGELOG.md doesn't announce.
//
// Each line is one promise, worded so that a compatible change only adds lines.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

const (
	commandFile = "cmd/outfuse.txt"
	routesFile  = "http.txt"
)

func main() {
	now, err := inspect(context.Background(), ".")
	if err == nil {
		err = update("api", now)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

// inspect reads the code, the manual and the changelog at root.
func inspect(ctx context.Context, root string) (checkout, error) {
	code := make(snapshot)
	packages, errPackages := describePackages(ctx, root)
	maps.Copy(code, packages)
	var errCommand, errRoutes error
	code[commandFile], errCommand = describeCommand(ctx, root)
	code[routesFile], errRoutes = describeRoutes(filepath.Join(root, "core", "admin", "openapi.yaml"))
	if err := errors.Join(errPackages, errCommand, errRoutes); err != nil {
		return checkout{}, err
	}
	return withDocs(code, os.DirFS(root))
}

func withDocs(code snapshot, files fs.FS) (checkout, error) {
	m, err := readManual(files)
	if err != nil {
		return checkout{}, err
	}
	changelog, err := fs.ReadFile(files, "CHANGELOG.md")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return checkout{}, err
	}
	return checkout{code: code, documented: m.promised(code), changelog: string(changelog)}, nil
}

func describeCommand(ctx context.Context, root string) ([]string, error) {
	out, err := release.RunGo(ctx, root, "run", "./cmd/outfuse/internal/cli/grammar")
	return lines(out), err
}
