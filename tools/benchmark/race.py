"""Times einloom and its peers on one job after another, in turns and never two at once."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark import trial
from benchmark.jobs import Job
from benchmark.results import Result, Timing
from benchmark.rounds import Turn, best_median, play_rounds
from benchmark.worker import Worker, WorkerError

ROUNDS = 5
PATIENCE_SECONDS = 30
SEARCH_PATIENCE_SECONDS = 180
# Some machines set these for an older CPU, and NumPy's BLAS then takes that CPU's kernels.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def timing_environment(threads: int) -> dict[str, str]:
    """Return the whole environment of a process that is timed."""
    return {name: value for name, value in os.environ.items() if name not in UNSET} | {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
        "BLIS_NUM_THREADS": str(threads),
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
    """Give that environment to a worker that starts, and forgive one that fails."""
    before, during = dict(os.environ), timing_environment(threads)
    os.environ.clear()
    os.environ.update(during)
    try:
        yield
    except WorkerError as error:
        print(f"{job}: {name}: {error!s:.200}", file=sys.stderr)
    finally:
        os.environ.clear()
        os.environ.update(before)


def _turn(
    name: str, job: Job, threads: int, stream: Callable[[], Iterator[list[float]]]
) -> list[float]:
    times: list[float] = []
    with working_for(name, job.name, threads):
        [times] = stream()
    return times


def _race(job: Job, planner: Worker, peers: dict[str, Worker], build: Path, threads: int) -> Result:
    task = expected = start = None
    with working_for("the peers' path", job.name, threads):
        [(task, expected)] = planner.stream(trial.prepare, job, threads)

    turns: dict[str, Turn] = {}
    # A new process and an empty store, so that the first call inherits nothing.
    with TemporaryDirectory() as folder, closing(Worker(SEARCH_PATIENCE_SECONDS)) as ours:
        with working_for("einloom", job.name, threads):
            [start] = ours.stream(trial.start_einloom, job, expected, build, Path(folder))
            stream = partial(ours.stream, trial.einloom_turn, job)
            turns["einloom"] = partial(_turn, "einloom", job, threads, stream)
        for peer, worker in peers.items() if task else ():
            with working_for(peer, job.name, threads):
                for way in worker.stream(trial.choose_way, peer, task, expected):
                    stream = partial(worker.stream, trial.peer_turn, peer, task, way)
                    turns[peer] = partial(_turn, peer, job, threads, stream)
        seconds = {name: best_median(it) for name, it in play_rounds(turns, ROUNDS).items()}

    timing = Timing(seconds["einloom"], *start) if start and "einloom" in seconds else None
    peer_seconds = {peer: seconds.get(peer) for peer in peers}
    return Result(job, timing, peer_seconds, task.route.multiply_adds if task else None)


def race(jobs: list[Job], peers: list[str], build: Path, threads: int) -> Iterator[Result]:
    with ExitStack() as stack:
        planner = stack.enter_context(closing(Worker(SEARCH_PATIENCE_SECONDS)))
        workers = {peer: stack.enter_context(closing(Worker(PATIENCE_SECONDS))) for peer in peers}
        for job in jobs:
            yield _race(job, planner, workers, build, threads)
