"""Spreads the slices of a plan over a cluster of `dask.distributed`."""

import pickle
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, pairwise
from operator import index
from typing import Any

import numpy as np

from einloom._arrays import Array, DType, usable, working_type
from einloom._backend import PLUS_TIMES, Contraction, GradientRequest, options_for
from einloom._local import InProcess
from einloom._partial_sums import PartialSum, add, add_gradients, share
from einloom._plan import Plan

try:
    import dask.config
    from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
    from distributed import Client
except ImportError as error:
    raise ImportError(f"einloom.dask needs `pip install 'einloom[dask]'`: {error}") from error

__all__ = ["contract", "value_and_grad"]

_Key = tuple[str, int]


@dataclass(frozen=True)
class _Job:
    """All that a worker needs for any range."""

    call: Contraction
    threads: int
    request: GradientRequest | None = None

    def __sizeof__(self) -> int:
        """By this Dask judges a worker's memory, and the cost of a transfer."""
        cotangent = None if self.request is None else self.request.cotangent
        tensors = [*self.call.operands, cotangent]
        return sum({id(it): np.asarray(it).nbytes for it in tensors if it is not None}.values())

    @property
    def semiring(self) -> str:
        return self.call.recipe.options.semiring


@cache
def _engine(threads: int) -> InProcess:
    """Not the package's own, whose threads are for the other code of this process to set."""
    engine = InProcess()
    engine.set_threads(threads)
    return engine


def _run_range(slices: range, job: _Job) -> PartialSum:
    engine, call = _engine(job.threads), job.call._replace(slices=slices)
    if job.request is not None and job.semiring == PLUS_TIMES:
        tensor, gradients = engine.differentiate(call, job.request)
        return PartialSum(tensor, None, PLUS_TIMES, gradients)
    tensor, exponent = engine.contract(call)
    has_exponent = call.recipe.options.separate_exponent
    return PartialSum(tensor, exponent if has_exponent else None, job.semiring)


def _cotangent_of(job: _Job, total: PartialSum) -> Array:
    given = None if job.request is None else job.request.cotangent
    if given is None:
        return np.ones_like(total.tensor)
    if given.shape != total.tensor.shape:  # The shares would broadcast it.
        raise ValueError(
            f"the result has shape {total.tensor.shape}, but the cotangent has shape {given.shape}"
        )
    return np.asarray(given, total.tensor.dtype)


def _differentiate_range(
    slices: range, wrt: tuple[int, ...], job: _Job, cotangent: Array
) -> tuple[Array, ...]:
    # In max-plus most ranges have no best assignment. The first always runs, so that one does.
    if slices.start > 0 and not cotangent.any():
        return ()
    request = GradientRequest(wrt, cotangent, needs_value=False)
    return _engine(job.threads).differentiate(job.call._replace(slices=slices), request)[1]


def _with_gradients(total: PartialSum, gradients: tuple[Array, ...]) -> PartialSum:
    return total._replace(gradients=gradients)


def _placement(keys: Sequence[_Key], threads: Mapping[str, int]) -> dict[str, Any]:
    """Dask deals out tasks that are over twice its threads, but piles up fewer at their input."""
    if len(keys) > 2 * sum(threads.values()):
        return {}
    slots = sorted((turn, worker) for worker, count in threads.items() for turn in range(count))
    workers = {key: [worker] for key, (_, worker) in zip(keys, cycle(slots))}
    return {"workers": workers.get, "allow_other_workers": True}


def _sum_in_pairs(
    name: str, function: Callable[[Any, Any], Any], terms: Iterable[_Key]
) -> tuple[dict[Any, Any], _Key]:
    """The tasks, each after those that it needs, and the one that gives the whole sum."""
    sums: dict[Any, Any] = {}
    level = [*terms]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        added = {(name, i): (function, *pair) for i, pair in enumerate(pairs, len(sums))}
        sums.update(added)
        level = [*added, *level[2 * len(added) :]]
    return sums, level[0]


def _graph(
    job: _Job, slices: int, ranges: int, threads: Mapping[str, int]
) -> tuple[HighLevelGraph, _Key]:
    """The tasks, and the one that gives the whole sum."""
    token = uuid.uuid4().hex
    of_job, of_ranges, of_sums = (f"einloom_{it}-{token}" for it in ("operands", "range", "sum"))
    # Scattered data is lost for good with its last copy. The scheduler keeps a task's arguments, so
    # it can make the job again, whichever workers die. Each worker fetches it once, from another.
    source: dict[Any, Any] = {(of_job, 0): (pickle.loads, pickle.dumps(job, protocol=5))}
    parts = [range(*it) for it in pairwise(slices * i // ranges for i in range(ranges + 1))]
    runs: dict[Any, Any] = {
        (of_ranges, i): (partial(_run_range, part), (of_job, 0)) for i, part in enumerate(parts)
    }
    sums, root = _sum_in_pairs(of_sums, add, runs)
    layers = {
        of_job: MaterializedLayer(source),
        of_ranges: MaterializedLayer(runs, annotations=_placement([*runs], threads)),
        of_sums: MaterializedLayer(sums),
    }
    needs = {of_job: set(), of_ranges: {of_job}, of_sums: {of_ranges}}
    if job.request is None or job.semiring == PLUS_TIMES:
        return HighLevelGraph(layers, needs), root

    # Here a range's weight depends on the others' values. So the cotangent goes back down the tree
    # of sums, and then each range runs again with its share.
    of_shares, of_reruns, of_totals = (
        f"einloom_{it}-{token}" for it in ("share", "gradients", "total")
    )
    share_of = {key: (of_shares, i) for i, key in enumerate([*runs, *sums])}
    shares: dict[Any, Any] = {share_of[root]: (_cotangent_of, (of_job, 0), root)}
    for key, (_, left, right) in sums.items():
        for side in (left, right):
            shares[share_of[side]] = (partial(share, side == left), share_of[key], left, right)
    reruns: dict[Any, Any] = {
        (of_reruns, i): (
            partial(_differentiate_range, part, job.request.wrt),
            (of_job, 0),
            share_of[of_ranges, i],
        )
        for i, part in enumerate(parts)
    }
    totals, gradients = _sum_in_pairs(of_totals, add_gradients, reruns)
    both = (of_totals, len(totals))
    totals[both] = (_with_gradients, root, gradients)
    layers |= {
        of_shares: MaterializedLayer(shares),
        of_reruns: MaterializedLayer(reruns, annotations=_placement([*reruns], threads)),
        of_totals: MaterializedLayer(totals),
    }
    needs |= {
        of_shares: {of_job, of_ranges, of_sums},
        of_reruns: {of_job, of_shares},
        of_totals: {of_ranges, of_sums, of_reruns},
    }
    return HighLevelGraph(layers, needs), both


def _dense(operand: Any) -> Array:
    """Strides choose the kernels and so the rounding, and a transfer keeps only dense ones."""
    return usable(np.asarray(operand, order="C"))


def _check(client: Client, plan: Plan, ranges: int, threads: int) -> None:
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be what einloom.plan returns, not {type(plan).__name__}")
    if client.asynchronous:
        raise TypeError("einloom.dask waits for its result, so it needs a blocking client")
    for name, count in (("ranges", ranges), ("threads", threads)):
        if index(count) < 1:
            raise ValueError(f"{name} is {count}; give 1 or more")


def _run(client: Client, job: _Job, slices: int, ranges: int) -> PartialSum:
    workers = client.nthreads()  # type: ignore[no-untyped-call]
    graph, root = _graph(job, slices, min(index(ranges), slices), workers)
    # Dask would advise scattering the operands.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
        future = client.get(graph, root, sync=False)  # type: ignore[no-untyped-call]
    try:
        total: PartialSum = future.result()
    finally:
        future.release()  # A traceback that is kept must not keep the cluster working.
    return total


def _rounded(tensor: Array, dtype: DType) -> Array:
    with np.errstate(over="ignore"):
        return tensor.astype(dtype, copy=not tensor.flags.writeable)


def contract(
    client: Client,
    plan: Plan,
    *operands: Any,
    ranges: int = 256,
    threads: int = 1,
    separate_exponent: bool = False,
) -> Any:
    """Computes `plan(*operands)` on the workers of a cluster, and waits for the result.

    Args:
        client: A blocking client of the cluster. The scheduler and the workers need the same
            version of einloom as this process.
        plan: A sliced plan.
        *operands: The operands that are not constant in the plan.
        ranges: The number of tasks to share the slices among. There is at most one task for each
            slice. A few for each worker thread keep all workers busy.
        threads: The threads of each task. A worker runs `--nthreads` tasks at once, so the product
            of the two should be its number of cores.
        separate_exponent: Whether to return a power of two apart from the result, as for
            `einloom.einsum`.

    Returns:
        The result, or a pair `(mantissa, exponent)` with `separate_exponent`.

    Raises:
        ValueError: `ranges` or `threads` is less than 1, or an operand has a wrong shape.
        TypeError: `plan` is not a `Plan`, the client is asynchronous, or the number of operands is
            wrong.
    """
    _check(client, plan, ranges, threads)
    options = options_for(plan.semiring, separate_exponent)
    call, folded = plan._prepare(operands, None, options, range(plan.slices))
    dense = call._replace(operands=[*map(_dense, call.operands)], dtype=working_type(call.dtype))
    total = _run(client, _Job(dense, index(threads)), plan.slices, ranges)
    result = _rounded(total.tensor, call.dtype)[()]
    return result if total.exponent is None else (result, total.exponent + folded)


def value_and_grad(
    client: Client,
    plan: Plan,
    *operands: Any,
    wrt: Iterable[int] | None = None,
    cotangent: Any = None,
    ranges: int = 256,
    threads: int = 1,
) -> tuple[Any, tuple[Array, ...]]:
    """Computes `plan.value_and_grad(*operands)` on the workers of a cluster.

    Args:
        client: A blocking client of the cluster, as for `contract`.
        plan: A sliced plan, in any semiring.
        *operands: The operands that are not constant in the plan.
        wrt: The positions among `operands` whose gradients you want. The default is all of them.
        cotangent: A weight for each element of the result. The default is all ones.
        ranges: The number of tasks to share the slices among, as for `contract`.
        threads: The threads of each task, as for `contract`.

    Returns:
        The value, and a tuple with a gradient for each position in `wrt`.

    Raises:
        ValueError: `wrt` or the cotangent is wrong, or `contract` would refuse the arguments.
        TypeError: `plan` is not a `Plan`, the client is asynchronous, or the number of operands is
            wrong.
    """
    _check(client, plan, ranges, threads)
    call, request, given = plan._prepare_gradients(operands, wrt, cotangent, range(plan.slices))
    factors = [*map(_dense, call.operands)]
    for place in request.wrt:  # A gradient has its operand's type, and is rounded only at the end.
        factors[place] = factors[place].astype(working_type(factors[place].dtype), copy=False)
    if request.cotangent is not None:
        weights = _dense(request.cotangent)
        if weights.dtype.kind == "c" and call.dtype.kind != "c":
            raise ValueError(f"the cotangent is {weights.dtype}, but the result is {call.dtype}")
        request = request._replace(cotangent=weights)
    dense = call._replace(operands=factors, dtype=working_type(call.dtype))
    total = _run(client, _Job(dense, index(threads), request), plan.slices, ranges)
    dtypes = (call.dtype if it.dtype.kind in "biu" else it.dtype.newbyteorder("=") for it in given)
    return _rounded(total.tensor, call.dtype)[()], tuple(map(_rounded, total.gradients, dtypes))
