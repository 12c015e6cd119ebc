"""The ways that are open to any library with NumPy's `einsum` and `tensordot`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import opt_einsum

from benchmark.peers import Task


def contractions(
    task: Task,
    backend: str,
    einsum: Callable[..., Any],
    pair: Callable[..., Any],
    loop_limit: float,
) -> Iterator[Callable[..., Any]]:
    """Yield functions of the operands. Plain loops get at most `loop_limit` multiply-adds."""
    job, route = task.job, task.route
    kernels = [partial(pair, step.expr) for step in route.steps]
    yield lambda *operands: route.follow(kernels, operands)
    if math.prod(job.extents().values()) <= loop_limit and job.expr.isascii():
        yield partial(einsum, job.expr)
    # opt_einsum leaves a step that is no matrix product to `einsum`, a plain loop in NumPy.
    has_loops = backend == "numpy" and not all(step.is_blas for step in route.steps)
    if not has_loops or route.multiply_adds <= 10 * loop_limit:
        expression = opt_einsum.contract_expression(job.expr, *job.shapes, optimize=route.path)
        yield partial(expression, backend=backend)
