#!/usr/bin/env bash
# Builds release archives and their checksums. It needs Go, tar and zip.
#
#   deploy/release.sh VERSION [OS/ARCH…]     writes to $DIST, by default dist/VERSION
set -euo pipefail

if [[ ! ${1:-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
  echo "usage: $0 VERSION [OS/ARCH…], with a version such as v1.2.3" >&2
  exit 2
fi
version=$1
shift
(($#)) || set -- {linux,darwin,windows}/{amd64,arm64}

root=$(cd "$(dirname "$0")/.." && pwd)
dist=${DIST:-$root/dist/$version}
if [[ -e $dist/checksums.txt ]]; then
  echo "$dist already holds a release: remove it first" >&2
  exit 1
fi
mkdir -p "$dist"
dist=$(cd "$dist" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

archives=()
for target; do
  os=${target%/*} arch=${target#*/}
  name=legate_${version}_${os}_$arch
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -C "$root" -trimpath \
    -ldflags "-s -w -X main.release=$version" -o "$stage/$name/" ./cmd/legate
  cp -R "$root"/{LICENSE,*.md,docs,deploy/legate.service} "$stage/$name"
  if [[ $os == windows ]]; then
    archive=$name.zip
    (cd "$stage" && zip -qr "$archive" "$name")
  else
    archive=$name.tar.gz
    tar -C "$stage" -czf "$stage/$archive" "$name"
  fi
  mv "$stage/$archive" "$dist"
  archives+=("$archive")
  echo "$dist/$archive"
done

cd "$dist"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" "${archives[@]}" >checksums.txt
