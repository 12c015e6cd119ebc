"""Times a job in einloom as an einsum and as a model of one Einsum node, which should be alike."""

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.einsum_models import LETTERS, input_names, make_model
from benchmark.jobs import Job
from benchmark.model_files import disagreement
from benchmark.operands import Array, random_operands
from benchmark.ours import einsum_call, import_einloom
from benchmark.results import Cell, Row
from benchmark.rounds import SETTLING_RUNS, SETTLING_SECONDS, take_turns, time_runs
from benchmark.table import format_forms, format_time, heading
from benchmark.worker import Worker, WorkerError

FAMILY = "one-node/"
TARGET_RATIO = 1.3
# A shorter job shows the cost of a call, and not that of its kernels.
SHORTEST_SECONDS = 100e-6
PATIENCE_SECONDS = 180


def fits_one_node(job: Job) -> bool:
    return set(job.extents()) <= set(LETTERS) and not job.strides and not job.is_complex


def _time_both(job: Job, build: Path, folder: Path) -> Iterator[dict[str, Cell]]:
    einloom, operands = import_einloom(build, folder), random_operands(job)
    model = einloom.load_model(make_model(job))
    feed = dict(zip(input_names(job), operands, strict=True))
    einsum = einsum_call(einloom, job, operands)
    ways: dict[str, Callable[[], dict[str, Array]]] = {
        "einsum": lambda: {"out": einsum()},
        "model": lambda: model.run(feed),
    }
    for way in ways.values():
        time_runs(way, SETTLING_SECONDS, SETTLING_RUNS)
    if fault := disagreement(ways["model"](), ways["einsum"]()):
        print(f"{job.name}: {fault}", file=sys.stderr)
        yield dict.fromkeys(ways, "wrong")
    else:
        yield {form: statistics.median(times) for form, times in take_turns(ways).items()}


def race(jobs: list[Job], build: Path) -> Iterator[Row]:
    """The worker lacks the peers' settings of malloc, which would hide one side's page faults."""
    with TemporaryDirectory() as folder, closing(Worker(PATIENCE_SECONDS)) as worker:
        for job in jobs:
            row = Row(job.name, job.family)
            try:
                [row.cells] = worker.stream(_time_both, job, build, Path(folder))
            except WorkerError as error:
                print(f"{job.name}: {error!s:.200}", file=sys.stderr)
            yield row


def slowdown(row: Row) -> float | None:
    return row.ratio("model", "einsum")


def markdown(rows: list[Row], threads: int) -> str:
    kept = [it for it in rows if not slowdown(it) or float(it.cells["einsum"]) > SHORTEST_SECONDS]
    table = format_forms(kept, ["einsum", "model"], [("model", "einsum")])
    over = ", ".join(row.name for row in kept if (slowdown(row) or 0) > TARGET_RATIO)
    return (
        f"{heading('Models of one node', threads)}\n{table}\n\n"
        f"- Jobs left out, at {format_time(SHORTEST_SECONDS)} or less: {len(rows) - len(kept)}.\n"
        f"- Over the target of {TARGET_RATIO}: {over or 'none'}.\n"
    )
