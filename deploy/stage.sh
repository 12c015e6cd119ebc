#!/usr/bin/env bash
# Builds the programs for the image, and puts them in a prefix with their libraries: stage.sh PREFIX
set -euo pipefail

. "$(dirname "${BASH_SOURCE[0]}")/../tools/packages.sh"
prefix=$1 build=$root/build-image

use_conda
cmake -S "$root" -B "$build" -G Ninja -DEINLOOM_BUILD_TESTS=OFF
cmake --build "$build" --target einloomd bin/einloom

install -D --strip -t "$prefix/bin" "$build"/bin/einloom{,d}
install -D --strip -m 644 -t "$prefix/lib" "$build"/lib/libeinloom{,_spec}.so
install -D -m 644 -t "$prefix/share/doc/einloom" "$root/LICENSE"
python "$root/tools/bundle.py" "$prefix"
rm -rf "$build"
