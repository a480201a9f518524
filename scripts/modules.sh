#!/bin/sh
# Lists the directories of the workspace's modules, or only of those that a release tags.
# Usage: modules.sh [published]
set -eu
cd "$(dirname "$0")/.."

workspace=$(go work edit -json go.work)
all=$(echo "$workspace" | sed -n 's|.*"DiskPath": "\./\(.*\)".*|\1|p')

case ${1-} in
"") echo "$all" ;;
published) echo "$all" | grep -vxF -e bench -e conformance/matrix -e examples ;;
*)
	echo "usage: modules.sh [published]" >&2
	exit 2
	;;
esac
