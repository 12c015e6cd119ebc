"""Runs each program with each contender in turns, each time in a new process, and reports."""

import statistics
import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmark.programs.cases import PREFIX, Program, run_once
from benchmark.race import working_for
from benchmark.results import ratio
from benchmark.rounds import order_of_turns
from benchmark.table import format_number, format_table, format_time, heading, write_reports
from benchmark.worker import Worker

NAMES = {"einloom": "einloom", "default": "Default", "numpy": "NumPy", "pytblis": "TBLIS"}
PACKAGES = {"pyscf": "PySCF", "quimb": "quimb"}
ROUNDS = 3
PATIENCE_SECONDS = 180
# Relative. Rounding can change where an iterative solver stops, and what a truncation keeps.
TOLERANCE = 1e-6


@dataclass
class Timing:
    program: str
    contender: str
    fault: str = ""  # "failed" or "wrong", and then there are no times.
    seconds: list[float] = field(default_factory=list)
    energies: list[float] = field(default_factory=list)  # Of the last run.

    @property
    def median(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None


def race(
    program: Program, peers: list[str], build: Path, threads: int, rounds: int
) -> list[Timing]:
    names = [name for name in program.contenders if name in ("default", "einloom", *peers)]
    timings = {name: Timing(program.name, name) for name in names}
    label, expected = PREFIX + program.name, None
    for name in order_of_turns(names, rounds):
        if timings[name].fault:
            continue
        energies = None
        with (
            TemporaryDirectory() as folder,
            closing(Worker(PATIENCE_SECONDS)) as worker,
            working_for(name, label, threads),
        ):
            [(seconds, energies)] = worker.stream(run_once, program, name, build, Path(folder))
        expected = expected or energies
        if not (energies and expected):
            timings[name] = Timing(program.name, name, "failed")
        elif not np.allclose(energies, expected, rtol=TOLERANCE, atol=0):
            print(f"{label}: {name}: the energies are {energies}, not {expected}", file=sys.stderr)
            timings[name] = Timing(program.name, name, "wrong", energies=energies)
        else:
            print(f"{label}: {name}: {format_time(seconds)}", file=sys.stderr)
            timings[name].seconds.append(seconds)
            timings[name].energies = energies
    return list(timings.values())


def speedup(timings: list[Timing]) -> float | None:
    """Return the best peer's median over ours."""
    medians = {it.contender: it.median for it in timings}
    ours = medians.pop("einloom")
    return ratio(min(filter(None, medians.values()), default=None), ours)


def _cell(timing: Timing) -> str:
    if len(timing.seconds) < 2:
        return timing.fault or format_time(timing.median)
    spread = f"{format_time(min(timing.seconds))} to {format_time(max(timing.seconds))}"
    return f"{format_time(timing.median)} ({spread})"


def markdown(races: list[list[Timing]], threads: int, versions: dict[str, str]) -> str:
    rows = []
    for timings in races:
        cells = {it.contender: _cell(it) for it in timings}
        times = [cells.get(name, "") for name in NAMES]
        rows.append([timings[0].program, *times, format_number(speedup(timings))])
    table = format_table(["Program", *NAMES.values(), "Best peer ÷ ours"], rows)
    packages = ", ".join(f"{(NAMES | PACKAGES).get(x, x)} {it}" for x, it in versions.items())
    lost = ", ".join(it[0].program for it in races if (speedup(it) or 1) < 1)
    return (
        f"{heading('Whole programs', threads)}- Packages: {packages}\n\n"
        f"The median run, with the shortest and the longest.\n\n{table}\n\n"
        f"Slower than the best peer: {lost or 'none'}.\n"
    )


def compare(
    programs: list[Program],
    versions: dict[str, str],
    build: Path,
    threads: int,
    rounds: int,
    out: Path,
) -> bool:
    """Write the reports, and return whether einloom and the default ran, and all energies agree."""
    installed = [program for program in programs if program.package in versions]
    if not installed:
        return True
    races = [race(program, list(versions), build, threads, rounds) for program in installed]
    timings = [timing for it in races for timing in it]
    text = markdown(races, threads, versions)
    write_reports(out, "programs", text, threads=threads, versions=versions, results=timings)
    faults = [it for it in timings if it.fault]
    return not any(it.fault == "wrong" or it.contender in ("einloom", "default") for it in faults)
