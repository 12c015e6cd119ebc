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
  # The published base leaves out the same folders, and keeps no downloaded package either.
  tools/debian_root.sh bookworm "$scratch/base.tar" --variant=minbase \
    --aptopt='DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb /var/cache/apt/*.bin"; }' \
    --dpkgopt=path-exclude=/usr/share/{doc,info,locale,man}/\* \
    --dpkgopt='path-include=/usr/share/doc/*/copyright'
  podman import --quiet "$scratch/base.tar" "$1"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
base=docker.io/library/debian:bookworm-slim
podman image exists "$base" || make_base "$base"

# Docker's format is the one that has a health check.
build=(buildah bud "${common[@]}" --format docker --pull-never --isolation chroot --network host)
# This machine's micromamba and the authorities that it trusts stand in for micromamba's image.
install -D "$(command -v "${MAMBA_EXE:-micromamba}")" "$scratch/micromamba/bin/micromamba"
install -D -m 644 -t "$scratch/micromamba/etc/ssl/certs" /etc/ssl/certs/ca-certificates.crt
build+=(--build-context "mambaorg/micromamba:2=$scratch/micromamba")
if ccache=$(ccache --get-config cache_dir 2>/dev/null); then
  mkdir -p "$ccache"
  build+=(--volume "$ccache:/mnt/ccache" --build-arg CCACHE_DIR=/mnt/ccache --build-arg LANG)
fi
# With vfs each layer is a copy of all below it, which only the toolchain's are worth.
toolchain=localhost/$tag-toolchain
"${build[@]}" --layers --target toolchain --tag "$toolchain" .
"${build[@]}" --build-context "toolchain=container-image://$toolchain" --tag "$tag" .
podman image prune --force >/dev/null
