"""Times all gradients of a job beside its value, and a graphical model's marginals."""

import importlib
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmark import table
from benchmark.jobs import Job
from benchmark.operands import Array, random_operands
from benchmark.ours import import_einloom
from benchmark.results import Cell, Row
from benchmark.rounds import SETTLING_RUNS, SETTLING_SECONDS, take_turns, time_runs
from benchmark.worker import Worker, WorkerError

FAMILY = "gradients/"
FAMILIES = ("trees", "network")
TARGET_RATIO = 3.5
PATIENCE_SECONDS = 300
FIRST_LABEL = 0x4E00

Cells = dict[str, Cell]


def read_uai(path: Path) -> tuple[Job, list[Array]]:
    """Return a model's partition function and its tables. Raise ValueError for a bad file."""
    words = iter(path.read_text(encoding="utf-8-sig").split()[1:])

    def counted() -> list[float]:
        return [float(next(words)) for _ in range(int(next(words)))]

    try:
        sizes = [*map(int, counted())]
        scopes = [[*map(int, counted())] for _ in range(int(next(words)))]
        shapes = [[sizes[variable] for variable in scope] for scope in scopes]
        tables = [np.reshape(counted(), shape) for shape in shapes]
    except (StopIteration, IndexError, ValueError):
        raise ValueError(f"{path} is not a model in the UAI format") from None
    terms = ["".join(chr(FIRST_LABEL + variable) for variable in scope) for scope in scopes]
    return Job(path.stem, "graphical", ",".join(terms) + "->", shapes, "float64"), tables


def are_gradients(value: Array, operands: list[Array], gradients: list[Array]) -> bool:
    """An einsum is linear in each operand, so each gradient gives back the sum of the value."""
    total = value.sum(dtype=np.complex128)
    for operand, gradient in zip(operands, gradients, strict=True):
        terms = operand * gradient.conj()
        room = math.sqrt(np.finfo(value.dtype).eps) * float(np.abs(terms).sum(dtype=np.float64))
        if not abs(terms.sum(dtype=np.complex128) - total) <= room:
            return False
    return True


def _medians(ways: Mapping[str, Callable[[], object]]) -> Cells:
    for way in ways.values():
        time_runs(way, SETTLING_SECONDS, SETTLING_RUNS)
    return {name: statistics.median(times) for name, times in take_turns(ways).items()}


def _time_job(job: Job, build: Path, folder: Path) -> Iterator[Cells]:
    einloom, operands = import_einloom(build, folder), random_operands(job)
    both = partial(einloom.value_and_grad, job.expr, *operands)
    value, gradients = both()
    if are_gradients(np.asarray(value), operands, gradients):
        yield _medians({"value": partial(einloom.einsum, job.expr, *operands), "gradients": both})
    else:
        yield {"value": "wrong", "gradients": "wrong"}


def _time_marginals(path: Path, build: Path, folder: Path) -> Iterator[Cells]:
    einloom, torch = import_einloom(build, folder), importlib.import_module("torch")
    job, tables = read_uai(path)
    route = importlib.import_module("benchmark.route").route_by(
        job, einloom.einsum_path(job.expr, *tables)[0][1:]
    )
    tensors = [torch.from_numpy(it).requires_grad_() for it in tables]
    total = route.follow([partial(torch.einsum, step.expr) for step in route.steps], tensors)
    backward = partial(torch.autograd.grad, total, tensors, retain_graph=True)
    with np.errstate(divide="ignore"):
        logarithms = [*map(np.log, tables)]
    plain = partial(einloom.value_and_grad, job.expr, *tables)
    in_logs = partial(einloom.value_and_grad, job.expr, *logarithms, semiring="log")
    ways = {"einloom": plain, "in logarithms": in_logs, "PyTorch": backward}
    for factor, theirs, ours, marginal in zip(
        tables, backward(), plain()[1], in_logs()[1], strict=True
    ):
        wanted = factor * theirs.numpy() / total.item()
        if not np.allclose([factor * ours / total.item(), marginal], wanted, rtol=0, atol=1e-9):
            yield dict.fromkeys(ways, "wrong")
            return
    yield _medians(ways)


def markdown(jobs: list[Row], models: list[Row], threads: int) -> str:
    parts = [table.heading("Gradients", threads)]
    if jobs:
        ratios = [row.ratio("gradients", "value") for row in jobs]
        over = [row.name for row, it in zip(jobs, ratios, strict=True) if (it or 0) > TARGET_RATIO]
        parts += [
            table.format_forms(jobs, ["value", "gradients"], [("gradients", "value")]) + "\n",
            f"- Geometric mean of the ratios: {table.format_mean(ratios)}.\n"
            f"- Over the target of {TARGET_RATIO}: {', '.join(over) or 'none'}.\n",
        ]
    if models:
        forms = ["einloom", "in logarithms", "PyTorch"]
        parts.append(table.format_forms(models, forms, [("PyTorch", "einloom")]) + "\n")
    return "\n".join(parts)


def compare(jobs: list[Job], models: list[Path], build: Path, threads: int, out: Path) -> bool:
    """Write the reports, and return whether every case ran and was right."""
    with TemporaryDirectory() as folder, closing(Worker(PATIENCE_SECONDS)) as worker:

        def row_of(name: str, time: Callable[..., Iterator[Cells]], case: Job | Path) -> Row:
            row = Row(table.format_name(name), "")
            try:
                [row.cells] = worker.stream(time, case, build, Path(folder))
            except WorkerError as error:
                print(f"{name}: {error!s:.200}", file=sys.stderr)
            return row

        of_jobs = [row_of(job.name, _time_job, job) for job in jobs]
        of_models = [row_of(path.stem, _time_marginals, path) for path in models]
    text = markdown(of_jobs, of_models, threads)
    table.write_reports(out, "gradients", text, threads=threads, results=of_jobs + of_models)
    return all(row.cells and "wrong" not in row.cells.values() for row in of_jobs + of_models)
