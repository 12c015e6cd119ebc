"""Builds a wheel in dist/ that carries its libraries and their licences. `./dev wheel` runs it."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The Debian packages whose code is linked statically or compiled in from headers.
COMPILED_IN = ("libboost1.81-dev", "libcli11-dev", "llvm-19-dev", "nlohmann-json3-dev")


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=sys.stderr)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def owners(library: Path) -> set[str]:
    """The Debian packages that hold a library, to whose name auditwheel has added a hash."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"no Debian package holds {name}, so its licence is unknown")
    return {line.partition(":")[0] for line in found.stdout.splitlines()}


def add_licences(tree: Path) -> None:
    folder = only(tree, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir()
    packages = set(COMPILED_IN).union(*map(owners, (tree / "einloom.libs").iterdir()))
    for package in sorted(packages):
        source = Path("/usr/share/doc", package, "copyright")
        if not source.exists():
            sys.exit(f"{source} is missing, and the wheel must carry it")
        text = source.read_bytes()
        (folder / f"{package}.copyright").write_bytes(text)
        # Debian's files only point to the texts of the usual licences.
        for common in Path("/usr/share/common-licenses").iterdir():
            if bytes(common) in text:
                shutil.copyfile(common, folder / common.name)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        plain, repaired, unpacked, packed = (Path(name, step) for step in "1234")
        run_module("pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", plain, ROOT)
        # It is unpacked again at once, so compressing it would be wasted.
        run_module("auditwheel", "repair", "-z", "0", "--wheel-dir", repaired, only(plain, "*.whl"))
        run_module("wheel", "unpack", "--dest", unpacked, only(repaired, "*.whl"))
        add_licences(only(unpacked, "*"))
        packed.mkdir()
        run_module("wheel", "pack", "--dest-dir", packed, only(unpacked, "*"))
        dist = ROOT / "dist"
        dist.mkdir(exist_ok=True)
        for old in dist.glob("einloom-*.whl"):
            old.unlink()
        wheel = Path(shutil.move(only(packed, "*.whl"), dist))
    major, minor = min(re.findall(r"manylinux_(\d+)_(\d+)", wheel.name))
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.0f} MB, for glibc {major}.{minor} and later")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[2]} failed, so there is no new wheel")
