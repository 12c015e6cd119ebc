"""Builds a wheel in dist/ that carries its libraries and their licences. `./dev wheel` runs it."""

import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import bundle
from private_runtime import make_private

ROOT = Path(__file__).resolve().parents[1]
PLATFORM = f"manylinux_2_28_{platform.machine()}"


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=sys.stderr)


def only(folder: Path, pattern: str) -> Path:
    (path,) = folder.glob(pattern)
    return path


def prepare(tree: Path, libraries: Path) -> None:
    """Have an unpacked wheel use copies in `libraries`, from where auditwheel will take them."""
    own = bundle.binaries(tree)
    copied = bundle.copy_libraries(own, libraries, str(libraries))
    make_private([*own, *libraries.iterdir()])
    bundle.copy_licences(copied, only(tree, "*.dist-info") / "licenses" / "third-party")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        plain, unpacked, libraries, packed, repaired = (Path(name, step) for step in "12345")
        # Apart from the folder of `pip install .`, which has the system's compiler.
        folder = "--config-settings=build-dir=build-manylinux"
        run_module("pip", "wheel", "--verbose", "--no-deps", folder, "--wheel-dir", plain, ROOT)
        run_module("wheel", "unpack", "--dest", unpacked, only(plain, "*.whl"))
        prepare(only(unpacked, "*"), libraries)
        packed.mkdir()
        run_module("wheel", "pack", "--dest-dir", packed, only(unpacked, "*"))
        # This fails if any file needs more of the system than the platform promises.
        target = ["--plat", PLATFORM, "--only-plat"]
        run_module("auditwheel", "repair", *target, "--wheel-dir", repaired, only(packed, "*.whl"))
        dist = ROOT / "dist"
        dist.mkdir(exist_ok=True)
        for old in dist.glob("einloom-*.whl"):
            old.unlink()
        wheel = Path(shutil.move(only(repaired, "*.whl"), dist))
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        program = error.cmd[2] if error.cmd[0] == sys.executable else error.cmd[0]
        sys.exit(f"{program} failed, so there is no new wheel")
