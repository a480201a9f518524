#!/bin/sh
# Fills dist/ with a static build of the command for each platform, the licence and their checksums.
# Usage: dist.sh OS/ARCH...
set -eu
cd "$(dirname "$0")/.."

# Past a tag this is like v1.2.3-4-gabcdef0, and before the first it is empty.
version=$(git describe --match 'cmd/outfuse/v*' --tags 2>/dev/null | sed 's|.*/||')
ldflags="-s -X github.com/outfuse/outfuse/cmd/outfuse/internal/cli.linkedVersion=$version"

rm -rf dist
mkdir dist

for platform; do
	os=${platform%/*}
	arch=${platform#*/}
	binary=dist/outfuse-$os-$arch
	[ "$os" != windows ] || binary=$binary.exe
	echo "== $binary"
	# The linker strips the debugging data, so the compiler needn't make any.
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch scripts/standalone.sh cmd/outfuse build \
		-trimpath -buildvcs=auto -gcflags=all=-dwarf=false -ldflags="$ldflags" -o "../../$binary" .
done

cp LICENSE dist
cd dist
if command -v sha256sum >/dev/null; then
	sha256sum LICENSE outfuse-* >SHA256SUMS
else
	shasum -a 256 LICENSE outfuse-* >SHA256SUMS
fi
