"""Times one whole CCSD iteration with the einsum of einloom, of opt_einsum and of TBLIS."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmark.ccsd_equations import Amplitudes, Einsum, System, first_guess, iterate, random_system
from benchmark.operands import Array
from benchmark.ours import import_einloom
from benchmark.race import PATIENCE_SECONDS, working_for
from benchmark.results import ratio
from benchmark.rounds import order_of_turns
from benchmark.table import format_number, format_table, format_time, heading, write_reports
from benchmark.worker import Worker

NAMES = {"einloom": "einloom", "opt_einsum": "opt_einsum", "pytblis": "TBLIS"}
TURNS = 6
TOLERANCE = 1e-10


@dataclass(frozen=True)
class Case:
    dtype: str
    occupied: int
    virtual: int


CASES = [Case("float64", 16, 56), Case("complex128", 12, 48)]


@dataclass
class Timing:
    case: Case
    contender: str
    fault: str = ""  # "failed" or "wrong", and then there are no times.
    first_seconds: float | None = None
    seconds: float | None = None
    einsum_seconds: float | None = None
    term_seconds: dict[str, float] = field(default_factory=dict)  # Of the best iteration.


def _with_opt_einsum() -> Einsum:
    import opt_einsum

    expression = cache(opt_einsum.contract_expression)
    return lambda text, *arrays: expression(text, *(it.shape for it in arrays))(*arrays)


def _with_pytblis() -> Einsum:
    import pytblis

    paths: dict[str, Any] = {}

    def einsum(text: str, *arrays: Array) -> Any:
        if len(arrays) == 2:
            return pytblis.contract(text, *arrays)
        if text not in paths:
            paths[text] = np.einsum_path(text, *arrays, optimize="optimal")[0]
        return pytblis.einsum(text, *arrays, optimize=paths[text])

    return einsum


_PEERS = {"opt_einsum": _with_opt_einsum, "pytblis": _with_pytblis}


@cache
def _prepare(name: str, case: Case, build: Path, folder: Path) -> tuple[Einsum, System, Amplitudes]:
    einsum = _PEERS[name]() if name in _PEERS else import_einloom(build, folder).einsum
    system = random_system(case.occupied, case.virtual, case.dtype)
    return einsum, system, first_guess(system)


def _turn(
    contender: str, case: Case, build: Path, folder: Path
) -> Iterator[tuple[float, dict[str, float], list[Array]]]:
    """Runs in a worker, and yields an iteration's time, the time of each term, and the results."""
    einsum, system, guess = _prepare(contender, case, build, folder)
    terms: dict[str, float] = {}

    def timed(text: str, *arrays: Array) -> Array:
        start = time.perf_counter()
        result = einsum(text, *arrays)
        terms[text] = terms.get(text, 0) + time.perf_counter() - start
        return result

    start = time.perf_counter()
    amplitudes, energy, overlaps = iterate(timed, system, guess)
    yield time.perf_counter() - start, terms, [*amplitudes, energy, overlaps]


def agree(found: list[Array], expected: list[Array]) -> bool:
    return all(
        a.shape == b.shape and np.abs(a - b).max() <= TOLERANCE * np.abs(b).max()
        for a, b in zip(found, expected, strict=True)
    )


def race(case: Case, peers: list[str], build: Path, threads: int) -> list[Timing]:
    """The first peer gives the expected results, and einloom's timing comes first."""
    timings = {name: Timing(case, name) for name in [*peers, "einloom"]}
    expected = None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        workers = {name: stack.enter_context(closing(Worker(PATIENCE_SECONDS))) for name in timings}
        for name in order_of_turns(list(timings), TURNS):
            timing, results = timings[name], None
            if timing.fault:
                continue
            with working_for(name, f"ccsd/{case.dtype}", threads):
                [(seconds, terms, results)] = workers[name].stream(_turn, name, case, build, folder)
            expected = expected or results
            if not (results and expected and agree(results, expected)):
                timings[name] = Timing(case, name, "wrong" if results else "failed")
            elif timing.first_seconds is None:
                timing.first_seconds = seconds
            elif timing.seconds is None or seconds < timing.seconds:
                timing.seconds, timing.term_seconds = seconds, terms
                timing.einsum_seconds = sum(terms.values())
    return [timings[name] for name in ["einloom", *peers]]


def _section(timings: list[Timing]) -> str:
    ours, case = timings[0], timings[0].case
    heads = ["Library", "Iteration", "÷ ours", "In einsum", "÷ ours", "First iteration"]
    totals = [
        [
            NAMES[it.contender],
            it.fault or format_time(it.seconds),
            format_number(ratio(it.seconds, ours.seconds)),
            format_time(it.einsum_seconds),
            format_number(ratio(it.einsum_seconds, ours.einsum_seconds)),
            format_time(it.first_seconds),
        ]
        for it in timings
    ]
    terms = [
        [f"`{text}`", *(format_time(it.term_seconds.get(text)) for it in timings)]
        for text in sorted(ours.term_seconds, key=lambda text: -ours.term_seconds[text])
    ]
    return (
        f"## {case.dtype}, {case.occupied} occupied and {case.virtual} virtual orbitals\n\n"
        f"{format_table(heads, totals)}\n\n"
        f"{format_table(['Term', *(NAMES[it.contender] for it in timings)], terms)}\n"
    )


def markdown(races: list[list[Timing]], threads: int, versions: dict[str, str]) -> str:
    peers = ", ".join(f"{NAMES[peer]} {version}" for peer, version in versions.items())
    head = f"{heading('A CCSD iteration', threads)}- Peers: {peers or 'none'}\n"
    return "\n".join([head, *map(_section, races)])


def compare(
    cases: list[Case], versions: dict[str, str], build: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether einloom ran every case, and all results agree."""
    races = [race(case, list(versions), build, threads) for case in cases]
    timings = [timing for it in races for timing in it]
    text = markdown(races, threads, versions)
    write_reports(out, "ccsd", text, threads=threads, versions=versions, results=timings)
    return not any(it[0].fault for it in races) and all(it.fault != "wrong" for it in timings)
