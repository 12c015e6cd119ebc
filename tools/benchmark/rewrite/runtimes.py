"""What runs inside the workers: loading, checking and timing each form of a job."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmark.einsum_models import input_names
from benchmark.jobs import Job
from benchmark.model_files import disagreement
from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way, with_numpy
from benchmark.peers.with_onnxruntime import open_session
from benchmark.results import Cell
from benchmark.rounds import take_turns
from benchmark.trial import sample


def _digest(result: object) -> dict[str, Array]:
    array = row_major(np.asarray(result))
    return {"shape": np.array(array.shape), "result": sample(array)}


def numpy_digest(task: Task) -> Iterator[dict[str, Array]]:
    yield _digest(next(with_numpy.ways(task))())


def _race(
    job: Job, loaders: dict[str, Callable[[], Way]], expected: dict[str, Array]
) -> dict[str, Cell]:
    faults: dict[str, Cell] = {}
    ways = {}
    for name, load in loaders.items():
        try:
            run = load()
            verdict, fault = "wrong", disagreement(_digest(run()), expected)
        except Exception as error:
            verdict, fault = "failed", repr(error)
        if fault:
            print(f"{job.name}: {name}: {fault:.300}", file=sys.stderr)
            faults[name] = verdict
        else:
            ways[name] = run
    return faults | {name: min(times) for name, times in take_turns(ways).items()}


def time_models(
    job: Job, models: dict[str, Path], expected: dict[str, Array], threads: int
) -> Iterator[dict[str, Cell]]:
    feed = dict(zip(input_names(job), random_operands(job), strict=True))

    def load(path: Path) -> Way:
        # Each session has its own threads, which would otherwise spin through the next one's turn.
        session = open_session(path, threads, may_spin=False)
        return lambda: session.run(None, feed)[0]

    yield _race(job, {name: partial(load, path) for name, path in models.items()}, expected)


def time_modules(
    job: Job, modules: dict[str, str | None], expected: dict[str, Array], platform: str
) -> Iterator[dict[str, Cell]]:
    """Time StableHLO modules, of which None stands for what `jnp.einsum` makes of the job."""
    import jax  # It is optional, and slow to import.

    jax.config.update("jax_platforms", "cpu" if platform == "cpu" else None)
    jax.config.update("jax_enable_x64", True)
    device = jax.devices(platform)[0]
    operands = [jax.device_put(array, device) for array in random_operands(job)]

    def load(text: str | None) -> Way:
        if text is None:
            own = jax.jit(partial(jax.numpy.einsum, job.expr, precision="highest"))
            return lambda: own(*operands).block_until_ready()
        executable = device.client.compile_and_load(text, [device])
        return lambda: executable.execute(operands)[0].block_until_ready()

    yield _race(job, {name: partial(load, text) for name, text in modules.items()}, expected)
