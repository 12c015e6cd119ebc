"""PyTorch. It has no products of booleans, and it flips a reversed axis inside the timing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmark.operands import Array, random_operands
from benchmark.peers import Task, Way
from benchmark.peers.eager import contractions


def _tensor(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def ways(task: Task) -> Iterator[Way]:
    job = task.job
    if job.dtype == "bool":
        return
    torch.set_num_threads(task.threads)
    tensors = []
    for array in random_operands(job):
        axes = tuple(axis for axis, step in enumerate(array.strides) if step < 0)
        tensors.append((_tensor(np.flip(array, axes) if axes else array), axes))

    if (job.operand_dtypes, job.dtype) == (["int8", "int8"], "int32") and job.is_matrix_product:
        yield partial(torch._int_mm, *job.as_matrices([x for x, _ in tensors]))
        return

    def run(contract: Callable[..., Any]) -> object:
        operands = [x.flip(axes) if axes else x for x, axes in tensors]
        if job.operand_dtypes:  # Its einsum doesn't promote.
            operands = [x.to(getattr(torch, job.dtype)) for x in operands]
        return contract(*operands).contiguous()

    for contract in contractions(task, "torch", torch.einsum, torch.einsum, 1e6):
        yield partial(run, contract)
