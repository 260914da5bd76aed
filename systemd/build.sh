#!/bin/sh
# Builds static binaries, .deb and .rpm packages, their licence notices and their checksums.
#
#   [VERSION=1.2.3] [OUT=bin/dist] systemd/build.sh [amd64] [arm64] [armv7]
set -eu
umask 022
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.46.3

[ $# -gt 0 ] || set -- amd64 arm64 armv7
top=$(dirname "$0")/..
mkdir -p "${OUT:=$top/bin/dist}"
OUT=$(cd "$OUT" && pwd)
cd "$top"

fail() {
	echo "$0: $1" >&2
	exit 2
}

for arch; do
	case $arch in
	amd64 | arm64 | armv7) ;;
	*) fail "the architecture $arch is not amd64, arm64 or armv7" ;;
	esac
done

# Between tags, the commit's time makes a later build sort as an upgrade.
if [ -z "${VERSION:-}" ]; then
	commit=$(TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=%cd.%h) || fail "outside a git clone, set VERSION"
	tag=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null) || tag=v0.0.0
	VERSION=$(git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null) || VERSION=$tag+git$commit
	git diff --quiet HEAD || VERSION=$tag+git$commit.dirty
fi
VERSION=${VERSION#v}
echo "$VERSION" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?' || fail "the version $VERSION is not like 1.2.3 or 1.2.3-rc1"

STAGE=$(mktemp -d)
trap 'rm -r "$STAGE"' EXIT
export VERSION STAGE ARCH CGO_ENABLED=0

build() { go build -trimpath -buildvcs=false -ldflags "-s -w -X github.com/robustgd/robustgd/daemon.version=v$VERSION" -o "$1" ./cmd/robustgd; }

GOBIN=$STAGE go install "$nfpm"
build "$STAGE/robustgd"
for shell in bash zsh fish; do
	"$STAGE/robustgd" completion $shell >"$STAGE/$shell"
done

mkdir "$STAGE/out"
GOOS=linux systemd/notices.sh >"$STAGE/out/NOTICES"
for arch; do
	(
		export GOOS=linux GOARCH="${arch%v7}" GOARM=7
		build "$STAGE/robustgd"
	)
	cp "$STAGE/robustgd" "$STAGE/out/robustgd_${VERSION}_linux_$arch"
	ARCH=$(echo "$arch" | tr -d v) # nfpm calls it arm7
	for format in deb rpm; do
		"$STAGE/nfpm" package --config systemd/nfpm.yaml --packager $format --target "$STAGE/out" >/dev/null
	done
done

cd "$STAGE/out"
sha256sum robustgd* | tee SHA256SUMS
mv -- * "$OUT"
echo "These are in $OUT."
