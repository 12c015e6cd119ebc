"""TBLIS, one call for each step."""

from collections.abc import Iterator
from functools import partial

import pytblis

from benchmark.operands import random_operands, row_major
from benchmark.peers import Task, Way


def ways(task: Task) -> Iterator[Way]:
    if not task.job.has_blas_type:
        return
    pytblis.set_num_threads(task.threads)
    operands = random_operands(task.job)
    kernels = [
        partial(pytblis.contract, step.expr, allow_partial_trace=True)
        if len(step.positions) == 2
        else partial(pytblis.transpose_add, step.expr)
        for step in task.route.steps
    ]
    yield lambda: row_major(task.route.follow(kernels, operands))
