#!/usr/bin/env bash
# Builds Debian's oneTBB with ThreadSanitizer, which can't see how the packaged one orders its
# threads, and installs it under the given prefix. The system's own lists of packages stay as they are.
set -euo pipefail

prefix=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial parts

# The mirrors are those from which this system gets its binary packages.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
  sort -u >sources.list
if [[ ! -s sources.list ]]; then
  echo "No Debian mirror is known, to get oneTBB's source from. Run: apt-get update" >&2
  exit 1
fi
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
"${apt[@]}" update
"${apt[@]}" source --download-only onetbb
mkdir source
tar -xf onetbb_*.orig.tar.* -C source --strip-components=1

CC=clang-19 CXX=clang++-19 cmake -S source -B build -G Ninja --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
  -DTBB_SANITIZE=thread -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF -DTBB_ENABLE_IPO=OFF \
  -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON
cmake --build build --target install
