#!/bin/sh
# Raises each module's requirements to the versions that the workspace uses, and tidies it. The tests
# then run on the versions that users get, and `make lint` compiles each dependency once.
# `go work sync` can't do this: it would look for the command's siblings on the network.
# Usage: tidy.sh MODULE...
set -eu
cd "$(dirname "$0")/.."

selected=$(go list -m -f '{{if not .Main}}{{.Path}} {{.Version}}{{end}}' all)

for module; do
	echo "== $module"
	echo "$selected" | awk '
		NR == FNR { selected[$1] = $2; next }
		{ sub(/^require /, "") }
		$1 in selected && $2 ~ /^v/ && $2 != selected[$1] { print "-require=" $1 "@" selected[$1] }
	' - "$module/go.mod" | xargs go -C "$module" mod edit -fmt
	scripts/standalone.sh "$module" mod tidy
done
