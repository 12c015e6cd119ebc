"""What runs inside the workers: preparing a job, and checking and timing a peer on it."""

import importlib
import math
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmark.jobs import Job
from benchmark.operands import Array
from benchmark.peers import Task, Way, with_numpy
from benchmark.route import search_route


def sample(result: object) -> Array:
    array = np.asarray(result)
    if not array.flags.c_contiguous:
        raise ValueError("the result is not row-major")
    return array.reshape(-1)[np.random.default_rng(0).integers(array.size, size=4096)]


def _best_seconds(way: Way, min_seconds: float, to_beat: float) -> float:
    """Repeat a warm way as `einloom bench` does, unless it is plainly slower than another."""
    best, spent, runs = math.inf, 0.0, 0
    while spent < min_seconds or runs < 3:
        start = time.perf_counter()
        way()
        seconds = time.perf_counter() - start
        best, spent, runs = min(best, seconds), spent + seconds, runs + 1
        if spent > 0.1 and best > 3 * to_beat:
            break
    return best


def prepare(job: Job, threads: int) -> Iterator[tuple[Task, Array]]:
    """Yield the task, with a sample of NumPy's result."""
    task = Task(job, search_route(job), threads)
    yield task, sample(next(with_numpy.ways(task))())


def time_peer(peer: str, task: Task, expected: Array, min_seconds: float) -> Iterator[float]:
    """Yield the best time so far after each way that gives the right result."""
    best = math.inf
    for way in importlib.import_module(f"benchmark.peers.with_{peer}").ways(task):
        try:
            if not np.abs(sample(way()) - expected).max() <= 0.01 * np.abs(expected).max():
                raise ValueError("the result differs from NumPy's")
        except Exception as error:
            print(f"{task.job.name}: {peer}: {error!r:.200}", file=sys.stderr)
            continue
        best = min(best, _best_seconds(way, min_seconds, best))
        yield best
