"""NumPy, which takes any view."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmark.operands import Array, random_operands, row_major
from benchmark.peers import Task, Way
from benchmark.peers.eager import contractions


def ways(task: Task) -> Iterator[Way]:
    operands = random_operands(task.job)

    def run(contract: Callable[..., Array]) -> Array:
        return row_major(contract(*operands))

    for contract in contractions(task, "numpy", np.einsum, partial(np.einsum, optimize=True), 2e8):
        yield partial(run, contract)
