#!/usr/bin/env bash
# Gathers what the final image takes from a build: stage.sh CHECKOUT STAGE
#
# STAGE/prefix gets the programs. STAGE/packages.txt names the Debian packages of the libraries
# that they link, so that there is no second list to keep in step with the build.
set -euo pipefail

checkout=$1 stage=$2 prefix=$2/prefix

install -D --strip -t "$prefix/bin" "$checkout"/build/bin/einloom{,d}
install -D --strip -m 644 -t "$prefix/lib" "$checkout"/build/lib/libeinloom{,_spec}.so

notices=$prefix/share/doc/einloom
install -D -m 644 -t "$notices" "$checkout/LICENSE"
# These are compiled in, so no package brings their notices.
for package in libboost1.81-dev libcli11-dev llvm-19-dev nlohmann-json3-dev; do
  install -m 644 "/usr/share/doc/$package/copyright" "$notices/$package.copyright"
done

objdump -p "$prefix"/bin/einloom{,d} "$prefix"/lib/*.so |
  awk '$1 == "NEEDED" && $2 !~ /^libeinloom/ { print "*/lib/*-linux-gnu/" $2 }' |
  xargs dpkg-query --search | cut -d: -f1 | sort -u >"$stage/packages.txt"
