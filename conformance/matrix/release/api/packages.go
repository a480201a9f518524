package main

import (
	"context"
	"strings"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// describePackages reads the export data of each package that a user can import.
func describePackages(ctx context.Context, root string) (snapshot, error) {
	paths, err := release.Importable(ctx, root)
	if err != nil {
		return nil, err
	}
	compiled, err := release.Importer(ctx, root, paths)
	if err != nil {
		return nil, err
	}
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
