"""NumPy, which takes any view. Its einsum has no bfloat16."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmark.jobs import ELEMENT_BYTES
from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way
from benchmark.peers.eager import contractions

# The most multiply-adds that are left to plain loops, which are all that it has for narrow types.
LOOP_LIMIT = 2e8


def ways(task: Task) -> Iterator[Way]:
    job = task.job
    has_loops = job.dtype not in ELEMENT_BYTES
    if job.dtype == "bfloat16" or (has_loops and task.route.multiply_adds > LOOP_LIMIT):
        return
    operands = random_operands(job)

    def run(contract: Callable[..., Array]) -> Array:
        if job.operand_dtypes:
            return row_major(contract(*[x.astype(job.dtype, copy=False) for x in operands]))
        return row_major(contract(*operands))

    pair = partial(np.einsum, optimize=True)
    for contract in contractions(task, "numpy", np.einsum, pair, LOOP_LIMIT):
        yield partial(run, contract)
