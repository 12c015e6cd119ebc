"""Runs one program once, in this process and from an empty store, for a profiler to watch."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.programs.cases import PROGRAMS, run_once
from benchmark.race import timing_environment
from benchmark.table import format_time

ROOT = Path(__file__).resolve().parents[3]


def main() -> None:
    programs = {program.name: program for program in PROGRAMS}
    parser = argparse.ArgumentParser(prog="python -m benchmark.programs", description=__doc__)
    parser.add_argument("program", choices=programs)
    parser.add_argument("contender", nargs="?", default="einloom", help="%(default)s by default")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="DIR")
    args = parser.parse_args()
    program = programs[args.program]
    if args.contender not in program.contenders:
        parser.error(f"the contenders for {program.name} are {', '.join(program.contenders)}")

    # malloc reads its settings only when a program starts.
    environment = timing_environment(len(os.sched_getaffinity(0)))
    if environment != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, environment)
    with TemporaryDirectory() as folder:
        [(seconds, energies)] = run_once(program, args.contender, args.build, Path(folder))
    print(f"{program.name} with {args.contender}: {format_time(seconds)}, energies {energies}")


if __name__ == "__main__":
    main()
