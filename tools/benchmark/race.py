"""Times einloom and then each peer on one job after another, never two at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmark import trial
from benchmark.jobs import Job
from benchmark.ours import time_einloom
from benchmark.results import Result
from benchmark.worker import Worker, WorkerError

MIN_SECONDS = 0.5
PATIENCE_SECONDS = 30
SEARCH_PATIENCE_SECONDS = 180


def _peer_environment(threads: int) -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
        "JAX_PLATFORMS": "cpu",
        # One heap that never shrinks, so that a warm run takes no page faults.
        "GLIBC_TUNABLES": ":".join(
            f"glibc.malloc.{it}" for it in ("arena_max=1", "mmap_max=0", f"trim_threshold={2**40}")
        ),
        # opt_einsum's search iterates over sets of labels.
        "PYTHONHASHSEED": "0",
    }


@contextmanager
def working_for(name: str, job: str, threads: int) -> Iterator[None]:
    """Give the peers' environment to a worker that starts, and forgive one that fails."""
    before = dict(os.environ)
    os.environ.update(_peer_environment(threads))
    try:
        yield
    except WorkerError as error:
        print(f"{job}: {name}: {error!s:.200}", file=sys.stderr)
    finally:
        os.environ.clear()
        os.environ.update(before)


def race(jobs: list[Job], peers: list[str], einloom: Path, threads: int) -> Iterator[Result]:
    with ExitStack() as stack:
        planner = stack.enter_context(closing(Worker(SEARCH_PATIENCE_SECONDS)))
        workers = {peer: stack.enter_context(closing(Worker(PATIENCE_SECONDS))) for peer in peers}
        for job in jobs:
            task = expected = None
            if peers:
                with working_for("the peers' path", job.name, threads):
                    [(task, expected)] = planner.stream(trial.prepare, job, threads)
            ours = time_einloom(einloom, job, threads, MIN_SECONDS)
            seconds: dict[str, float | None] = dict.fromkeys(peers)
            for peer, worker in workers.items() if task else ():
                with working_for(peer, job.name, threads):
                    for best in worker.stream(trial.time_peer, peer, task, expected, MIN_SECONDS):
                        seconds[peer] = best
            yield Result(job, ours, seconds, task.route.multiply_adds if task else None)
