"""PyTorch. It has no negative strides, so it flips a reversed axis inside the timing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmark.operands import random_operands
from benchmark.peers import Task, Way
from benchmark.peers.eager import contractions


def ways(task: Task) -> Iterator[Way]:
    torch.set_num_threads(task.threads)
    tensors = []
    for array in random_operands(task.job):
        axes = tuple(axis for axis, step in enumerate(array.strides) if step < 0)
        tensors.append((torch.from_numpy(np.flip(array, axes) if axes else array), axes))

    def run(contract: Callable[..., Any]) -> object:
        return contract(*[x.flip(axes) if axes else x for x, axes in tensors]).contiguous()

    for contract in contractions(task, "torch", torch.einsum, torch.einsum, 1e6):
        yield partial(run, contract)
