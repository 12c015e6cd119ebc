"""What runs inside the workers: preparing a job, and checking and timing a library on it."""

import importlib
import math
import statistics
import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmark.jobs import Job
from benchmark.operands import Array, random_operands, row_major
from benchmark.ours import einsum_call, import_einloom
from benchmark.peers import Task, Way
from benchmark.rounds import SETTLING_SECONDS, time_runs
from benchmark.route import search_route

WARM_UP_SECONDS = 0.5
TURN_SECONDS = 0.06
# A turn's first run finds the caches cold and the threads asleep, which a median of three hides.
TURN_RUNS = 3
# Beside a run this long that doesn't matter, and it is not repeated.
LONG_SECONDS = 0.3
# As shares of the largest value. Integers and booleans must be exact.
TOLERANCES = {"bfloat16": 2e-2, "float16": 1e-2, "float32": 1e-2, "complex64": 1e-2}
TOLERANCES |= {"float64": 1e-9, "complex128": 1e-9}
DIFFERS = "the result differs from NumPy's"

# The warm way that this process repeats in its turns, under its job's name.
_chosen: dict[str, Way] = {}


def sample(result: Any) -> Array:
    if str(result.dtype) == "torch.bfloat16":  # NumPy can't read it.
        result = result.float()
    array = np.asarray(result)
    if not array.flags.c_contiguous:
        raise ValueError("the result is not row-major")
    return array.reshape(-1)[np.random.default_rng(0).integers(array.size, size=4096)]


def agree(job: Job, found: Array, expected: Array) -> bool:
    error = np.abs(found.astype(expected.dtype) - expected).max()
    return bool(error <= TOLERANCES.get(job.dtype, 0) * np.abs(expected).max())


def prepare(job: Job, threads: int) -> Iterator[tuple[Task, Array]]:
    """Yield the task, with a sample of NumPy's result in a type that its BLAS has."""
    task, operands = Task(job, search_route(job), threads), random_operands(job)
    if not job.has_blas_type:
        operands = [x.astype(complex if job.is_complex else float) for x in operands]
    kernels = [partial(np.einsum, step.expr, optimize=True) for step in task.route.steps]
    expected = sample(row_major(task.route.follow(kernels, operands)))
    yield task, np.minimum(expected, 1) if job.dtype == "bool" else expected


def _repeat(way: Way, seconds: float) -> list[float]:
    times = time_runs(way)
    if times[0] < LONG_SECONDS:
        times += time_runs(way, seconds - times[0], TURN_RUNS - 1)
    return times


def start_einloom(
    job: Job, expected: Array | None, build: Path, folder: Path
) -> Iterator[tuple[float, float]]:
    """Check and warm the call. Yield the time of its first run, and its plan's multiply-adds."""
    einloom = import_einloom(build, folder)
    way = _chosen[job.name] = einsum_call(einloom, job, random_operands(job))
    start = perf_counter()
    result = way()
    cold_seconds = perf_counter() - start
    if expected is not None and not agree(job, sample(result), expected):
        raise ValueError(DIFFERS)
    del result
    plan = einloom.plan(job.expr, *map(tuple, job.shapes), dtype=job.dtype)
    time_runs(way, WARM_UP_SECONDS)
    yield cold_seconds, float(plan.multiply_adds)


def einloom_turn(job: Job) -> Iterator[list[float]]:
    yield _repeat(_chosen[job.name], TURN_SECONDS)


def ways_of(peer: str, task: Task) -> Iterator[Way]:
    yield from importlib.import_module(f"benchmark.peers.with_{peer}").ways(task)


def choose_way(peer: str, task: Task, expected: Array) -> Iterator[int]:
    """Yield the position of the fastest way so far, after each that gives the right result."""
    _chosen.clear()
    best_seconds, best = math.inf, 0
    for position, way in enumerate(ways_of(peer, task)):
        try:
            if not agree(task.job, sample(way()), expected):
                raise ValueError(DIFFERS)
        except Exception as error:
            print(f"{task.job.name}: {peer}: {error!r:.200}", file=sys.stderr)
            continue
        if (seconds := statistics.median(_repeat(way, SETTLING_SECONDS))) < best_seconds:
            best_seconds, best, _chosen[task.job.name] = seconds, position, way
        yield best


def peer_turn(peer: str, task: Task, position: int) -> Iterator[list[float]]:
    name = task.job.name
    if name not in _chosen:  # A later way crashed or hung, and this is a new process.
        _chosen[name] = next(islice(ways_of(peer, task), position, None))
        time_runs(_chosen[name], SETTLING_SECONDS)
    yield _repeat(_chosen[name], TURN_SECONDS)
