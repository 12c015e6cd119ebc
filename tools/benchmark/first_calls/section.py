"""Gives every library the same batches of new jobs, in turns, and reports their times."""

import importlib
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from benchmark import trial
from benchmark.first_calls.cases import PREFIX, unseen_jobs
from benchmark.jobs import Job
from benchmark.operands import Array, random_operands, row_major
from benchmark.ours import import_einloom
from benchmark.race import PATIENCE_SECONDS, working_for
from benchmark.results import ratio
from benchmark.rounds import order_of_turns
from benchmark.table import format_number, format_table, format_time, heading, write_reports
from benchmark.worker import Worker

NAMES = {"einloom": "einloom", "numpy": "NumPy", "opt_einsum": "opt_einsum", "torch": "PyTorch"}
BATCH = 14  # Each form in each type.
ROUNDS = 12


@dataclass
class Timing:
    family: str
    library: str
    fault: str = ""  # "failed" or "wrong", and then there are no times.
    seconds: list[float] = field(default_factory=list)  # Of each job, from the second batch on.

    @property
    def total(self) -> float | None:
        return sum(self.seconds) or None

    @property
    def median(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None


@cache
def _load(library: str, build: Path, folder: Path) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the library's einsum, and what makes its operand of an array."""
    if library == "einloom":
        return import_einloom(build, folder).einsum, np.asarray
    if library == "numpy":
        return partial(np.einsum, optimize=True), np.asarray
    module = importlib.import_module(library)
    return (
        (module.einsum, module.from_numpy) if library == "torch" else (module.contract, np.asarray)
    )


def _turn(
    library: str, jobs: list[Job], build: Path, folder: Path
) -> Iterator[list[tuple[float, Array]]]:
    """Runs in a worker, and yields each call's time with a sample of its result."""
    einsum, convert = _load(library, build, folder)
    calls = []
    for job in jobs:
        operands = [*map(convert, random_operands(job))]
        start = perf_counter()
        result = einsum(job.expr, *operands)
        calls.append((perf_counter() - start, trial.sample(row_major(result))))
        del result
    yield calls


def _expect(jobs: list[Job], threads: int) -> Iterator[Array]:
    for job in jobs:
        yield from (expected for _, expected in trial.prepare(job, threads))


def race(family: str, peers: list[str], build: Path, threads: int, rounds: int) -> list[Timing]:
    """Return einloom's timing first."""
    jobs = list(islice(unseen_jobs(family), (1 + rounds) * BATCH))
    timings = {name: Timing(family, name) for name in ["einloom", *peers]}
    # Apart from the timed processes, where NumPy's threads would spin and its caches would fill.
    expected: list[Array] = []
    with (
        closing(Worker(PATIENCE_SECONDS)) as worker,
        working_for("numpy", PREFIX + family, threads),
    ):
        expected = list(worker.stream(_expect, jobs, threads))
    if not expected:
        return [Timing(family, name, "failed") for name in timings]

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        workers = {name: stack.enter_context(closing(Worker(PATIENCE_SECONDS))) for name in timings}
        for turn, name in enumerate(order_of_turns(list(timings), 1 + rounds)):
            if timings[name].fault:
                continue
            start, calls = turn // len(timings) * BATCH, None
            batch = jobs[start : start + BATCH]
            with working_for(name, PREFIX + family, threads):
                [calls] = workers[name].stream(_turn, name, batch, build, folder)
            if calls is None:
                timings[name] = Timing(family, name, "failed")
                continue
            for job, (seconds, found), right in zip(batch, calls, expected[start:], strict=False):
                if not trial.agree(job, found, right):
                    print(f"{job.name}: {name}: {trial.DIFFERS}", file=sys.stderr)
                    timings[name] = Timing(family, name, "wrong")
                    break
                if start:  # The first batch loads the library and starts its threads.
                    timings[name].seconds.append(seconds)
    return list(timings.values())


def markdown(races: list[list[Timing]], threads: int, versions: dict[str, str]) -> str:
    rows = [
        [
            it.family,
            NAMES[it.library],
            str(len(it.seconds)),
            it.fault or format_time(it.total),
            format_number(ratio(it.total, timings[0].total)),
            format_time(it.median),
            format_number(ratio(it.median, timings[0].median)),
            format_time(max(it.seconds, default=None)),
        ]
        for timings in races
        for it in timings
    ]
    heads = ["Family", "Library", "Calls", "Total", "÷ ours", "Median", "÷ ours", "Longest"]
    peers = ", ".join(f"{NAMES[peer]} {version}" for peer, version in versions.items())
    head = f"{heading('First calls', threads)}- Peers: {peers or 'none'}\n"
    return f"{head}\n{format_table(heads, rows)}\n"


def compare(
    families: list[str],
    versions: dict[str, str],
    build: Path,
    threads: int,
    out: Path,
    rounds: int = ROUNDS,
) -> bool:
    """Write the reports, and return whether einloom ran every job, and rightly."""
    races = [race(family, list(versions), build, threads, rounds) for family in families]
    timings = [timing for it in races for timing in it]
    text = markdown(races, threads, versions)
    write_reports(out, "first-calls", text, threads=threads, versions=versions, results=timings)
    return not any(it[0].fault for it in races)
