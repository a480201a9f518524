// Api rewrites the snapshot in api/, which lists what is promised: the Go packages, the command's
// flags and the HTTP routes. Its test fails when the snapshot and the code differ.
//
// Each line is one promise, worded so that a compatible change only adds lines.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

func main() {
	force := flag.Bool("force", false, "accept incompatible changes")
	flag.Parse()
	now, err := describe(context.Background(), ".")
	if err == nil {
		err = update("api", now, *force)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

// describe takes a snapshot of the checkout at root.
func describe(ctx context.Context, root string) (snapshot, error) {
	all := make(snapshot)
	packages, errPackages := describePackages(ctx, root)
	maps.Copy(all, packages)
	var errCommand, errRoutes error
	all["cmd/outfuse.txt"], errCommand = describeCommand(ctx, root)
	all["http.txt"], errRoutes = describeRoutes(filepath.Join(root, "core", "admin", "openapi.yaml"))
	return all, errors.Join(errPackages, errCommand, errRoutes)
}

func describeCommand(ctx context.Context, root string) ([]string, error) {
	out, err := release.RunGo(ctx, root, "run", "./cmd/outfuse/internal/cli/grammar")
	return lines(out), err
}
