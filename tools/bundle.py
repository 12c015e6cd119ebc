"""Copies the libraries of conda-forge that the programs link, and their licences.

`python bundle.py PREFIX` makes an installed prefix stand alone, for the container image.
build_wheel.py uses the parts. Both run on the environment's own Python.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CONDA = Path(sys.base_prefix).resolve()

# Every system has these, and a process must have only one unwinder.
LEFT_TO_THE_SYSTEM = ("libgcc_s.so.1", "libz.so.1")

# The packages whose code is linked statically or compiled in from headers.
COMPILED_IN = ("cli11", "libboost-headers", "llvmdev", "nlohmann_json")
PUBLIC_DOMAIN = ("libsqlite",)

Package = dict[str, Any]  # Its record in conda-meta.


def binaries(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(filter(is_elf, files))


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True).strip()


def copy_libraries(users: list[Path], folder: Path, found_at: str) -> list[Path]:
    """Copy what `users` link into `folder`, point them to `found_at`, and give the originals."""
    listing = subprocess.check_output(["ldd", *users], text=True)
    if missing := re.findall(r"(\S+) => not found", listing):
        sys.exit(f"{missing[0]} is linked, but can't be found")
    linked = {
        name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)
    }
    originals = {
        name: path
        for name, path in linked.items()
        if path.is_relative_to(CONDA) and name not in LEFT_TO_THE_SYSTEM
    }
    folder.mkdir(exist_ok=True)
    for name, path in originals.items():
        shutil.copyfile(path, folder / name)
        subprocess.run(["strip", "--strip-unneeded", folder / name], check=True)
    for user in users:
        own = [it for it in patchelf("--print-rpath", user).split(":") if it.startswith("$ORIGIN")]
        # RPATH rather than RUNPATH, so that a cluster's LD_LIBRARY_PATH can't swap a library.
        patchelf("--force-rpath", "--set-rpath", ":".join(dict.fromkeys([*own, found_at])), user)
    return list(originals.values())


def licences_of(package: Package) -> list[Path]:
    """conda keeps them in its cache of packages, but GCC's packages install theirs."""
    about = Path(package["extracted_package_dir"], "info")
    if not about.is_dir():
        sys.exit(f"{about} is missing. Delete {CONDA}, to have it installed again")
    installed = [CONDA / name for name in package["files"] if name.startswith("share/licenses/")]
    return [*about.glob("licenses/*"), *installed]


def copy_licences(libraries: Iterable[Path], folder: Path) -> None:
    """Give each package a folder of its licences, and list their versions in packages.txt."""
    records = [json.loads(file.read_bytes()) for file in sorted(CONDA.glob("conda-meta/*.json"))]
    packages: dict[str, Package] = {record["name"]: record for record in records}
    unowned = set(libraries)
    lines = []
    for name, package in packages.items():
        owned = unowned.intersection(CONDA / file for file in package["files"])
        if not owned and name not in COMPILED_IN:
            continue
        unowned -= owned
        texts = licences_of(package)
        if not texts and name not in PUBLIC_DOMAIN:
            sys.exit(f"the package {name} has no licence to copy")
        if name == "libstdcxx":  # It has only its exception to the GPL, whose text readline has.
            texts += licences_of(packages["readline"])
        for text in texts:
            (folder / name).mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if text.is_dir() else shutil.copyfile
            copy(text, folder / name / text.name)
        lines.append(f"{name} {package['version']} {package['license']}\n")
    if unowned:
        sys.exit(f"no package holds {min(unowned)}, so its licence is unknown")
    (folder / "packages.txt").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    prefix = Path(sys.argv[1])
    copied = copy_libraries(binaries(prefix), prefix / "lib", "$ORIGIN/../lib")
    copy_licences(copied, prefix / "share/doc/einloom/third-party")
