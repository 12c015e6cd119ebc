"""The programs, and one timed run of one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from benchmark.ours import import_einloom
from benchmark.programs import Run, with_pyscf, with_quimb

PREFIX = "programs/"


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    contenders: tuple[str, ...]  # The first gives the expected energies.
    load: Callable[[str], Run]


PROGRAMS = [
    Program("ccsd", "pyscf", with_pyscf.CONTENDERS, with_pyscf.ccsd),
    Program("adc3", "pyscf", with_pyscf.CONTENDERS, with_pyscf.adc3),
    Program("dmrg", "quimb", with_quimb.CONTENDERS, with_quimb.dmrg),
    Program("tebd", "quimb", with_quimb.CONTENDERS, with_quimb.tebd),
]


def find_programs(only: re.Pattern[str]) -> list[Program]:
    return [program for program in PROGRAMS if only.search(PREFIX + program.name)]


def run_once(
    program: Program, contender: str, build: Path, folder: Path
) -> Iterator[tuple[float, list[float]]]:
    """Yield the time and the energies. It changes the package, so it needs a process of its own."""
    if contender == "einloom":
        import_einloom(build, folder)
    run = program.load(contender)
    start = perf_counter()
    energies = run()
    yield perf_counter() - start, [*map(float, energies)]
