"""Runs every format, lint and type check, on the whole project or on the files that are named."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parents[1]


def project_files() -> list[Path]:
    """Return what git tracks or would track, which leaves out generated code."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="CMake's build folder")
    parser.add_argument("files", nargs="*", type=Path)
    args = parser.parse_args()
    files = [file.resolve() for file in args.files] or project_files()
    for file in files:
        if not file.is_file():
            parser.error(f"{file} is not a file")
    cpp = [file for file in files if file.suffix in (".cc", ".h")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
    results = {
        "clang-format": passes(["clang-format-19", "--dry-run", "--Werror"], cpp),
        "ruff format": passes([sys.executable, "-m", "ruff", "format", "--diff", "-q"], python),
        "ruff check": passes([sys.executable, "-m", "ruff", "check", "-q"], python),
        "mypy": passes([sys.executable, "-m", "mypy", "--no-error-summary"], typed),
        "clang-tidy": not cpp or tidy.check(cpp, ROOT, args.build.resolve(), jobs),
    }
    failed = [tool for tool, passed in results.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
