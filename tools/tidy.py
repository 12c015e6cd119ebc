"""Runs clang-tidy in parallel, and remembers which sources passed.

A pass is keyed by the contents of the source and of all that it includes, its flags, the
configuration and the version of clang-tidy. The checkout's own path is not in the key, so a fresh
clone profits from the work of another.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The flags are meant for g++, and its warnings are the build's business.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-w"]
GCC_ONLY_FLAGS = re.compile(
    r" (?:-fvect-cost-model|-fipa-|-fno-ipa-|--param|-fpch-|-include \S*cmake_pch)\S*"
)


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    inputs: frozenset[Path]  # The source and all that it includes.


@functools.cache
def resolved(path: str) -> Path:
    return Path(path).resolve()


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def generate_headers(build: Path) -> None:
    subprocess.run(
        ["ninja", "-C", build, "--quiet", "build.ninja"], check=True, stdout=subprocess.DEVNULL
    )
    targets = subprocess.check_output(["ninja", "-C", build, "-t", "targets", "all"], text=True)
    if headers := re.findall(r"^(.+\.h): CUSTOM_COMMAND$", targets, re.MULTILINE):
        subprocess.run(["ninja", "-C", build, "--quiet", *headers], check=True)


def write_database(build: Path) -> Path:
    """Copy the compile commands of the project's own sources, less the flags that clang lacks."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    own = {e["file"]: e for e in entries if not resolved(e["file"]).is_relative_to(build)}
    for entry in own.values():
        entry["command"] = GCC_ONLY_FLAGS.sub("", entry["command"])
    database = build / "tidy" / "compile_commands.json"
    database.parent.mkdir(exist_ok=True)
    database.write_text(json.dumps(list(own.values())), encoding="utf-8")
    return database


def scan_units(database: Path, jobs: int) -> list[Unit]:
    """Return the database's sources. One whose includes can't be found is left out."""
    entries = json.loads(database.read_text(encoding="utf-8"))
    commands = {resolved(entry["file"]): entry["command"] for entry in entries}
    options = [f"-compilation-database={database}", "-format=experimental-full", "-j", str(jobs)]
    scan = subprocess.run(["clang-scan-deps-22", *options], stdout=subprocess.PIPE, check=False)
    units = []
    for unit in json.loads(scan.stdout or "{}").get("translation-units", []):
        for found in unit["commands"][:1]:
            source = resolved(found["input-file"])
            inputs = frozenset(map(resolved, found["file-deps"]))
            units.append(Unit(source, commands[source], inputs))
    return units


def unit_for(file: Path, units: list[Unit]) -> Unit | None:
    """Return the unit that checks a file: its own, or else the lightest that includes it."""
    return min(
        (unit for unit in units if file in unit.inputs),
        key=lambda unit: (unit.source != file.with_suffix(".cc"), len(unit.inputs), unit.source),
        default=None,
    )


def cache_key(unit: Unit, root: Path, build: Path, version: str) -> str:
    def portable(text: str) -> str:
        return text.replace(str(build), "<build>").replace(str(root), "<root>")

    configs = [p / ".clang-tidy" for p in unit.source.parents if p.is_relative_to(root)]
    files = [*unit.inputs, *filter(Path.exists, configs)]
    contents = sorted(f"{portable(str(file))} {digest(file)}" for file in files)
    parts = [version, *TIDY, portable(unit.command), *contents]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def check(files: list[Path], root: Path, build: Path, jobs: int) -> bool:
    """Print the findings for these sources and headers, and return whether there are none."""
    generate_headers(build)
    database = write_database(build)
    units = scan_units(database, jobs)
    chosen = {file: unit_for(file, units) for file in files}
    orphans = [file for file, unit in chosen.items() if unit is None]
    for file in orphans:
        print(f"{file}: error: no target compiles this file, so clang-tidy can't check it")

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "einloom-tidy"
    cache.mkdir(parents=True, exist_ok=True)
    # Only the first line: later ones name the CPU.
    version = subprocess.check_output([TIDY[0], "--version"], text=True).splitlines()[0]
    stamps = {u: cache / cache_key(u, root, build, version) for u in chosen.values() if u}
    # Heavy units go first, so that no core is left waiting for one at the end.
    stale = sorted((u for u in stamps if not stamps[u].exists()), key=lambda u: -len(u.inputs))
    print(f"clang-tidy: {len(stale)} to check, {len(stamps) - len(stale)} unchanged", flush=True)

    def run(unit: Unit) -> bool:
        command = [*TIDY, f"-p={database.parent}", str(unit.source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            stamps[unit].touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        return all(list(pool.map(run, stale))) and not orphans
