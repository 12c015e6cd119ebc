"""Spreads a plan's slices over a cluster of dask.distributed. docs/distributed.md is the manual."""

import pickle
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, pairwise
from operator import index
from typing import Any

import numpy as np

from einloom._arrays import Array, usable, working_type
from einloom._backend import Contraction, Options
from einloom._local import InProcess
from einloom._partial_sums import PartialSum, add
from einloom._plan import Plan

try:
    import dask.config
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
    from distributed import Client
except ImportError as error:
    raise ImportError(f"einloom.dask needs `pip install 'einloom[dask]'`: {error}") from error

__all__ = ["contract"]

_Key = tuple[str, int]


@dataclass(frozen=True)
class _Job:
    """All that a worker needs for any range."""

    call: Contraction
    threads: int

    def __sizeof__(self) -> int:
        """By this Dask judges a worker's memory, and the cost of a transfer."""
        return sum({id(it): np.asarray(it).nbytes for it in self.call.operands}.values())


@cache
def _engine(threads: int) -> InProcess:
    """Not the package's own, whose threads are for the other code of this process to set."""
    engine = InProcess()
    engine.set_threads(threads)
    return engine


def _run_range(slices: range, job: _Job) -> PartialSum:
    tensor, exponent = _engine(job.threads).contract(job.call._replace(slices=slices))
    return PartialSum(tensor, exponent if job.call.recipe.options.separate_exponent else None)


def _placement(keys: Sequence[_Key], threads: Mapping[str, int]) -> dict[str, Any]:
    """Dask deals out tasks that are over twice its threads, but piles up fewer at their input."""
    if len(keys) > 2 * sum(threads.values()):
        return {}
    slots = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
    workers = {key: [worker] for key, (_, worker) in zip(keys, cycle(slots))}
    return {"workers": workers.get, "allow_other_workers": True}


def _graph(
    job: _Job, slices: int, ranges: int, threads: Mapping[str, int]
) -> tuple[HighLevelGraph, _Key]:
    """The tasks, and the one that gives the whole sum."""
    token = uuid.uuid4().hex
    of_job, of_ranges, of_sums = (f"einloom_{it}-{token}" for it in ("operands", "range", "sum"))
    # Scattered data is lost for good with its last copy. The scheduler keeps a task's arguments, so
    # it can make the job again, whichever workers die. Each worker fetches it once, from another.
    source: dict[Any, Any] = {(of_job, 0): (pickle.loads, pickle.dumps(job, protocol=5))}
    bounds = pairwise(slices * i // ranges for i in range(ranges + 1))
    runs: dict[Any, Any] = {
        (of_ranges, i): (partial(_run_range, range(*it)), (of_job, 0))
        for i, it in enumerate(bounds)
    }
    sums: dict[Any, Any] = {}
    level: list[_Key] = [*runs]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        added = {(of_sums, i): (add, *pair) for i, pair in enumerate(pairs, len(sums))}
        sums.update(added)
        level = [*added, *level[2 * len(added) :]]
    layers = {
        of_job: MaterializedLayer(source),
        of_ranges: MaterializedLayer(runs, annotations=_placement([*runs], threads)),
        of_sums: MaterializedLayer(sums),
    }
    needs = {of_job: set(), of_ranges: {of_job}, of_sums: {of_ranges}}
    return HighLevelGraph(layers, needs), level[0]


def _dense(operand: Any) -> Array:
    """Strides choose the kernels and so the rounding, and a transfer keeps only dense ones."""
    return usable(np.asarray(operand, order="C"))


def contract(
    client: Client,
    plan: Plan,
    *operands: Any,
    ranges: int = 256,
    threads: int = 1,
    separate_exponent: bool = False,
) -> Any:
    """Gives what `plan(*operands)` does, computed by the client's workers.

    The slices are cut into so many `ranges`, or one for each if they are fewer. A range is a task,
    which uses so many `threads`. Neighbours are added in pairs, whichever workers ran them.
    """
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be what einloom.plan returns, not {type(plan).__name__}")
    if client.asynchronous:
        raise TypeError("einloom.dask.contract waits for its result, so it needs a blocking client")
    for name, count in (("ranges", ranges), ("threads", threads)):
        if index(count) < 1:
            raise ValueError(f"{name} is {count}; give 1 or more")
    options = Options(bool(separate_exponent))
    call, folded = plan._prepare(operands, None, options, range(plan.slices))
    dense = call._replace(operands=[*map(_dense, call.operands)], dtype=working_type(call.dtype))
    job = _Job(dense, index(threads))
    workers = client.nthreads()  # type: ignore[no-untyped-call]
    graph, root = _graph(job, plan.slices, min(index(ranges), plan.slices), workers)
    # Dask would advise scattering the operands.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
        future = client.get(graph, root, sync=False)  # type: ignore[no-untyped-call]
    try:
        total: PartialSum = future.result()
    finally:
        future.release()  # A traceback that is kept must not keep the cluster working.
    with np.errstate(over="ignore"):
        result = total.tensor.astype(call.dtype, copy=not total.tensor.flags.writeable)[()]
    return result if total.exponent is None else (result, total.exponent + folded)
