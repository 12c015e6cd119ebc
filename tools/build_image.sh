#!/usr/bin/env bash
# Builds deploy/Dockerfile for `./dev test-container`: build_image.sh docker|buildah TAG
#
# The way with buildah needs no engine and no image registry. It makes its own base from the Debian
# mirrors that this machine uses, and keeps its images where CONTAINERS_STORAGE_CONF says.
set -euo pipefail

engine=$1 tag=$2
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."
common=(--file deploy/Dockerfile --build-arg CMAKE_BUILD_PARALLEL_LEVEL)
if [[ $engine == docker ]]; then
  DOCKER_BUILDKIT=1 exec docker build "${common[@]}" --tag "$tag" .
fi

make_base() {
  local mirrors options
  # With no such mirror, mmdebstrap picks its own.
  mapfile -t mirrors < <(
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
      'Origin: Debian' 'Component: main' | grep -E ' bookworm(-updates|-security)? ' | sort -u
  )
  mapfile -t options < <(
    apt-config dump --no-empty --format '%f "%v"%n' \
      Acquire::{http,https,Check-Date,Check-Valid-Until}
  )
  # One changed header of the C library would make every entry of this machine's ccache miss. A
  # version that the mirror no longer has pins nothing.
  local pin='Package: src:${source:Package}\nPin: version ${Version}\nPin-Priority: 990\n\n'
  dpkg-query -W -f "$pin" g++-12 libc6-dev >"$scratch/pins" || true
  # The published base leaves out the same folders, and keeps no downloaded package either.
  mmdebstrap --variant=minbase "${options[@]/#/--aptopt=}" \
    --aptopt='DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb /var/cache/apt/*.bin"; }' \
    --setup-hook="upload $scratch/pins /etc/apt/preferences.d/like-the-host" \
    --dpkgopt=path-exclude=/usr/share/{doc,info,locale,man}/\* \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    bookworm "$scratch/base.tar" "${mirrors[@]}" </dev/null
  podman import --quiet "$scratch/base.tar" "$1"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
base=docker.io/library/debian:bookworm-slim
podman image exists "$base" || make_base "$base"

# Docker's format is the one that has a health check.
build=(buildah bud "${common[@]}" --format docker --pull-never --isolation chroot --network host)
if ccache=$(ccache --get-config cache_dir 2>/dev/null); then
  mkdir -p "$ccache"
  build+=(--volume "$ccache:/mnt/ccache" --build-arg CCACHE_DIR=/mnt/ccache --build-arg LANG)
fi
# With vfs each layer is a copy of all below it, which only the toolchain's are worth.
toolchain=localhost/$tag-toolchain
"${build[@]}" --layers --target toolchain --tag "$toolchain" .
"${build[@]}" --build-context "toolchain=container-image://$toolchain" --tag "$tag" .
podman image prune --force >/dev/null
