"""Gives each runtime a process, lets them answer a case's requests in turns, and reports."""

import importlib
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmark import table
from benchmark.operands import Array
from benchmark.ours import import_einloom
from benchmark.traffic.cases import Case, Requests
from benchmark.worker import Worker, WorkerError

OURS, PEER = "einloom", "onnxruntime"
REQUESTS_IN_A_TURN = 5
PATIENCE_SECONDS = 600

Run = Callable[[dict[str, Array]], list[Array]]
Answer = tuple[float, Array]  # A request's time, and its first output.

_answers: Iterator[Answer]  # In a worker, those that are still to come.


@dataclass
class Cost:
    start_seconds: float = 0  # To load the model and answer the first turn's requests.
    seconds: float = 0  # For all the others.
    resident_mib: float = 0  # The most after a turn.


@dataclass
class Outcome:
    name: str
    requests: int = 0
    costs: dict[str, Cost] = field(default_factory=dict)
    fault: str = ""

    def speedup(self) -> float | None:
        if self.fault or PEER not in self.costs:
            return None
        return self.costs[PEER].seconds / self.costs[OURS].seconds


def _answer_all(run: Run, requests: Requests) -> Iterator[Answer]:
    with suppress(StopIteration):
        feed = next(requests)
        while True:
            start = time.perf_counter()
            outputs = run(feed)
            yield time.perf_counter() - start, outputs[0]
            feed = requests.send(outputs)


def _fetch(case: Case, folder: Path) -> Iterator[Path]:
    yield case.fetch(folder)


def _load(
    runtime: str, case: Case, path: Path, build: Path, folder: Path, threads: int
) -> Iterator[float]:
    global _answers
    requests = case.requests(np.random.default_rng(0))
    if runtime == OURS:
        einloom = import_einloom(build, folder)
        start = time.perf_counter()
        model = einloom.load_model(path)
        _answers = _answer_all(lambda feed: [*model.run(feed).values()], requests)
    else:
        peer = importlib.import_module("benchmark.peers.with_onnxruntime")
        start = time.perf_counter()
        session = peer.open_session(path, threads)
        _answers = _answer_all(lambda feed: session.run(None, feed), requests)
    yield time.perf_counter() - start


def _take_turn() -> Iterator[tuple[list[Answer], float]]:
    answers = [*islice(_answers, REQUESTS_IN_A_TURN)]
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    yield answers, pages * resource.getpagesize() / 2**20


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    if ours.shape != theirs.shape:
        return False
    return bool(np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs))


def _play(case: Case, workers: dict[str, Worker], outcome: Outcome) -> None:
    while True:
        turns = {}
        for runtime, worker in workers.items():
            cost = outcome.costs[runtime]
            [(turns[runtime], resident_mib)] = worker.stream(_take_turn)
            cost.resident_mib = max(cost.resident_mib, resident_mib)
            seconds = sum(it for it, _ in turns[runtime])
            if outcome.requests:
                cost.seconds += seconds
            else:
                cost.start_seconds += seconds
        if not turns[OURS]:
            return
        outcome.requests += len(turns[OURS])
        for (_, ours), (_, theirs) in zip(turns[OURS], turns.get(PEER, []), strict=False):
            if not agree(ours, theirs, case.tolerance):
                outcome.fault = "wrong"
                return


def race(case: Case, runtimes: list[str], build: Path, threads: int) -> Outcome:
    outcome = Outcome(case.name)
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        workers = {it: stack.enter_context(closing(Worker(PATIENCE_SECONDS))) for it in runtimes}
        try:
            with closing(Worker(PATIENCE_SECONDS)) as exporter:
                [path] = exporter.stream(_fetch, case, folder)
            for runtime, worker in workers.items():
                [seconds] = worker.stream(_load, runtime, case, path, build, folder, threads)
                outcome.costs[runtime] = Cost(seconds)
            _play(case, workers, outcome)
        except WorkerError as error:
            print(f"{case.name}: {error!s:.300}", file=sys.stderr)
            outcome.fault = "failed"
    return outcome


def _row(outcome: Outcome) -> list[str]:
    if outcome.fault:
        return [outcome.name, outcome.fault, *[""] * 7]
    both = [outcome.costs.get(it) for it in (OURS, PEER)]
    return [
        outcome.name,
        str(outcome.requests),
        *(table.format_time(it.seconds) if it else "" for it in both),
        table.format_number(outcome.speedup()),
        *(table.format_time(it.start_seconds) if it else "" for it in both),
        *(f"{it.resident_mib:.0f} MiB" if it else "" for it in both),
    ]


def markdown(outcomes: list[Outcome], threads: int) -> str:
    heads = ["Model", "Requests", "einloom", "ONNX Runtime", "Its time ÷ ours"]
    heads += ["Our start", "Its start", "Our memory", "Its memory"]
    return (
        f"{table.heading('Models with changing shapes', threads)}\n"
        f"{table.format_table(heads, [*map(_row, outcomes)])}\n\n"
        f"Geometric mean of the ratios: {table.format_mean([it.speedup() for it in outcomes])}.\n"
    )


def compare(
    cases: list[Case], versions: dict[str, str], build: Path, threads: int, out: Path
) -> bool:
    """Write the reports, and return whether einloom answered every request, and rightly."""
    outcomes = [race(case, [OURS, *versions], build, threads) for case in cases]
    text = markdown(outcomes, threads)
    table.write_reports(out, "traffic", text, threads=threads, versions=versions, results=outcomes)
    return not any(it.fault for it in outcomes)
