#!/usr/bin/env bash
# Makes every module require its siblings at VERSION, commits that, and tags each published module
# on that commit. It pushes nothing.
# Usage: release.sh VERSION
set -euo pipefail
cd "$(dirname "$0")/.."
export GOWORK=off

refuse() {
	echo "release.sh: $*" >&2
	exit 1
}

# siblings prints the path and the version of each of our modules that a module requires.
siblings() {
	sed -nE 's#^(require)?[[:space:]]+(github\.com/outfuse/outfuse/[^ ]+) (v[^ ]+).*#\2 \3#p' "$1/go.mod"
}

(($# == 1)) || refuse "usage: release.sh VERSION"
version=$1

number='(0|[1-9][0-9]*)'
[[ $version =~ ^v$number\.$number\.$number(-(alpha|beta|rc)\.$number)?$ ]] ||
	refuse "the version is \"$version\", but must be like v1.2.3 or v1.2.3-rc.1"
[[ $version == v[01].* ]] || refuse "$version needs new module paths, which end in /${version%%.*}"

changes=$(git status --porcelain --untracked-files=normal)
[[ -z $changes ]] || refuse "the working tree has changes:"$'\n'"$changes"

modules=$(scripts/modules.sh)
published=$(scripts/modules.sh published)
tags=()
for module in $published; do
	tags+=("$module/$version")
done
taken=$(git tag --list "${tags[@]}")
[[ -z $taken ]] || refuse "these tags exist:"$'\n'"$taken"

# A version without a suffix sorts after its pre-releases.
current=$(siblings cmd/outfuse | awk 'NR == 1 { print $2 }')
latest=$(printf '%s\n' "$current" "$version" | sed '/-/!s/$/-release/' | sort -V | tail -n 1)
[[ ${latest%-release} == "$version" ]] || refuse "$version is older than $current"

git var GIT_COMMITTER_IDENT >/dev/null

for module in $modules; do
	for sibling in $(siblings "$module" | cut -d ' ' -f 1); do
		go mod edit -require="$sibling@$version" "$module/go.mod"
	done
done
# The first release finds its version in place.
git diff --quiet || git commit --quiet --all --message "Release $version"

for tag in "${tags[@]}"; do
	git tag --annotate --message "Release $version" "$tag"
done

echo "Tagged ${#tags[@]} modules $version at $(git rev-parse --short HEAD). To publish them:"
echo "  git push --atomic --follow-tags origin HEAD"
