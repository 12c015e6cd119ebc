"""Times code that is compiled ahead of time against the engine, in turns on one thread."""

import ctypes
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmark import operators
from benchmark.jobs import Job, read_jobs
from benchmark.model_files import MINILM, disagreement, random_inputs
from benchmark.operands import Array, random_operands
from benchmark.ours import Einloom, einsum_call, import_einloom, with_empty_store
from benchmark.results import Cell, Row, geometric_mean
from benchmark.rounds import SETTLING_RUNS, SETTLING_SECONDS, take_turns, time_runs
from benchmark.table import format_forms, format_number, format_table, heading, write_reports
from benchmark.worker import Worker, WorkerError

FAMILY = "compiled/"
TARGET_RATIO = 1.15
PATIENCE_SECONDS = 600
ALIGNMENT = 64  # As the engine's own results and workspaces have.

# Every size of these is an argument of the code. The engine is given the sizes.
OPEN_JOBS = [
    Job("open_square", "open", "ik,kj->ij", [[1000, 1000], [1000, 1000]]),
    Job("open_transposed", "open", "ik,jk->ij", [[300, 500], [200, 500]], "float64"),
    Job("open_small", "open", "ik,kj->ij", [[64, 64], [64, 64]]),
    Job("open_batched", "open", "bik,bkj->bij", [[32, 128, 64], [32, 64, 128]]),
    Job("open_attention", "open", "bqhd,bkhd->bhqk", [[2, 256, 8, 64], [2, 256, 8, 64]]),
    Job("open_chain", "open", "ab,bc,cd->ad", [[256, 256]] * 3),
    Job("open_matrix_vector", "open", "ik,k->i", [[2000, 2000], [2000]]),
    Job("open_transpose", "open", "ij->ji", [[1000, 1200]]),
]


@dataclass(frozen=True)
class Contest:
    arguments: list[str]  # Of `einloom compile`.
    inputs: dict[str, Array]  # By their names in the header.
    engine: Callable[[], Any]  # Returns the one result.


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    prepare: Callable[[Any, Einloom], Contest]  # Gets the package and the command line.


def _einsum(job: Job, einloom: Any, _: Einloom) -> Contest:
    operands = random_operands(job)
    shapes = [
        [f"n_{label}" for label in term] if job.family == "open" else map(str, shape)
        for term, shape in zip(job.terms, job.shapes, strict=True)
    ]
    return Contest(
        ["einsum", job.expr, *(f"{job.dtype}:{'x'.join(shape)}" for shape in shapes)],
        {f"operand{i}": operand for i, operand in enumerate(operands)},
        einsum_call(einloom, job, operands),
    )


def _operator(einloom: Any, cli: Einloom) -> Contest:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((operators.ROWS, operators.WIDTH), np.float32)
    gain = rng.standard_normal(operators.WIDTH, np.float32)
    cli.run("domain", "register", str(operators.DOMAIN))
    return Contest(
        ["operator", "NN.RMS_NORM", f"{operators.ROWS}x{operators.WIDTH}", str(operators.WIDTH)],
        {"argument0": x, "argument1": gain},
        partial(einloom.register_domain(operators.DOMAIN).call, "RMS_NORM", x, gain),
    )


def _minilm(einloom: Any, _: Einloom) -> Contest:
    path, feed = MINILM.fetch(), random_inputs(MINILM)
    model = einloom.load_model(path)
    return Contest(["model", str(path)], feed, lambda: model.run(feed)["last_hidden_state"])


def find_cases(files: Sequence[Path], only: re.Pattern[str]) -> list[Case]:
    """Compiled code takes dense operands, so views are left out."""
    jobs = [job for job in read_jobs(files, only, FAMILY) if not job.strides] + OPEN_JOBS
    cases = [Case(job.name, job.family, partial(_einsum, job)) for job in jobs]
    cases += [Case("rms_norm", "operator", _operator), Case(MINILM.name, "model", _minilm)]
    return [case for case in cases if only.search(FAMILY + case.name)]


def _aligned(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    room = np.zeros(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


class Library:
    """Calls a shared library that has one output, always on the same arrays."""

    def __init__(self, path: Path, inputs: dict[str, Array], result: Array) -> None:
        header, code = path.with_suffix(".h").read_text(), ctypes.CDLL(str(path))
        sizes = dict.fromkeys(re.findall(r"int64_t (dim_\w+), /\*", header), 0)
        self._arrays = []
        for name, shape in re.findall(r' in_\w+, /\* "(.*)": \w+ \[(.*)\]', header):
            self._arrays.append(inputs[name])
            named = zip(shape.split(", "), inputs[name].shape, strict=False)
            sizes |= {dim: size for dim, size in named if dim in sizes}
        numbers, needed = [*map(ctypes.c_int64, sizes.values())], ctypes.c_size_t()
        if status := code.timed_workspace_size(*numbers, None, ctypes.byref(needed)):
            raise RuntimeError(f"the size of the workspace has the status {status}")
        self.result = _aligned(result.shape, result.dtype)
        self._arrays += [self.result, _aligned([needed.value], np.dtype(np.uint8))]
        addresses = [ctypes.c_void_p(array.ctypes.data) for array in self._arrays]
        self.run = partial(code.timed_run, *numbers, *addresses, needed, None)


def _as_reals(array: Array) -> dict[str, Array]:
    return {"result": np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array}


def _time_both(case: Case, build: Path, folder: Path) -> Iterator[dict[str, Cell]]:
    einloom = import_einloom(build, folder)
    einloom.set_num_threads(1)
    with with_empty_store(build / "bin/einloom", 1) as cli:
        contest = case.prepare(einloom, cli)
        start = time.perf_counter()
        cli.run("compile", *contest.arguments, "--name=timed", "-o", "timed.so")
        compiling = time.perf_counter() - start
        wanted = np.asarray(contest.engine())
        library = Library(cli.folder / "timed.so", contest.inputs, wanted)
    status = library.run()
    fault = disagreement(_as_reals(library.result), _as_reals(wanted))
    if status or fault:
        print(f"{case.name}: {f'status {status}' if status else fault}", file=sys.stderr)
        yield {"compiled": "wrong"}
        return
    time_runs(contest.engine, SETTLING_SECONDS, SETTLING_RUNS)
    times = take_turns({"engine": contest.engine, "compiled": library.run})
    yield {"compiling": compiling, **{way: statistics.median(it) for way, it in times.items()}}


def slowdown(row: Row) -> float | None:
    return row.ratio("compiled", "engine")


def markdown(rows: list[Row]) -> str:
    def summary(family: str) -> list[str]:
        ratios = [slowdown(row) or math.inf for row in rows if row.family == family]
        within = sum(ratio <= TARGET_RATIO for ratio in ratios)
        figures = (format_number(it, ".2f") for it in (geometric_mean(ratios), max(ratios)))
        return [family, f"{within} of {len(ratios)}", *figures]

    families = format_table(
        ["Family", f"Within {TARGET_RATIO}", "Compiled ÷ engine", "Highest"],
        [*map(summary, dict.fromkeys(row.family for row in rows))],
    )
    jobs = format_forms(rows, ["compiling", "engine", "compiled"], [("compiled", "engine")])
    return f"{heading('Compiled code', 1)}\n{families}\n\n{jobs}\n"


def compare(cases: list[Case], build: Path, out: Path) -> bool:
    """Write the reports, and return whether all the code gave the engine's results."""
    rows = []
    with TemporaryDirectory() as folder, closing(Worker(PATIENCE_SECONDS)) as worker:
        for case in cases:
            rows.append(row := Row(case.name, case.family))
            try:
                [row.cells] = worker.stream(_time_both, case, build, Path(folder))
            except WorkerError as error:
                print(f"{case.name}: {error!s:.200}", file=sys.stderr)
            ratio = format_number(slowdown(row), ".2f")
            print(f"[{len(rows)}/{len(cases)}] {FAMILY}{case.name}: {ratio}", file=sys.stderr)
    write_reports(out, "compiled", markdown(rows), results=rows)
    return all(map(slowdown, rows))
