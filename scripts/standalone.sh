#!/bin/sh
# Runs go in one module, outside the workspace: with the versions that its own go.mod names, and its
# siblings from this checkout.
# Usage: standalone.sh MODULE ARGUMENT...
set -eu
cd "$(dirname "$0")/.."

module=$1
shift
export GOWORK=off

if [ "$module" != cmd/outfuse ]; then
	exec go -C "$module" "$@"
fi

# `go install` refuses a module that has a replace directive, so the command gets its own in a copy.
siblings=$(scripts/modules.sh published | grep -vxF "$module")
cd "$module"
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
trap 'exit 1' HUP INT TERM
cp go.mod go.sum "$copy"

for sibling in $siblings; do
	echo "-replace=github.com/outfuse/outfuse/$sibling=../../$sibling"
done | xargs go mod edit -modfile="$copy/go.mod"
cat "$copy/go.mod" "$copy/go.sum" >"$copy/before"

GOFLAGS="$(go env GOFLAGS) '-modfile=$copy/go.mod'" go "$@"

# Keep what `go get` or `go mod tidy` changed.
if ! cat "$copy/go.mod" "$copy/go.sum" | cmp -s - "$copy/before"; then
	for sibling in $siblings; do
		echo "-dropreplace=github.com/outfuse/outfuse/$sibling"
	done | xargs go mod edit -modfile="$copy/go.mod"
	cp "$copy/go.mod" "$copy/go.sum" .
fi
