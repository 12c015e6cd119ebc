"""Times max-plus and min-plus matrix products in einloom and in tropical-gemm."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmark.operands import Array
from benchmark.ours import import_einloom
from benchmark.race import PATIENCE_SECONDS, ROUNDS, working_for
from benchmark.results import Row
from benchmark.rounds import (
    SETTLING_RUNS,
    SETTLING_SECONDS,
    TURN_SECONDS,
    best_median,
    play_rounds,
    time_runs,
)
from benchmark.table import format_forms, heading, write_reports
from benchmark.worker import Worker

FAMILY = "semiring/"
PEER = "tropical-gemm"
TARGET_RATIO = 3


@dataclass(frozen=True)
class Case:
    semiring: str
    dtype: str
    side: int

    @property
    def name(self) -> str:
        return f"{self.semiring}_{self.dtype}_{self.side}"


CASES = [
    *(
        Case("max-plus", dtype, side)
        for dtype in ("float32", "float64")
        for side in (64, 256, 1024)
    ),
    Case("min-plus", "float32", 1024),
]


def find_cases(only: re.Pattern[str]) -> list[Case]:
    return [case for case in CASES if only.search(FAMILY + case.name)]


@cache
def _prepare(name: str, case: Case, build: Path, folder: Path) -> Callable[[], Array]:
    a, b = np.random.default_rng(0).standard_normal((2, case.side, case.side)).astype(case.dtype)
    if name == PEER:
        import tropical_gemm

        suffix = "_f64" if case.dtype == "float64" else ""
        multiply = getattr(tropical_gemm, f"{case.semiring.replace('-', '')}_matmul{suffix}")
        return partial(multiply, a, b)
    way = partial(import_einloom(build, folder).einsum, "ik,kj->ij", a, b, semiring=case.semiring)
    time_runs(way, SETTLING_SECONDS, SETTLING_RUNS)
    return way


def _time(name: str, case: Case, build: Path, folder: Path) -> Iterator[tuple[list[float], bytes]]:
    """Runs in a worker. Each term is rounded once, so all right results have the same digest."""
    way = _prepare(name, case, build, folder)
    digest = hashlib.sha256(way().tobytes()).digest()
    yield time_runs(way, TURN_SECONDS), digest


def race(case: Case, peers: list[str], build: Path, threads: int) -> Row:
    digests: set[bytes] = set()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))

        def turn(name: str, worker: Worker) -> list[float]:
            times: list[float] = []
            with working_for(name, FAMILY + case.name, threads):
                [(times, digest)] = worker.stream(_time, name, case, build, folder)
                digests.add(digest)
            return times

        turns = {
            name: partial(turn, name, stack.enter_context(closing(Worker(PATIENCE_SECONDS))))
            for name in ["einloom", *peers]
        }
        played = play_rounds(turns, ROUNDS)
    if len(digests) > 1:
        return Row(case.name, FAMILY, dict.fromkeys(played, "wrong"))
    return Row(case.name, FAMILY, {name: best_median(times) for name, times in played.items()})


def markdown(rows: list[Row], threads: int, versions: dict[str, str]) -> str:
    head = heading("Tropical matrix products", threads)
    table = format_forms(rows, ["einloom", *versions], [(peer, "einloom") for peer in versions])
    if not versions:
        return f"{head}- Peers: none\n\n{table}\n"
    under = ", ".join(it.name for it in rows if (it.ratio(PEER, "einloom") or 0) < TARGET_RATIO)
    return (
        f"{head}- Peers: {PEER} {versions[PEER]}\n\n{table}\n\n"
        f"- Under the target of {TARGET_RATIO}: {under or 'none'}.\n"
    )


def compare(
    cases: list[Case], versions: dict[str, str], build: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether einloom ran every case, and all results agree."""
    rows = [race(case, list(versions), build, threads) for case in cases]
    text = markdown(rows, threads, versions)
    write_reports(out, "semiring", text, threads=threads, versions=versions, results=rows)
    return all(isinstance(row.cells.get("einloom"), float) for row in rows)
