#!/usr/bin/env bash
# Runs mmdebstrap with the Debian mirror and the settings of this machine's apt:
# debian_root.sh SUITE TARGET [OPTION...]
set -euo pipefail

suite=$1 target=$2
shift 2
# With no mirror for the suite, mmdebstrap picks its own.
mapfile -t mirrors < <(
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
    'Origin: Debian' 'Component: main' | grep -E " $suite(-updates|-security)? " | sort -u
)
mapfile -t options < <(
  apt-config dump --no-empty --format '%f "%v"%n' Acquire::{http,https,Check-Date,Check-Valid-Until}
)
exec mmdebstrap "${options[@]/#/--aptopt=}" "$@" "$suite" "$target" "${mirrors[@]}" </dev/null
