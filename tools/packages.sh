# Installs what `./dev` needs: Debian's packages, conda-forge's, and Python's. To be sourced.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-${HOME:-$root}/.cache}
# Inside the checkout, so that ccache sees the same paths in every checkout.
conda=$root/.conda

mapfile -t build_packages <"$root/packages-build.txt"

# What stands in for a Debian package elsewhere, beyond packages-conda.txt. Libraries join the
# compiler. Programs are kept apart, since some need libraries that the wheel must not get.
declare -A conda_libraries=(
  [libbenchmark-dev]=benchmark [libgmock-dev]=gmock [libgtest-dev]=gtest
  [librapidcheck-dev]=rapidcheck [openssl]=openssl [python3-dev]=python [python3-venv]=python
)
declare -A conda_programs=([curl]=curl [gdb]=gdb [git]=git [graphviz]=graphviz)

is_debian_12() {
  [[ -r /etc/os-release ]] && (. /etc/os-release && [[ $ID == debian && ${VERSION_ID:-} == 12 ]])
}

has_micromamba() { command -v "${MAMBA_EXE:-micromamba}" >/dev/null; }

# Takes a prefix and conda-forge's packages, and adds those that it was not given before.
install_conda_packages() {
  local prefix=$1 record=$1/asked.txt verb=install missing
  shift
  mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxFf <(cat "$record" 2>/dev/null))
  ((${#missing[@]})) || return 0
  [[ -d $prefix/conda-meta ]] || verb=create
  echo "dev: installing into $prefix: ${missing[*]}" >&2
  "${MAMBA_EXE:-micromamba}" "$verb" --yes --prefix "$prefix" --override-channels -c conda-forge \
    "${missing[@]}" </dev/null >&2 || return
  printf '%s\n' "${missing[@]}" >>"$record"
}

# Builds with conda-forge's compiler and libraries from here on. Takes any further packages.
use_conda() {
  local packages
  if ! has_micromamba; then
    echo "dev: this needs micromamba on the PATH, to install conda-forge's compiler and libraries" >&2
    exit 1
  fi
  if [[ $conda == *[[:space:]]* ]]; then
    echo "dev: conda-forge's compiler can't work in '$root', whose path has a space" >&2
    exit 1
  fi
  mapfile -t packages < <(grep '^[^#]' "$root/packages-conda.txt")
  # The sysroot decides the oldest glibc that the programs run on.
  install_conda_packages "$conda" "sysroot_linux-${HOSTTYPE/x86_/}=2.28" "${packages[@]}" "$@"
  if [[ ! $conda/weakened -nt $conda/asked.txt ]]; then
    "$conda/bin/python" "$root/tools/unique_symbols.py" "$conda"/lib/lib{absl_*,protobuf}.so
    touch "$conda/weakened"
  fi
  [[ $PATH == "$conda/bin:"* ]] || PATH=$conda/bin:$PATH
  export CMAKE_PREFIX_PATH=$conda CC=cc CXX=c++
  # Each install of this compiler has its own date and holds its own path. Unless ccache knows it for
  # GCC, it ties a precompiled header to the dates of its files too.
  export CCACHE_COMPILERCHECK='%compiler% --version' CCACHE_COMPILERTYPE=gcc
}

# Takes programs of conda-forge, and adds those that the PATH lacks to its end.
use_conda_programs() {
  (($# == 0)) || install_conda_packages "$cache/einloom-programs" "$@" || return
  PATH=$PATH:$cache/einloom-programs/bin
}

install_equivalents() {
  local package libraries=() programs=() unknown=()
  for package in "$@"; do
    if [[ -n ${conda_libraries[$package]:-} ]]; then
      libraries+=("${conda_libraries[$package]}")
    elif [[ -n ${conda_programs[$package]:-} ]]; then
      programs+=("${conda_programs[$package]}")
    elif [[ " ${build_packages[*]} " != *" $package "* ]]; then
      unknown+=("$package")
    fi
  done
  use_conda "${libraries[@]}"
  use_conda_programs "${programs[@]}"
  ((${#unknown[@]} == 0)) ||
    echo "dev: going on without these packages of Debian 12: ${unknown[*]}" >&2
}

# Takes the names of Debian 12's packages.
install_packages() {
  local installed package missing=() as_root=()
  if ! is_debian_12 && has_micromamba; then
    install_equivalents "$@"
    return
  fi
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ $installed$'\n' == *"installed $package"$'\n'* &&
      $installed$'\n' != *"-installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! is_debian_12; then
    # Other systems name their packages differently, so the build decides what is really missing.
    echo "dev: this is not Debian 12. Put micromamba on the PATH," \
      "or install the equivalents of these: ${missing[*]}" >&2
    return 0
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "dev: sudo is missing. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "dev: installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq </dev/null >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Takes a virtual environment, a group of pyproject.toml, and perhaps a group that may fail.
install_python_packages() {
  local venv=$1 python=python3 package required optional
  local install=("$venv/bin/pip" install --quiet --disable-pip-version-check)
  # Debian's pip is too old for --group.
  local list='import sys, tomllib
groups = tomllib.load(sys.stdin.buffer)["dependency-groups"]
print(*(package for name in sys.argv[1:] for package in groups[name]), sep="\n")'
  is_debian_12 && [[ ${CMAKE_PREFIX_PATH:-} != "$conda" ]] && python=/usr/bin/python3
  required=$("$python" -c "$list" "$2" <"$root/pyproject.toml")
  optional=$("$python" -c "$list" "${@:3}" <"$root/pyproject.toml")
  cmp -s - "$venv/asked.txt" <<<"$required $optional" && return 0
  echo "dev: installing Python packages into $venv" >&2
  [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv" >&2
  echo "$required" >"$venv/required.txt"
  "${install[@]}" -r "$venv/required.txt" >&2
  for package in $optional; do
    "${install[@]}" --only-binary :all: -c "$venv/required.txt" "$package" >&2 ||
      echo "dev: going on without $package" >&2
  done
  echo "$required $optional" >"$venv/asked.txt"
}
